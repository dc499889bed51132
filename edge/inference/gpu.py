"""TensorRT and the CUDA context, set up once in a process."""

import importlib.util
import logging
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from ..errors import EdgesortError

log = logging.getLogger(__name__)
T = TypeVar("T")

USE_CPU = "or pass --backend cpu"


def has_tensorrt() -> bool:
    return "tensorrt" in sys.modules or importlib.util.find_spec("tensorrt") is not None


class Gpu:
    def __init__(self) -> None:
        try:
            import pycuda.driver as cuda
            import tensorrt as trt
        except (ImportError, OSError) as error:
            raise EdgesortError(f"TensorRT can't be used: {error}; install it and pycuda, {USE_CPU}") from error
        self.trt, self.cuda = trt, cuda
        self.tensorrt_version: str = trt.__version__
        if [int(part) for part in self.tensorrt_version.split(".")[:2]] < [8, 6]:
            raise EdgesortError(f"TensorRT {self.tensorrt_version} is too old; install 8.6 or later, {USE_CPU}")
        try:  # CUDA first: without a driver, TensorRT crashes rather than raises
            cuda.init()
            device = cuda.Device(0)
            self._context = device.retain_primary_context()
        except cuda.Error as error:
            raise EdgesortError(f"no usable GPU: {error}; check the driver and your groups, {USE_CPU}") from error
        major, minor = device.compute_capability()
        # Orin Nano and AGX Orin share a name, and differ in their count of multiprocessors.
        cores = device.get_attribute(cuda.device_attribute.MULTIPROCESSOR_COUNT)
        self.name = f"{device.name()} (sm_{major}{minor}, {cores} SMs, {platform.machine()})"
        self._errors: list[str] = []
        self.logger = _logger(trt, self._errors)
        with self.current():  # RoiAlign is a plugin
            self.checked(trt.init_libnvinfer_plugins(self.logger, ""), "load its plugins")

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the primary context current in this thread, whichever it is."""
        self._errors.clear()
        try:
            self._context.push()
            try:
                yield
            finally:
                self.cuda.Context.pop()
        except self.cuda.Error as error:
            raise EdgesortError(f"the GPU failed: {str(error).splitlines()[0]}") from error

    def checked(self, result: T | None, action: str) -> T:
        """TensorRT reports failure by returning None or False, and gives the cause only to its logger."""
        if result is None or result is False:
            raise EdgesortError(": ".join([f"TensorRT could not {action}", *self._errors[:1]]))
        return result


@cache
def open_gpu() -> Gpu:
    """One for the process, since TensorRT goes on using the first logger that it is given."""
    return Gpu()


def _logger(trt: Any, errors: list[str]) -> Any:
    class Logger(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            log.debug("TensorRT: %s", message)
            if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
                errors.append(" ".join(message.split()))

    return Logger()
