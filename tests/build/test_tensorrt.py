"""The builder, the engine store and the runner, over the doubles."""

import gc
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import onnx
import pytest
from edge_tools.build.pipeline import Settings, build_pack

from edge.errors import EdgesortError
from edge.files import state_folder
from edge.inference.gpu import has_tensorrt, open_gpu
from edge.inference.tensorrt_runner import TensorRtRunner
from edge.packs.tasks import open_task
from tests.build import double_cuda, double_tensorrt, models


@pytest.fixture
def engine(tensorrt, pack, images):
    build_pack(pack, images, Settings("fp32"))
    tensorrt.loaded = 0
    return next(pack.folder.glob("tensorrt/*.engine"))


@pytest.mark.parametrize("tensorrt", double_tensorrt.VERSIONS, indirect=True)
@pytest.mark.parametrize("make", [models.reference, models.detector])
def test_every_precision_builds_and_is_gated_on_every_version(tensorrt, make, tmp_path, images):
    pack = models.write_pack(tmp_path / "pack", make())
    tried = build_pack(pack, images).candidates
    assert [(each.target.name, each.precision, each.failure) for each in tried] == [
        ("TensorRT", precision, None) for precision in ("fp32", "fp16", "int8")
    ]
    with closing(open_task(pack)) as task:
        assert task.backend == "tensorrt"
        assert list(task.answer(models.pictures(3))["scores"].reshape(3, -1, 3)[:, 0].argmax(1)) == [0, 1, 2]


@pytest.mark.parametrize("batch", ["N", 1, 4])
def test_batches_of_any_size_from_another_thread(tensorrt, tmp_path, images, batch):
    pack = models.write_pack(tmp_path / "pack", models.reference(batch))
    build_pack(pack, images, Settings("fp32"))
    batches = [models.pictures(count, count) for count in (1, 32, 0, 70, 5)]
    with closing(open_task(pack)) as task, closing(open_task(pack, "cpu")) as cpu, ThreadPoolExecutor(1) as pool:
        for each, got in zip(batches, list(pool.map(task.answer, batches)), strict=True):
            assert got["scores"].shape == (len(each), 3)
            np.testing.assert_allclose(got["scores"], cpu.answer(each)["scores"], atol=1e-5)


def test_the_next_batch_is_prepared_while_one_runs_and_nothing_is_allocated(engine, pack):
    with closing(open_task(pack)) as task:
        double_cuda.calls.clear()
        task.answer(models.pictures(40))
    launch = ["memcpy", "execute", "memcpy"]
    assert double_cuda.calls == ["stage", *launch, "stage", "synchronize", *launch, "synchronize"]
    gc.collect()
    assert not double_cuda._memory and not double_cuda._stack()


def test_the_double_catches_a_read_before_synchronizing(engine, pack, monkeypatch):
    monkeypatch.setattr(double_cuda.Stream, "synchronize", lambda self: None)
    with pytest.raises(AssertionError, match="before the stream was synchronized"):
        open_task(pack)


def test_the_double_catches_an_unbound_tensor(engine, pack, monkeypatch):
    monkeypatch.setattr(double_tensorrt.IExecutionContext, "set_tensor_address", lambda *_: True)
    with pytest.raises(AssertionError, match="not bound"):
        open_task(pack)


def test_the_double_catches_a_short_buffer(engine, pack, monkeypatch):
    monkeypatch.setattr(double_cuda, "mem_alloc", lambda nbytes: double_cuda.DeviceAllocation(4))
    with pytest.raises(AssertionError, match="overruns"):
        open_task(pack)


@pytest.mark.parametrize(
    "call", ["deserialize_cuda_engine", "create_execution_context", "set_input_shape", "set_tensor_address"]
)
def test_a_failure_while_loading_gives_its_cause(tensorrt, engine, pack, call):
    tensorrt.failing.add(call)
    with pytest.raises(EdgesortError, match=f"^TensorRT could not .*: Error Code 1: {call} went wrong$"):
        open_task(pack)


