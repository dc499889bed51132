"""The runner's buffers, stream and context on a real GPU through real pycuda. TensorRT alone is the double."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from edge_tools.build.pipeline import Settings, build_pack

from edge.inference.gpu import open_gpu
from edge.packs.tasks import open_task
from tests.build import double_tensorrt, models

pytestmark = pytest.mark.device
BUSY_BYTES = 256 << 20


class Kernels:
    """Does the engine's work on the host, between the runner's real copies, and then keeps the stream busy."""

    def __init__(self, cuda):
        self._cuda, self._driver = cuda, ctypes.CDLL("libcuda.so.1")
        self.scratch = None

    def need_context(self, call):
        context = ctypes.c_void_p()
        assert self._driver.cuCtxGetCurrent(ctypes.byref(context)) == 0 and context.value, f"{call} with no context"

    def enqueue(self, handle, work):
        stream = ctypes.c_void_p(handle)
        assert handle and self._driver.cuStreamSynchronize(stream) == 0
        work()
        # So that a runner that read its outputs too early would get old ones.
        self.scratch = self.scratch or self._cuda.mem_alloc(BUSY_BYTES)
        for _ in range(20):
            where = ctypes.c_uint64(int(self.scratch))
            assert self._driver.cuMemsetD8Async(where, 0, ctypes.c_size_t(BUSY_BYTES), stream) == 0

    def size(self, address):
        size = ctypes.c_size_t()
        assert self._driver.cuMemGetAddressRange_v2(None, ctypes.byref(size), ctypes.c_uint64(address)) == 0
        return size.value

    def read(self, address, array):
        self._cuda.memcpy_dtoh(array, address)

    def write(self, address, array):
        self._cuda.memcpy_htod(address, np.ascontiguousarray(array))


@pytest.fixture
def gpu(monkeypatch):
    try:
        import pycuda.driver as cuda

        cuda.init()
    except Exception as error:
        pytest.skip(f"needs a GPU and pycuda ({error})")
    kernels = Kernels(cuda)
    double_tensorrt.install(monkeypatch, "10.3.0", cuda, kernels)
    yield (opened := open_gpu())
    with opened.current():
        kernels.scratch = None
    open_gpu.cache_clear()


@pytest.mark.parametrize("make", [models.reference, models.detector], ids=["classifier", "detector"])
def test_batches_of_any_size_from_any_thread(gpu, tmp_path, make):
    pack = models.write_pack(tmp_path / "pack", make())
    build_pack(pack, models.write_pictures(tmp_path / "images"), Settings("fp32"))
    with closing(open_task(pack)) as task, closing(open_task(pack, "cpu")) as cpu, ThreadPoolExecutor(1) as pool:
        for count in (1, 32, 7, 100, 0, 33):
            images = models.pictures(count, seed=count)
            got = pool.submit(task.answer, images).result() if count % 2 else task.answer(images)
            for name, wanted in cpu.answer(images).items():
                np.testing.assert_allclose(got[name], wanted, rtol=1e-4, atol=1e-5)
    assert task.backend == "tensorrt"
    assert gpu.cuda.Context.get_current() is None


@pytest.mark.filterwarnings("error")  # pycuda only warns when it can't free something
def test_closing_in_another_thread_frees_the_memory(gpu, tmp_path):
    pack = models.write_pack(tmp_path / "pack")
    build_pack(pack, models.write_pictures(tmp_path / "images"), Settings("fp32"))
    task = open_task(pack)
    addresses = [int(memory) for memory in task.runner._device.values()]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(task.close).result()
    with gpu.current():
        for address in addresses:
            with pytest.raises(AssertionError):
                double_tensorrt.state.kernels.size(address)
