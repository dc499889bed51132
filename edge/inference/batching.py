"""Cutting any number of images into the batches that a graph takes, and joining what comes out."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..images import Image

Outputs = dict[str, NDArray[np.float32]]


def batches(images: Image, size: int, fixed: bool) -> Iterator[Image]:
    """Batches of at most `size`, or of exactly that size if it is `fixed`. No images give one blank batch."""
    for start in range(0, max(1, len(images)), size):
        batch = images[start : start + size]
        missing = size - len(batch) if fixed else int(not len(batch))
        yield np.concatenate([batch, np.zeros((missing, *images.shape[1:]), np.uint8)]) if missing else batch


def joined(parts: list[Outputs], count: int) -> Outputs:
    """The outputs of `batches`, without those of the blanks."""
    if len(parts) == 1:
        return {name: values[:count] for name, values in parts[0].items()}
    return {name: np.concatenate([part[name] for part in parts])[:count] for name in parts[0]}
