"""`edgesort build` on packs, without TensorRT."""

import json
import shutil

import numpy as np
import onnx
import pytest
from edge_tools.build import contest
from edge_tools.build.lint import lint
from edge_tools.build.pipeline import Settings, build_pack

from edge.errors import EdgesortError
from edge.files import state_folder
from edge.packs.pack import load_pack
from edge.packs.tasks import open_task
from tests.build import models

OUTLIER = [1, 1, 1, 1, 1, 1, 1, 3000]  # one channel takes up all of INT8's levels


def labels_of(pack):
    return list(open_task(load_pack(pack.folder)).answer(models.pictures(6, seed=1))["scores"].argmax(1))


def test_int8_is_written_for_each_back_end_and_rebuilt_unaided(edgesort, pack, images):
    result = edgesort("build", pack.folder, "--images", images, "--precision", "int8")
    assert result.exit_code == 0
    assert "100.0% of 68" in result.stdout and "still to be built and gated on the device" in result.stdout
    assert (pack.folder / "build.md").read_text() in result.stdout
    assert load_pack(pack.folder).manifest.graphs.cpu == "model.int8.onnx"
    assert lint(onnx.load(pack.folder / "tensorrt/int8.onnx")) == []
    graded = edgesort("grade", pack.folder, images / "green", "--json").stdout.splitlines()
    assert {json.loads(line)["items"][0]["label"] for line in graded} == {"green"}

    before = models.snapshot(pack.folder)
    assert len(list((pack.folder / "check").glob("*/*.jpg"))) == 90
    assert edgesort("build", pack.folder, "--precision", "int8").exit_code == 0
    assert {path.name for path, data in models.snapshot(pack.folder).items() if before[path] != data} <= {"build.md"}


@pytest.mark.parametrize(("times", "kept"), [([1.0, 0.5], "int8"), ([1.0, 0.98], "fp32"), ([1.0, 2.0], "fp32")])
def test_auto_keeps_the_fastest(pack, images, monkeypatch, times, kept):
    manifest = pack.folder / "pack.toml"
    manifest.write_text(f"# mine\n{manifest.read_text()}")
    build_pack(pack, images, Settings("int8", "cpu"))
    monkeypatch.setattr(contest, "time_ms", lambda calls: times)
    report = build_pack(load_pack(pack.folder), None, Settings(backend="cpu"))
    assert [each.precision for each in report.candidates if each.kept] == [kept]
    assert (pack.folder / "model.int8.onnx").exists() == (kept == "int8")
    assert manifest.read_text().startswith("# mine")
    assert labels_of(pack) == [0, 1, 2] * 2


def test_a_model_that_breaks_in_int8_is_repaired_by_leaving_the_right_layers(tmp_path, images):
    pack = models.write_pack(tmp_path / "pack", models.reference(depth=8, gains={4: OUTLIER}))
    cpu, graph = [each for each in build_pack(pack, images, Settings("int8")).candidates if each.kept]
    assert (cpu.note, graph.note) == ("2 of 8 layers left in float", "1 of 8 layers left in float")
    assert labels_of(pack) == [0, 1, 2] * 2


def test_an_outlying_channel_before_a_relu_needs_no_float_layer(tmp_path, images):
    pack = models.write_pack(tmp_path / "pack", models.reference(gains=dict.fromkeys(range(3), OUTLIER), relu=True))
    assert [each.note for each in build_pack(pack, images, Settings("int8")).candidates if each.kept] == ["", ""]


def test_a_model_past_repair_is_refused_and_the_pack_stays_as_it_was(edgesort, tmp_path, images):
    pack = models.write_pack(tmp_path / "pack", models.reference(gains=dict.fromkeys(range(3), OUTLIER)))
    before = models.snapshot(pack.folder)
    result = edgesort("build", pack.folder, "--images", images, "--precision", "int8")
    assert result.exit_code == 1
    assert "INT8 is refused" in result.output and "% on 68 decisions, under the 99.0% required" in result.output
    assert models.snapshot(pack.folder) == before
    assert edgesort("build", pack.folder, "--images", images).exit_code == 0
    assert load_pack(pack.folder).manifest.graphs.cpu is None


