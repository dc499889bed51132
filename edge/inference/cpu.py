"""The onnxruntime back end."""

from pathlib import Path

import numpy as np
import onnxruntime

from ..errors import EdgesortError
from ..images import Image
from .runner import Outputs

# Larger batches spill out of the cache and grow the arena, for no gain in speed.
MAX_BATCH_PIXELS = 1 << 17


class CpuRunner:
    backend = "cpu"

    def __init__(self, graph: Path | bytes, threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # Spinning threads would starve capture and the pulse process between batches.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            place = graph if isinstance(graph, Path) else "the model"
            raise EdgesortError(f"{place}: can't be loaded: {str(error).splitlines()[0]}") from error
        self._names = [output.name for output in self._session.get_outputs()]
        batch, height, width, _ = self._session.get_inputs()[0].shape
        self._batch = 1 if batch == 1 else max(1, MAX_BATCH_PIXELS // (height * width))

    def run(self, images: Image) -> Outputs:
        starts = range(0, len(images), self._batch)
        parts = [self._session.run(None, {"images": images[start : start + self._batch]}) for start in starts]
        return {name: np.concatenate([part[i] for part in parts]) for i, name in enumerate(self._names)}

    def close(self) -> None:
        del self._session
