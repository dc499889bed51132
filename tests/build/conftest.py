import pytest

from edge.inference.gpu import open_gpu
from tests.build import double_tensorrt, models


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return models.write_pictures(tmp_path_factory.mktemp("images"))


@pytest.fixture
def pack(tmp_path):
    return models.write_pack(tmp_path / "pack")


@pytest.fixture(autouse=True)
def without_tensorrt(request, monkeypatch):
    """These tests give the same on a Jetson: TensorRT is there only as the double."""
    monkeypatch.setattr("edge.inference.runner.has_tensorrt", lambda: "tensorrt" in request.fixturenames)


@pytest.fixture
def tensorrt(request, monkeypatch):
    yield double_tensorrt.install(monkeypatch, getattr(request, "param", "10.3.0"))
    open_gpu.cache_clear()
