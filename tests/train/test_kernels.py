import json

import cv2
import numpy as np
import pytest
import torch
from edge_tools.train.augment import vary_cutouts
from edge_tools.train.classifier import train_classifier
from edge_tools.train.cutouts import Specimen, draw_weights
from edge_tools.train.loop import as_planes

from edge.packs.pack import load_pack
from edge.vision.fit import BLANK_BGR
from edge.vision.segment import find_in_photo
from tests.train.beans import SOUND, SPOTTED, bean_photo, write_beans


@pytest.fixture(scope="module")
def beans(tmp_path_factory, edgesort):
    torch.set_num_threads(1)  # threads that wait for each other crawl on a busy machine
    data = write_beans(tmp_path_factory.mktemp("我的 豆"), 50)
    (data / SOUND / "cut short.jpg").write_bytes(b"\xff\xd8")
    out = tmp_path_factory.mktemp("packs") / "beans"
    result = edgesort("train", "classifier", data, "--out", out, "--steps", 200, "--batch", 24, "--length-mm", 4, 12)
    assert result.exit_code == 0, result.output
    return out


def test_a_users_folder_becomes_a_built_pack_with_a_card(beans):
    manifest = load_pack(beans).manifest
    assert manifest.labels == [SPOTTED, SOUND]
    assert (manifest.item.min_length_mm, manifest.item.max_length_mm) == (4, 12)
    assert "INT8" in (beans / "build.md").read_text()
    assert "on 16 photos" in (beans / "README.md").read_text()


def test_the_pack_grades_new_photos(beans, edgesort, tmp_path):
    edgesort("eval", beans, write_beans(tmp_path / "new", 20, seed=1), "--out", tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text())["accuracy"] >= 0.95


def test_a_thing_of_another_colour_is_not_taken_for_the_product(beans, edgesort, tmp_path):
    cv2.imwrite(str(tmp_path / "plastic.png"), bean_photo(np.random.default_rng(0), colour=(230, 30, 150)))
    grade = json.loads(edgesort("grade", beans, tmp_path / "plastic.png", "--json").stdout)
    assert (grade["items"], grade["reason_code"]) == ([], "wrong_product")


def test_the_papers_recipe_gives_a_pack_even_from_too_few_photos_to_build_on(edgesort, tmp_path, caplog):
    data, out = write_beans(tmp_path / "data", 6), tmp_path / "pack"
    assert edgesort("train", "kernel-paper", data, "--out", out, "--steps", 3, "--batch", 4).exit_code == 0
    assert "stays in FP32" in caplog.text
    assert load_pack(out).manifest.input.width_px == 100
    assert len(json.loads(edgesort("grade", out, data / SOUND / "0.JPG", "--json").stdout)["items"]) == 1


def test_cut_out_items_become_a_pack_and_the_caller_hears_of_each_step(tmp_path):
    rng, heard = np.random.default_rng(0), []
    photos = [(bean_photo(rng, label == SPOTTED), label) for label in (SOUND, SPOTTED) * 3]
    items = [Specimen.cut(photo, find_in_photo(photo)[0], label) for photo, label in photos]
    pack = train_classifier(
        items[2:], tmp_path, held_out=items[:2], steps=3, on_progress=lambda *now: heard.append(now)
    )
    assert pack.labels == [SPOTTED, SOUND]
    assert [now[1:] for now in heard if now[0] == "Training"] == [(1, 3), (2, 3), (3, 3)]
    assert "on 2 photos" in (tmp_path / "README.md").read_text()


def test_mistakes_are_refused_before_training(edgesort, tmp_path):
    data, out = write_beans(tmp_path / "data", 3), tmp_path / "pack"
    assert "is not a pack" in edgesort("train", "kernel", data, "--out", data).output
    assert "must be less than" in edgesort("train", "kernel", data, "--out", out, "--length-mm", 9, 2).output
    (data / "bare").mkdir()
    cv2.imwrite(str(data / "bare/table.png"), np.full((90, 90, 3), 99, np.uint8))
    assert "'bare' has no usable photo" in edgesort("train", "kernel", data, "--out", out).output
    assert not out.exists()


def test_a_photo_taken_among_another_class_is_shown_more():
    labels = ["a"] * 200 + ["b"] * 100 + ["a"] + ["b"] * 100
    weights = draw_weights(labels)
    assert weights[300] > 3 * weights[100]
    assert weights[np.array(labels) == "a"].sum() == pytest.approx(0.5, abs=0.01)


def test_varying_a_cutout_changes_the_item_and_not_the_blank():
    images = np.full((16, 48, 96, 3), BLANK_BGR, np.uint8)
    images[:, 16:32, 24:72] = 150
    planes = as_planes(torch.from_numpy(images))
    varied = vary_cutouts(planes)
    assert varied[..., :6].equal(planes[..., :6])
    assert varied[:, :, 24, 48].std(0).min() > 0.02