def test_layers_that_would_overflow_fp16_stay_in_fp32(tmp_path, images):
    pack = models.write_pack(tmp_path / "pack", models.reference(gains={1: 50_000}))
    assert build_pack(pack, images, Settings("fp16")).candidates[-1].note.startswith("2 of 5 layers left in FP32")
    weights = {each.name for each in onnx.load(pack.folder / "tensorrt/fp16.onnx").graph.initializer}
    assert weights & {"w0", "w1", "w2", "w3"} == {"w1", "w2"}


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_box_arithmetic_stays_in_fp32(tmp_path, images, precision):
    pack = models.write_pack(tmp_path / "pack", models.detector())
    assert build_pack(pack, images, Settings(precision)).candidates[-1].verdict.decisions == 6 * 68
    graph = onnx.load(pack.folder / f"tensorrt/{precision}.onnx").graph
    last = [(node.op_type, list(node.input)) for node in graph.node if node.output[0] in ("placed", "boxes")]
    assert last == [("Add", ["shifts", "anchors"]), ("MatMul", ["placed", "sides"])]


def test_too_few_images_is_a_refusal_and_copies_do_not_count(edgesort, pack, tmp_path):
    few = models.write_pictures(tmp_path / "few", 40)
    shutil.copytree(few / "red", few / "copies")
    shutil.copytree(few / "blue", few / "more")
    (few / "red/broken.jpg").write_bytes(b"no")
    result = edgesort("build", pack.folder, "--images", few)
    assert result.exit_code == 1
    assert "too few images for a verdict: 40 usable" in result.output and "broken.jpg" in result.output
    assert "--images" in edgesort("build", pack.folder).output
    assert edgesort("build", pack.folder, "--images", few, "--precision", "fp32").exit_code == 0


def test_a_bundled_pack_is_left_alone(edgesort, pack, images, monkeypatch):
    for module in ("pack", "store"):
        monkeypatch.setattr(f"edge.packs.{module}.bundled_packs", lambda: {"colours": pack.folder})
    before = models.snapshot(pack.folder)
    assert edgesort("build", "colours", "--images", images, "--precision", "int8").exit_code == 0
    assert models.snapshot(pack.folder) == before
    [local] = state_folder().rglob("cpu.onnx")
    local.write_bytes(b"so it is this file that is loaded")
    with pytest.raises(EdgesortError, match=r"cpu\.onnx"):
        open_task(pack)
    # Its maintainer builds it by its path; even then it gains no photos.
    assert edgesort("build", pack.folder, "--precision", "int8").exit_code == 0
    assert {path.name for path in pack.folder.iterdir()} == {"build.md", "model.int8.onnx", "model.onnx", "pack.toml"}
    assert labels_of(pack) == [0, 1, 2] * 2


def test_out_builds_a_copy(edgesort, pack, images, tmp_path):
    before = models.snapshot(pack.folder)
    assert edgesort("build", pack.folder, "--images", images, "--out", tmp_path / "copy").exit_code == 0
    assert models.snapshot(pack.folder) == before
    assert labels_of(load_pack(tmp_path / "copy")) == [0, 1, 2] * 2


def test_a_graph_built_from_an_earlier_model_is_not_run(pack, images):
    build_pack(pack, images, Settings("int8", "cpu"))
    onnx.save(models.reference(depth=3), pack.folder / "model.onnx")
    with pytest.raises(EdgesortError, match="built from another model; run `edgesort build"):
        labels_of(pack)


def test_labels_that_do_not_fit_the_model_are_refused(pack, images):
    wrong = type(pack)(pack.folder, pack.manifest.model_copy(update={"labels": ["a", "b"]}))
    for use in (open_task, lambda pack: build_pack(pack, images)):
        with pytest.raises(EdgesortError, match="the task and the labels call for"):
            use(wrong)


def test_a_source_that_gives_nan_is_refused(tmp_path, images):
    pack = models.write_pack(tmp_path / "pack", models.reference(gains={3: np.nan}))
    with pytest.raises(EdgesortError, match="source model gives NaN"):
        build_pack(pack, images)
