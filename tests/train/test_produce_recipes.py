"""The recipes from end to end, for a step or two, on drawn photos and with random weights in place of ImageNet's."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import timm
import torch
import torchvision
from edge_tools.train.backbones import check_name
from edge_tools.train.names import PAPER
from edge_tools.train.produce import compare, fat, frozen, learning, mango, recogniser, sources
from edge_tools.train.produce.fruit import BACKGROUND, DEFECT, draw_fruit, lift_mango
from edge_tools.train.produce.mango import best_limits
from edge_tools.train.produce.masked import read_masked
from edge_tools.train.produce.networks import Transfer

from edge.packs.pack import Pack, load_pack
from tests.engines.produce import drawn_mango, patch_share, save

TINY = "test_resnet"


@pytest.fixture(autouse=True)
def offline_and_quick(monkeypatch):
    create, get, fit = timm.create_model, torchvision.models.get_model, learning.fit
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, **options))
    monkeypatch.setattr(torchvision.models, "get_model", lambda name, weights: get(name))
    monkeypatch.setattr(learning, "fit", lambda *args: fit(*args[:-1], replace(args[-1], batch=2)))
    for module, name, value in (
        (sources, "VIEWS", 8),
        (sources, "VIEWS_A_PHOTO", (1, 1)),
        (recogniser, "VIEWS", 8),
        (frozen, "RECOGNISING_STEPS", 20),
        (fat, "BATCH", 2),
    ):
        monkeypatch.setattr(module, name, value)


def unreachable(*args, **options):
    raise OSError("no route to host")


def write_stages(folder, count):
    for stage in range(count):
        for index in range(4):
            save(folder / f"stage {stage + 8}/{index}.png", drawn_mango((40, 150, 250 * stage / count), patch_px=index))
    return folder


def write_masked(folder, patches_px):
    for index, patch_px in enumerate(patches_px):
        photo = drawn_mango(patch_px=patch_px)
        mask = np.zeros_like(photo)
        mask[..., 2], mask[..., 0] = 255 * (photo[..., 0] < 100), 255 * (photo[..., 2] < 60)
        save(folder / f"images/{index}.jpg", photo)
        save(folder / f"masks/{index}.png", mask)
    return folder


def test_six_stages_keep_their_order(edgesort, tmp_path):
    data = write_stages(tmp_path / "data", 6)
    result = edgesort("train", "banana", data, "--out", tmp_path / "pack", "--backbone", TINY, "--steps", 2)
    assert load_pack(tmp_path / "pack").labels == [f"stage {number}" for number in range(8, 14)]
    assert "within one" in result.stdout


def test_a_classifier_of_whole_photos_serves_any_product(edgesort, tmp_path, caplog):
    train = ("train", "classifier", write_stages(tmp_path / "data", 2), "--out", tmp_path / "pack")
    assert edgesort(*train, "--network", "photo", "--steps", 1, "--length-mm", 5, 9).exit_code == 0
    manifest = load_pack(tmp_path / "pack").manifest
    assert (manifest.input.fit, manifest.item.max_length_mm) == ("stretch", 9)
    assert "too few images for a verdict" in caplog.text  # it went to the gate


def test_the_beef_paper_is_reported_beside_the_regression(edgesort, tmp_path):
    data, masks = write_stages(tmp_path / "data", 2), write_masked(tmp_path / "fat", [20, 40])
    edgesort("train", "beef-paper", data, "--out", tmp_path / "pack", "--fat-masks", masks, "--steps", 1)
    assert "five-measure regression" in (tmp_path / "pack/README.md").read_text()
    assert sorted(path.name for path in (tmp_path / "pack").glob("*.onnx")) == ["fat.onnx", "model.onnx"]


def test_mango_makes_a_pack_that_grades(edgesort, tmp_path):
    rows = ["Fruit;File;Grade"]
    for index, grade in enumerate(["good", "bad", "good"]):
        rows.append(f"{index};{save(tmp_path / f'{index}.png', drawn_mango(patch_px=9 * index)).name};{grade}")
    (tmp_path / "grades.csv").write_text("\n".join(rows))
    train = ("train", "mango", tmp_path, "--out", tmp_path / "pack", "--steps", 1)
    assert "line 2: --grades has no grade 'good'" in edgesort(*train).output
    assert "the pack names no grade" in edgesort(*train, "--grades", "good,bad").stdout
    assert load_pack(tmp_path / "pack").labels == ["band_1", "band_2"]
    assert edgesort("grade", tmp_path / "pack", tmp_path / "0.png").exit_code == 0


@pytest.mark.parametrize(("follows", "labels"), [(1, ["P", "1", "2"]), (0, ["clean", "marked", "blemished"])])
def test_grades_are_named_only_if_they_beat_guessing(follows, labels, tmp_path, monkeypatch):
    monkeypatch.setattr(mango, "measure_mangoes", lambda _, fruit: np.array([each.sides[0] for each in fruit]))
    fruit = [mango.Mango(n % 3, [0.05 * (n % 3 if follows else n // 3 % 3) + n / 1e4]) for n in range(90)]
    manifest, figures = mango.named_or_banded(
        Pack(tmp_path, mango.mango_manifest(["P", "1", "2"])), fruit[:45], fruit[45:]
    )
    assert (manifest.labels, bool(manifest.words)) == (labels, not follows)
    assert "Always guessing" in figures


def test_a_coarser_source_is_learnt_from_and_left_out(edgesort, tmp_path):
    for name in ("early", "stage 10"):
        save(tmp_path / f"theirs/{name}/0.png", drawn_mango((90, 20 * len(name), 40)))
    data, out = write_stages(tmp_path / "data", 3), tmp_path / "pack"
    train = ("train", "banana", data, "--out", out, "--backbone", TINY, "--steps", 2, "--source", tmp_path / "theirs")
    assert "as in --spans early=stage 8,stage 9" in edgesort(*train).output
    assert "give a class, then the labels" in edgesort(*train, "--spans", "early").output
    assert re.search(r"\| theirs +\| 2 ", edgesort(*train, "--spans", "early=stage 8,stage 9").stdout)


def test_heads_learn_from_coarse_labels_and_strangers_get_no_votes():
    torch.manual_seed(0)
    classes = torch.arange(240) % 3
    features = torch.randn(240, 8 + frozen.COLOURS) / 4 + 2 * torch.eye(3, 8 + frozen.COLOURS)[classes]
    exact, coarse = torch.eye(3)[classes], torch.tensor([[1.0, 1, 0], [1, 1, 0], [0, 0, 1]])[classes]
    head = frozen.Head([frozen.Group(features[:12], exact[:12], 1), frozen.Group(features, coarse, 1)], 150, 0.02)
    assert (head(features).argmax(1) == classes).float().mean() > 0.9
    likeness = frozen.Likeness(features, exact)
    assert (likeness(features).argmax(1) == classes).all()
    assert likeness(features + 9).abs().max() < 1e-3


def test_overconfidence_is_measured_and_calibrated_away():
    right = torch.eye(2)[(torch.arange(2000) % 4 == 0).long()]
    logits = torch.tensor([6.0, 0]).expand(2000, 2)
    trust = sources.calibrated([torch.stack([logits, 0 * logits, right], 2)])
    assert (trust[0] * logits[0]).softmax(0)[0] == pytest.approx(0.75, abs=0.02)
    assert sources.calibration_error(np.full(2000, 0.95), right[:, 0].numpy()) == pytest.approx(0.2)


def test_a_fat_finder_is_trained_into_a_copy(edgesort, tmp_path):
    masks, data = write_masked(tmp_path / "fat", [15, 30, 50]), write_stages(tmp_path / "data", 2)
    train = ("train", "beef-fat", masks, data, "--out", tmp_path / "pack", "--steps", 1)
    assert "does not measure fat" in edgesort(*train, "--pack", "banana").output
    assert "On 1 photos with masks, the fat's IoU is" in edgesort(*train).stdout


def test_a_recogniser_is_added_to_a_copy(edgesort, tmp_path):
    data, out = write_stages(tmp_path / "data", 2), tmp_path / "pack"
    train = ("train", "recogniser", data / "stage 8", "--others", data / "stage 9", "--product", "nuts", "--out", out)
    assert "knows its product already" in edgesort(*train, "--pack", "beef").output
    assert edgesort(*train, "--pack", "demo").exit_code == 0
    assert "product.onnx" in load_pack(out).manifest.graph_files
    assert "exists; name a new folder" in edgesort(*train, "--pack", "demo").output


def test_the_papers_backbones_exist_and_alexnet_gets_its_narrow_head():
    for name in PAPER:
        check_name(name)
    model = Transfer("alexnet-1024", 224, 6, frozen=True).train()
    trained = [tuple(each.shape) for each in model.parameters() if each.requires_grad and each.ndim > 1]
    assert trained == [(1024, 9216), (1024, 1024), (6, 1024)]
    assert (model.body.training, model(torch.zeros(1, 3, 224, 224)).shape) == (False, (1, 6))


def test_missing_weights_stop_the_training(edgesort, tmp_path, monkeypatch):
    monkeypatch.setattr(timm, "create_model", unreachable)
    monkeypatch.setattr(torchvision.models, "get_model", unreachable)
    train = partial(edgesort, "train", "banana-paper", write_stages(tmp_path / "data", 2), "--out", tmp_path / "pack")
    for backbone in ("googlenet", "vgg16"):
        assert f"can't get ImageNet weights for {backbone}" in train("--backbone", backbone).output
    assert "did you mean 'resnet50'?" in train("--backbone", "resnet-50").output
    assert not (tmp_path / "pack").exists()


def test_a_comparison_goes_on_past_missing_weights(edgesort, tmp_path, monkeypatch):
    monkeypatch.setattr(torchvision.models, "get_model", unreachable)
    monkeypatch.setattr(compare, "HEAD_STEPS", 5)
    rows = edgesort("train", "banana-compare", write_stages(tmp_path, 2), "alexnet", TINY).stdout.splitlines()
    assert "no pretrained weights" in rows[2]
    assert rows[3].startswith(f"| {TINY} |") and "%" in rows[3]


def test_twins_stay_on_one_side_of_the_split(tmp_path):
    train, held_out = read_masked(write_masked(tmp_path, [15, 30, 50, 31, 51]))
    assert [each.marked.sum() > 7000 for each in train + held_out] == [False, False, False, True, True]


def test_a_scenes_labels_follow_its_fruit():
    fruit = lift_mango(drawn_mango(patch_px=8))
    scenes = [draw_fruit(fruit, [], [], np.random.default_rng(seed), paint=False)[1] for seed in range(9)]
    shares = [np.sum(labels == DEFECT) / np.sum(labels != BACKGROUND) for labels in scenes]
    assert np.median(shares) == pytest.approx(patch_share(8), rel=0.2)


def test_limits_are_put_between_the_grades():
    ratios, grades = np.array([0, 0, 0.001, 0.01, 0.012, 0.02, 0.1, 0.3]), np.array([0, 0, 0, 1, 1, 1, 2, 2])
    assert np.searchsorted(best_limits(ratios, grades, 2), ratios).tolist() == grades.tolist()
    assert best_limits(0 * ratios, grades, 2) is None


def test_the_first_sources_views_take_the_colours_that_the_others_give_its_classes():
    features = frozen.Features(TINY, 32, frozen.Input(width_px=224, height_px=224))
    own, theirs = (
        sources.see(features, [drawn_mango(skin)[128:352, 68:292]] * 2, torch.eye(2), [], 0)
        for skin in ((40, 190, 170), (40, 190, 230))
    )
    moved = sources.as_others_see_it(features, own, [theirs])
    before, after = ((each.views - theirs.views)[..., -frozen.COLOURS :].norm() for each in (own, moved))
    assert after < before and torch.equal(moved.plain, own.plain)
    assert sources.as_others_see_it(features, own, []) is own
