"""Recordings as class folders, copies among the pictures, and `eval` on the folder that trained the pack."""

import json
import shutil

import cv2
import numpy as np
import pytest
from edge_tools.datasets import Photo, read_classes
from edge_tools.frames import items_in
from edge_tools.train.background import network_for

from edge.errors import EdgesortError
from edge.simulator.belt import DrawnBelt, DrawnCamera
from edge.vision.segment import find_in_photo
from tests.labels.files import write
from tests.train.beans import SOUND, SPOTTED, TABLE_BGR, bean_photo, write_beans

QUICK = ("--steps", 2, "--batch", 4)


def bean_belt(count, spotted, seed):
    """Beans in three lanes, with bare belt at both ends."""
    rng, belt = np.random.default_rng(seed), np.full((480 + 50 * count, 420, 3), TABLE_BGR, np.uint8)
    for index in range(count):
        y, x = 180 + 50 * index, 140 * (index % 3)
        belt[y : y + 120, x : x + 140] = bean_photo(rng, spotted)
    return belt


def film(folder, belt, rows=300, step_px=70, turned=False):
    folder.mkdir(parents=True)
    noise = np.random.default_rng(0)
    for number, top in enumerate(range(0, len(belt) - rows + 1, step_px)):
        frame = cv2.add(belt[top : top + rows], noise.integers(0, 4, (rows, *belt.shape[1:]), np.uint8))
        (folder / f"{number}.png").write_bytes(cv2.imencode(".png", frame.swapaxes(0, 1) if turned else frame)[1])
    return [Photo(path, folder.name) for path in folder.iterdir()]


@pytest.mark.parametrize("how", [{}, {"turned": True}, {"step_px": 170}, {"rows": 40, "step_px": 40}])
def test_each_item_of_a_recording_is_found_once(tmp_path, how):
    assert len(list(items_in(film(tmp_path / "a", bean_belt(14, False, 0), **how)))) == 14


def test_each_kernel_of_a_crowded_belt_is_found_once(tmp_path):
    belt = DrawnBelt(60, 150, 500)
    for number, frame in enumerate(DrawnCamera(belt, lambda at_s: 800 * at_s, 1, fps=30).frames(0)):
        cv2.imwrite(str(tmp_path / f"{number}.jpg"), frame.load())
    found = list(items_in(Photo(path, "a") for path in tmp_path.iterdir()))
    assert len(found) == pytest.approx(len(belt.kernels), abs=3)


def test_recordings_train_on_every_item_and_eval_scores_only_those_held_out(edgesort, tmp_path):
    data, pack = tmp_path / "data", tmp_path / "pack"
    for label in (SOUND, SPOTTED):
        film(data / label, bean_belt(20, label == SPOTTED, len(label)))
    assert edgesort("train", "classifier", data, "--out", pack, *QUICK).exit_code == 0
    result = edgesort("eval", pack, data, "--out", tmp_path)
    held_out = json.loads((tmp_path / "metrics.json").read_text())["photos"]
    card = (pack / "README.md").read_text()
    assert 0 < held_out < 12
    assert f"from {40 - held_out} items" in card and f"on {held_out} photos" in card
    assert "leave out the 28 pictures" in result.stdout


@pytest.mark.parametrize(
    ("name", "network"), [("peanut", "cutout"), ("wheat", "cutout"), ("banana", "photo"), ("banana-phone", "photo")]
)
def test_the_backgrounds_choose_the_network(shared, name, network):
    assert network_for(shared / "data" / name) == network


def test_a_video_as_a_class_is_not_passed_over(tmp_path):
    write_beans(tmp_path, 2)
    write(tmp_path / "stones/belt.MP4", "")
    with pytest.raises(EdgesortError, match="ffmpeg"):
        read_classes(tmp_path)


def test_copies_are_named_and_left_out(tmp_path, caplog):
    train, val = write_beans(tmp_path / "train", 4), write_beans(tmp_path / "val", 2, seed=1)
    shutil.copy(train / SOUND / "0.JPG", train / SPOTTED / "both.jpg")
    (train / SOUND / "again.jpg").write_bytes((train / SOUND / "1.JPG").read_bytes() + b"other metadata")
    shutil.copy(train / SOUND / "2.JPG", val / SOUND / "leaked.jpg")
    classes = read_classes(tmp_path)
    assert [photo.path.stem for photo in classes.train if photo.label == SOUND] == ["1", "2", "3"]
    assert (len(classes.train), len(classes.val)) == (7, 4)
    for kind, name in (("contradictory", "both.jpg"), ("of other training", "again.jpg"), ("held-out", "leaked.jpg")):
        assert any(kind in message and name in message for message in caplog.messages)


def test_the_wheat_s_contradictions_are_reported(shared, caplog):
    read_classes(shared / "data/wheat")
    assert "contradictory labels" in caplog.text and "IMG_20161016_124705064_395.jpg" in caplog.text


def test_eval_knows_training_photos_under_any_name(edgesort, tmp_path):
    data, pack = write_beans(tmp_path / "data", 7), tmp_path / "pack"
    edgesort("train", "kernel-paper", data, "--out", pack, *QUICK)
    assert "on 2 photos" in edgesort("eval", pack, data, "--out", tmp_path).stdout
    (pack / "trained-on.txt").rename(record := tmp_path / "record")
    (pack / "README.md").write_text("Made by `edgesort train kernel` from 12 photos: ...")  # as the first release wrote
    assert "on 2 photos" in edgesort("eval", pack, data, "--out", tmp_path).stdout
    (tmp_path / "new/val" / SOUND).mkdir(parents=True)
    (tmp_path / "new/train").mkdir()
    shutil.copy(data / SOUND / "5.JPG", tmp_path / "new/val" / SOUND / "fresh.jpg")
    assert "does not say what it was trained on" in edgesort("eval", pack, tmp_path / "new", "--out", tmp_path).stdout
    record.rename(pack / "trained-on.txt")
    assert "trained on every picture" in edgesort("eval", pack, tmp_path / "new", "--out", tmp_path).output


def test_an_item_that_fills_its_photo_is_found_whole():
    photo = cv2.ellipse(np.zeros((31, 71, 3), np.uint8), (35, 15), (36, 16), 0, 0, 360, (60, 150, 180), -1)
    [blob] = find_in_photo(photo)
    assert blob.area_px == pytest.approx(np.count_nonzero(photo[..., 0]), rel=0.05)
    assert blob.box == pytest.approx((0, 0, 71, 31), abs=1.5)
