"""The TensorRT back end. It uses only calls that 8.6, 10 and 11 share."""

from typing import Any

import numpy as np

from ..errors import EdgesortError
from ..images import Image
from .batching import Outputs, batches, joined
from .gpu import Gpu


class TensorRtRunner:
    backend = "tensorrt"

    def __init__(self, gpu: Gpu, plan: bytes) -> None:
        """Loading a plan runs native code: give only one that was just built, or that `engines` has checked."""
        self._gpu = gpu
        self._owned: list[Any] = []
        try:
            with gpu.current():
                self._load(plan)
        except BaseException:
            self.close()
            raise

    def run(self, images: Image) -> Outputs:
        if images.dtype != np.uint8 or images.shape[1:] != self._inputs[0].shape[1:]:
            raise EdgesortError(
                f"the engine takes uint8 images of shape {self._inputs[0].shape[1:]}, "
                f"not {images.dtype} {images.shape[1:]}"
            )
        parts, running = [], 0
        with self._gpu.current():
            for index, batch in enumerate(batches(images, len(self._inputs[0]), self._fixed)):
                staged = self._inputs[index % 2][: len(batch)]
                staged[:] = batch  # while the GPU works on the batch in the other buffer
                if running:
                    parts.append(self._collect(running))
                self._launch(staged)
                running = len(staged)
            parts.append(self._collect(running))
        return joined(parts, len(images))

    def close(self) -> None:
        # pycuda and TensorRT free things as their last reference goes, and need the context to do it.
        with self._gpu.current():
            for name in ("_context", "_stream", "_inputs", "_outputs", "_device"):
                vars(self).pop(name, None)
            while self._owned:
                self._owned.pop()

    def _load(self, plan: bytes) -> None:
        trt, cuda, checked = self._gpu.trt, self._gpu.cuda, self._gpu.checked
        runtime = trt.Runtime(self._gpu.logger)
        engine = checked(runtime.deserialize_cuda_engine(plan), "load the engine")
        self._owned = [runtime, engine]  # each must outlive what it made
        self._context = checked(engine.create_execution_context(), "make an execution context")
        self._stream = cuda.Stream()
        shape = tuple(engine.get_tensor_shape("images"))
        self._fixed = shape[0] != -1
        if not self._fixed:
            shape = tuple(engine.get_tensor_profile_shape("images", 0)[-1])
        self._inputs = [cuda.pagelocked_empty(shape, np.uint8) for _ in range(2)]
        self._batch = 0
        self._set_shape(shape)
        self._outputs = {}
        for name in (engine.get_tensor_name(index) for index in range(engine.num_io_tensors)):
            if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT:
                sizes = tuple(self._context.get_tensor_shape(name))
                if engine.get_tensor_dtype(name) != trt.float32 or min(sizes) < 1:
                    raise EdgesortError(f"the engine's output {name!r} is not float32 of a fixed size")
                self._outputs[name] = cuda.pagelocked_empty(sizes, np.float32)
        buffers = {"images": self._inputs[0], **self._outputs}
        self._device = {name: cuda.mem_alloc(host.nbytes) for name, host in buffers.items()}
        for name, memory in self._device.items():
            checked(self._context.set_tensor_address(name, int(memory)), f"bind {name!r}")

    def _set_shape(self, shape: tuple[int, ...]) -> None:
        if not self._fixed and shape[0] != self._batch:
            self._gpu.checked(self._context.set_input_shape("images", shape), f"take a batch of {shape[0]}")
            self._batch = shape[0]

    def _launch(self, staged: Image) -> None:
        cuda = self._gpu.cuda
        self._set_shape(staged.shape)
        cuda.memcpy_htod_async(self._device["images"], staged, self._stream)
        started = self._context.execute_async_v3(self._stream.handle)
        if not started:
            self._stream.synchronize()  # the copy is still reading the buffer
        self._gpu.checked(started, "run the engine")
        for name, host in self._outputs.items():
            cuda.memcpy_dtoh_async(host[: len(staged)], self._device[name], self._stream)

    def _collect(self, count: int) -> Outputs:
        self._stream.synchronize()
        return {name: np.array(host[:count]) for name, host in self._outputs.items()}
