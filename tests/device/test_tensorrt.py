"""Builds, gates and times every bundled pack on real TensorRT: `pytest -s tests/device/test_tensorrt.py`."""

from contextlib import closing

import numpy as np
import pytest
from edge_tools.build.gate import judge
from edge_tools.build.pipeline import Settings, build_pack
from edge_tools.build.sample import read_sample

from edge.errors import EdgesortError
from edge.inference.cpu import CpuRunner
from edge.inference.gpu import open_gpu
from edge.packs.pack import bundled_packs, load_pack
from edge.packs.tasks import open_task
from tests.build import models

pytestmark = [pytest.mark.device, pytest.mark.timeout(3 * 3600)]
DATA = {"shellfish-fast": "shellfish", "mango": "mango-graded"}


@pytest.fixture(autouse=True)
def gpu():
    try:
        open_gpu()
    except EdgesortError as error:
        pytest.skip(f"needs TensorRT and a GPU ({error})")


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("make", [models.reference, models.detector])
def test_a_tiny_model_passes_in_each_precision(tmp_path, make, precision):
    pack = models.write_pack(tmp_path / "pack", make())
    build_pack(pack, models.write_pictures(tmp_path / "images"), Settings(precision, "tensorrt"))
    with closing(open_task(pack, "tensorrt")) as task:
        scores = task.answer(models.pictures(70))["scores"]
    np.testing.assert_array_equal(scores.reshape(70, -1, 3)[:, 0].argmax(1), np.arange(70) % 3)


@pytest.mark.parametrize("name", bundled_packs())
def test_a_bundled_pack(request, tmp_path, name):
    pack = load_pack(name)
    if name == "demo":
        from edge.simulator.kernels import write_photos

        write_photos(images := tmp_path / "images", 100, 0)
    else:
        data = request.getfixturevalue("shared") / "data" / DATA.get(name, name)
        images = data / "train" if (data / "train").is_dir() else data
    report = build_pack(pack, images, Settings(backend="tensorrt"), in_place=False)
    print(f"\n{name}\n{report}")
    assert not next(each for each in report.candidates if each.precision == "fp16").failure
    sample = read_sample(images, pack.manifest)
    batch = sample.images[sample.held_out]
    with closing(open_task(pack, "tensorrt")) as stored:
        source = type(stored)(pack, *(CpuRunner(pack.folder / each.name) for each in stored.graphs(pack.manifest)))
        assert judge(source.reported(batch), stored.reported(batch), pack.manifest).failure is None
