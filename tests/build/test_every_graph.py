"""A pack's second graph is built, gated and run as its first is."""

from contextlib import closing

import cv2
import numpy as np
import onnx
import pytest
from edge_tools.build.pipeline import Settings, build_pack

from edge.errors import EdgesortError
from edge.packs.pack import Defects, HandFed, Marbling, Pack, load_pack
from edge.packs.tasks import open_task
from tests.build import models

OUTLIERS = dict.fromkeys(range(3), (1, 1, 1, 1, 1, 1, 1, 3000))  # past repair in INT8
PARTS = {"marbling": Marbling(graph="masks.onnx"), "defects": Defects(limits=[0.05, 0.15])}


def masks(channels, **shape):
    """Each mask is where one of red, green and blue is strong."""
    text, arrays = models.trunk(**shape)
    size = f"{models.HEIGHT},{models.WIDTH}"
    return models.parse(
        f"""(uint8[N,{size},3] images) => (float[N,{len(channels)},{size}] masks) {{
            {models.SCALING} {text}
            logits = Conv(features, pick, half)
            masks = Sigmoid(logits)
        }}""",
        order=[2, 1, 0],
        full=255.0,
        pick=30 * np.eye(8)[channels][..., None, None],
        half=np.full(len(channels), -15.0),
        **arrays,
    )


def write_pack(folder, part, **shape):
    manifest = models.write_pack(folder).manifest
    onnx.save(masks([0, 1] if part == "defects" else [1], **shape), folder / "masks.onnx")
    Pack(folder, manifest.model_copy(update={"hand_fed": HandFed(product="x"), part: PARTS[part]})).save()
    return load_pack(folder)


@pytest.fixture(scope="module")
def fruit(tmp_path_factory):
    """Red, with green patches of three sizes."""
    folder = tmp_path_factory.mktemp("fruit")
    for index, image in enumerate(models.pictures(270)[::3]):
        side = (0, 6, 10)[index % 3]
        image[3 : 3 + side, 5 : 5 + side] = image[3 : 3 + side, 5 : 5 + side, [0, 2, 1]]
        cv2.imwrite(str(folder / f"{index}.png"), image)
    return folder


def kept(report):
    return [(each.graph.name, each.precision) for each in report.candidates if each.kept]


@pytest.mark.parametrize("part", PARTS)
def test_both_graphs_get_a_faster_form_that_is_bound_to_its_source(edgesort, tmp_path, fruit, part):
    pack = write_pack(tmp_path / "pack", part)
    options = "--images", fruit, "--precision", "int8", "--backend", "cpu"
    assert "| masks.onnx | CPU      | INT8" in edgesort("build", pack.folder, *options).stdout
    assert edgesort("build", pack.folder, *options, "--out", tmp_path / "copy").exit_code == 0
    for built in map(load_pack, (pack.folder, tmp_path / "copy")):
        assert built.manifest.graphs.built == {"model.onnx": "model.int8.onnx", "masks.onnx": "masks.int8.onnx"}
        assert built.manifest.format == 2
        open_task(built).close()
    onnx.save(masks([1], depth=2), pack.folder / "masks.onnx")
    with pytest.raises(EdgesortError, match=r"masks\.int8\.onnx was built from another model"):
        open_task(load_pack(pack.folder))


@pytest.mark.parametrize("part", PARTS)
def test_a_second_graph_that_breaks_in_int8_stays_as_it_is(tmp_path, fruit, part):
    report = build_pack(write_pack(tmp_path / "pack", part, gains=OUTLIERS), fruit, Settings("int8", "cpu"))
    assert kept(report) == [("model.onnx", "int8"), ("masks.onnx", "fp32")]
    assert "agreement is" in report.candidates[-1].failure


def test_both_graphs_run_on_tensorrt(tensorrt, tmp_path, fruit):
    pack = write_pack(tmp_path / "pack", "defects")
    assert kept(build_pack(pack, fruit, Settings("fp16"))) == [("model.onnx", "fp16"), ("masks.onnx", "fp16")]
    with closing(open_task(pack)) as task:
        assert [runner.backend for runner in (task.runner, *task.more)] == ["tensorrt"] * 2
        inputs = np.stack([cv2.imread(str(fruit / f"{index}.png")) for index in range(3)])
        assert task.answer(inputs)["scores"].argmax(1).tolist() == [0, 1, 2]
