"""One interface over the back ends."""

from collections.abc import Iterator
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from ..images import Image
from .pack import Pack

Backend = Literal["auto", "cpu", "tensorrt"]
Outputs = dict[str, NDArray[np.float32]]


class Runner(Protocol):
    backend: str

    def run(self, images: Image) -> Outputs:
        """Run a batch of any size, from any one thread at a time. The arrays returned are the caller's to keep."""

    def close(self) -> None: ...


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


def open_runner(pack: Pack, backend: Backend = "auto", threads: int = 0) -> Runner:
    """`threads` limits the CPU back end; 0 uses every core."""
    from .cpu import CpuRunner

    graphs = pack.manifest.graphs
    return CpuRunner(pack.folder / (graphs.cpu or graphs.reference), threads)
