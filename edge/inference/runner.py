"""One interface over the back ends."""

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


def open_runner(pack: Pack, backend: Backend = "auto", threads: int = 0) -> Runner:
    """`threads` limits the CPU back end; 0 uses every core."""
    from .cpu import CpuRunner

    graphs = pack.manifest.graphs
    return CpuRunner(pack.folder / (graphs.cpu or graphs.reference), threads)
