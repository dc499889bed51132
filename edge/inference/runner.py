"""One interface over the back ends."""

from typing import Literal, Protocol

from ..images import Image
from .batching import Outputs
from .gpu import has_tensorrt

Backend = Literal["auto", "cpu", "tensorrt"]


class Runner(Protocol):
    backend: str

    def run(self, images: Image) -> Outputs:
        """Run a batch of any size, from any one thread at a time. The arrays returned are the caller's to keep."""

    def close(self) -> None: ...


def uses_tensorrt(backend: Backend) -> bool:
    return backend == "tensorrt" or (backend == "auto" and has_tensorrt())
