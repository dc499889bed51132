import numpy as np
import onnx
import pytest
import torch
from edge_tools.train.export import check_out, export_graph, write_pack
from edge_tools.train.loop import as_planes
from edge_tools.train.networks import KernelNet, median_3x3

from edge.errors import EdgesortError
from edge.inference.cpu import CpuRunner
from edge.packs.pack import Input, Manifest

SPEC = Input(width_px=32, height_px=16)
MANIFEST = Manifest(task="classify", labels=["r", "g", "b"], input=SPEC)


@pytest.fixture(scope="module")
def graph():
    return export_graph(torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()), SPEC)


def test_the_graph_turns_bgr_bytes_into_the_models_rgb(graph):
    scores = CpuRunner(graph.SerializeToString()).run(np.full((5, 16, 32, 3), (255, 51, 0), np.uint8))["scores"]
    np.testing.assert_allclose(scores, [[0, 0.2, 1]] * 5, atol=1e-5)
    assert (graph.ir_version, graph.opset_import[0].version) == (8, 17)


def test_folding_the_scaling_into_the_first_layer_changes_no_answer():
    images = np.random.default_rng(0).integers(0, 256, (4, 16, 32, 3), np.uint8)
    planes, model = as_planes(torch.from_numpy(images)), KernelNet(3)
    with torch.no_grad():
        for _ in range(30):  # fills in the normalisation's statistics
            model(planes)
        wanted = model.eval()(planes).numpy()
    runner = CpuRunner(export_graph(model.for_bytes(), SPEC, rgb=False).SerializeToString())
    np.testing.assert_allclose(runner.run(images)["scores"], wanted, atol=1e-3)


def test_the_papers_filter_is_a_median():
    planes = torch.rand(2, 3, 9, 7)
    assert median_3x3(planes).equal(planes.unfold(2, 3, 1).unfold(3, 3, 1).flatten(4).median(4).values)


def test_writing_again_replaces_the_model_and_keeps_the_users_files(tmp_path, graph):
    out = write_pack(tmp_path / "pack", MANIFEST, graph, {"README.md": b"old"}).folder
    for name in ("model.int8.onnx", "notes.txt"):
        (out / name).touch()
    write_pack(out, MANIFEST, graph, {"README.md": b"new"})
    assert {path.name for path in out.iterdir()} == {"README.md", "model.onnx", "notes.txt", "pack.toml"}
    assert (out / "README.md").read_text() == "new"


def test_a_failed_write_leaves_the_old_pack(tmp_path, graph, monkeypatch):
    def full_disk(*_):
        raise OSError("no space left")

    out = write_pack(tmp_path / "pack", MANIFEST, graph, {"README.md": b"old"}).folder
    before = {path: path.read_bytes() for path in out.iterdir()}
    monkeypatch.setattr(onnx, "save", full_disk)
    with pytest.raises(OSError, match="no space"):
        write_pack(out, MANIFEST, graph, {"README.md": b"new"})
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("name", [".", "photo.jpg", "photo.jpg/pack"])
def test_an_out_that_is_not_for_a_pack_is_refused(tmp_path, name):
    (tmp_path / "photo.jpg").touch()
    with pytest.raises(EdgesortError, match="--out"):
        check_out(tmp_path / name)
