"""A pack's second graph, which labels pixels."""

import numpy as np
from numpy.typing import NDArray

from ..errors import EdgesortError
from ..images import Image
from ..inference.cpu import CpuRunner
from .pack import Pack


class MaskGraph:
    def __init__(self, pack: Pack, name: str, kinds: int) -> None:
        """Runs a blank image, which warms it up and shows whether it fits the pack."""
        self._runner = CpuRunner(pack.folder / name)
        size = (pack.manifest.input.height_px, pack.manifest.input.width_px)
        shapes = {key: values.shape for key, values in self._runner.run(np.zeros((1, *size, 3), np.uint8)).items()}
        if shapes != (wanted := {"masks": (1, kinds, *size)}):
            raise EdgesortError(f"{pack.folder / name}: gives {shapes}, but the pack calls for {wanted}")

    def run(self, images: Image) -> NDArray[np.float32]:
        return self._runner.run(images)["masks"]