def test_a_failed_run_raises_and_the_next_one_works(tensorrt, engine, pack):
    with closing(open_task(pack)) as task:
        tensorrt.failing.add("execute_async_v3")
        with pytest.raises(EdgesortError, match="could not run the engine"):
            task.answer(models.pictures(3))
        with pytest.raises(EdgesortError, match="takes uint8 images of shape"):
            task.answer(models.pictures(3)[:, :1])
        tensorrt.failing.clear()
        assert list(task.answer(models.pictures(3))["scores"].argmax(1)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("parse", r"\(importConv\): UNSUPPORTED_NODE"),
        ("add_optimization_profile", "batch profile"),
        ("build_serialized_network", "went wrong"),
    ],
)
def test_a_failed_build_leaves_the_old_engine(tensorrt, engine, pack, call, cause):
    before = models.snapshot(pack.folder)
    tensorrt.failing.add(call)
    with pytest.raises(EdgesortError, match=cause):
        build_pack(pack)
    assert models.snapshot(pack.folder) == before


def test_the_gate_judges_the_engine_and_not_its_graph(tensorrt, pack, images):
    tensorrt.spoil = "int8"
    with pytest.raises(EdgesortError, match=r"TensorRT INT8 is refused.*agreement is 0\.0%"):
        build_pack(pack, images, Settings("int8"))
    assert not list(pack.folder.rglob("*.engine"))
    assert next(each for each in build_pack(pack, images).candidates if each.kept).precision != "int8"


def test_the_workspace_is_limited_and_only_a_sound_timing_cache_is_reused(tensorrt, engine, pack):
    settings = Settings("fp32", workspace_mb=64)
    build_pack(pack, None, settings)
    [cache] = state_folder().rglob("*.timing-cache")
    cache.write_bytes(cache.read_bytes()[:-1])
    build_pack(pack, None, settings)
    tensorrt.failing.add("set_timing_cache")
    build_pack(pack, None, settings)
    assert [build.warm for build in tensorrt.builds] == [False, True, False, False]
    assert tensorrt.builds[-1].workspace == 64 << 20


DAMAGE = {
    "cut short": lambda engine, patch: engine.write_bytes(engine.read_bytes()[:-9]),
    "is damaged or": lambda engine, patch: engine.write_bytes(engine.read_bytes()[:-1] + b"?"),
    "not built by edgesort": lambda engine, patch: engine.write_bytes(b"ftrt\0\xff" * 99),
    "is damaged, or": lambda engine, patch: engine.write_bytes(b""),
    "with TensorRT 10.3.0, and this is 11.4.0": lambda engine, patch: double_tensorrt.install(patch, "11.4.0"),
    "for Double .* and this is Other": lambda engine, patch: patch.setattr(open_gpu(), "name", "Other"),
    "another model": lambda engine, patch: onnx.save(models.reference(depth=3), engine.parents[1] / "model.onnx"),
    "no TensorRT engine": lambda engine, patch: engine.unlink(),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_an_unfit_engine_is_never_loaded_and_the_command_given_mends_it(
    tensorrt, engine, pack, monkeypatch, edgesort, cause
):
    DAMAGE[cause](engine, monkeypatch)
    with pytest.raises(EdgesortError, match=f"{cause}.*`edgesort build {pack.folder}`, or pass --backend cpu$"):
        open_task(pack)
    assert tensorrt.loaded == 0
    assert open_task(pack, "cpu").backend == "cpu"
    assert edgesort("build", pack.folder, "--if-needed", "--precision", "fp32").exit_code == 0
    assert "already runs" in edgesort("build", pack.folder, "--if-needed").output


def test_a_pack_that_may_not_be_written_gets_its_engine_in_the_state(tensorrt, pack, images, tmp_path):
    with pytest.raises(EdgesortError, match="--images DIR"):
        open_task(pack)
    before = models.snapshot(pack.folder)
    build_pack(pack, images, Settings("fp16"), in_place=False)
    build_pack(pack, None, Settings("fp16"), in_place=False)
    assert models.snapshot(pack.folder) == before
    moved = type(pack)(shutil.move(pack.folder, tmp_path / "moved"), pack.manifest)
    assert isinstance(open_task(moved).runner, TensorRtRunner)


def test_a_broken_installation_is_an_error_and_not_a_quiet_fall_back(tensorrt, pack, monkeypatch):
    def no_driver():
        raise double_cuda.Error("cuInit failed: no CUDA-capable device is detected")

    assert has_tensorrt()
    monkeypatch.setattr(double_cuda, "init", no_driver)
    with pytest.raises(EdgesortError, match="no usable GPU: cuInit failed"):
        open_task(pack)
    monkeypatch.setattr(sys.modules["tensorrt"], "__version__", "8.5.2.2")
    with pytest.raises(EdgesortError, match="too old"):
        open_task(pack)
    monkeypatch.setitem(sys.modules, "pycuda.driver", None)
    with pytest.raises(EdgesortError, match="install it and pycuda"):
        open_task(pack)
