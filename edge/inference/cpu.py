"""The onnxruntime back end."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime

from ..errors import EdgesortError
from ..images import Image
from .batching import Outputs, batches, joined

# Larger batches spill out of the cache and grow the arena, for no gain in speed.
MAX_BATCH_PIXELS = 1 << 17


def cause_of(error: Exception) -> str:
    """One line of an onnxruntime error, without its code and its place in the C++ source."""
    line = " ".join(str(error).split())
    return re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(cc|h):\d+ [^(]*\(.*?\)( const)? ", "", line)[:300]


def open_session(
    graph: Path | bytes, options: onnxruntime.SessionOptions | None = None, without: Sequence[str] = ()
) -> onnxruntime.InferenceSession:
    """`without` names graph optimizers to leave out."""
    options = options or onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Spinning threads would starve capture and the pulse process between batches.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # That pass would quantize the very layers that a build has left in float.
    passes = ["WeightBiasQuantization", *without]
    try:
        return onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], enable_fallback=0, disabled_optimizers=passes
        )
    except Exception as error:  # onnxruntime's errors share no base class
        place = graph if isinstance(graph, Path) else "the model"
        raise EdgesortError(f"{place}: can't be loaded: {cause_of(error)}") from error


def run_session(session: onnxruntime.InferenceSession, feed: dict[str, Any]) -> list[Any]:
    options = onnxruntime.RunOptions()
    options.log_severity_level = 4
    try:
        return session.run(None, feed, options)
    except Exception as error:
        raise EdgesortError(f"the model failed to run: {cause_of(error)}") from error


class CpuRunner:
    backend = "cpu"

    def __init__(self, graph: Path | bytes, threads: int = 0, *, simulate_int8: bool = False) -> None:
        """`simulate_int8` does Q/DQ nodes in float arithmetic, to preview a graph that is meant for a GPU."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.disable_quant_qdq", str(int(simulate_int8)))
        self._session = open_session(graph, options)
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._names = [output.name for output in self._session.get_outputs()]
        inputs = self._session.get_inputs()
        shape = inputs[0].shape if [(each.name, each.type) for each in inputs] == [("images", "tensor(uint8)")] else []
        if len(shape) != 4 or not all(isinstance(size, int) for size in shape[1:]):
            raise EdgesortError(
                f"{graph if isinstance(graph, Path) else 'the model'}: a pack's graph takes `images`, uint8 "
                "[batch, height, width, 3]; make a pack from this model with edgesort build"
            )
        self._fixed = isinstance(shape[0], int)
        self._batch = shape[0] if self._fixed else max(1, MAX_BATCH_PIXELS // (shape[1] * shape[2]))

    def run(self, images: Image) -> Outputs:
        parts = [run_session(self._session, {"images": batch}) for batch in batches(images, self._batch, self._fixed)]
        return joined([dict(zip(self._names, part, strict=True)) for part in parts], len(images))

    def close(self) -> None:
        vars(self).pop("_session", None)
