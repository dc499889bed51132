"""The shipped `peanut` and `demo` packs do what docs/packs.md says of them."""

import json
from contextlib import closing

import cv2
import numpy as np
import pytest

from edge.images import list_images, read_image
from edge.packs.pack import load_pack
from edge.packs.tasks import open_task
from edge.simulator.kernels import write_photos

BELT_BGR = (235, 50, 20)


def scored(edgesort, out, *arguments):
    assert edgesort("eval", *arguments, "--out", out, "--backend", "cpu").exit_code == 0
    return json.loads((out / "metrics.json").read_text())


def on_belt(pixels, mask):
    return cv2.copyMakeBorder(
        np.where(mask[..., None], pixels, BELT_BGR).astype(np.uint8), *[20] * 4, cv2.BORDER_CONSTANT, value=BELT_BGR
    )


def oval_of(picture, rng):
    axes = int(rng.integers(45, 65)), int(rng.integers(25, 40))
    mask = cv2.ellipse(np.zeros((140, 140), np.uint8), (70, 70), axes, rng.uniform(0, 180), 0, 360, 1, -1)
    return on_belt(cv2.resize(picture, (140, 140), interpolation=cv2.INTER_AREA), mask)


def shells(folder):
    for path in sorted(folder.glob("*.json")):
        photo = read_image(path.with_suffix(".jpg"))
        outline = np.array(json.loads(path.read_text())["shapes"][0]["points"], np.int32)
        x, y, width, height = cv2.boundingRect(mask := cv2.fillPoly(np.zeros(photo.shape[:2], np.uint8), [outline], 1))
        yield on_belt(photo[y : y + height, x : x + width], mask[y : y + height, x : x + width])


def unsure_share(photos):
    pack = load_pack("peanut")
    with closing(open_task(pack, "cpu", 1)) as task:
        items = [grade.items[0] for grade in map(task.unchecked, photos) if grade.items]
    unsure = sum(item.unsure for item in items)
    passed = sum(item.label == "normal" and not item.unsure for item in items)
    print(f"{len(items)} things: {unsure} unsure, {passed} passed as normal")
    return unsure / len(items)


@pytest.mark.parametrize("name", ["peanut", "demo"])
def test_the_pack_ships_in_int8(name):
    pack = load_pack(name)
    assert b"QuantizeLinear" in (pack.folder / pack.manifest.graphs.cpu).read_bytes()


def test_demo_tells_drawn_kernels_apart(edgesort, tmp_path):
    write_photos(tmp_path / "drawn", 40, seed=7)
    assert scored(edgesort, tmp_path, "demo", tmp_path / "drawn")["accuracy"] >= 0.97


def test_peanut_is_no_worse_on_val_than_documented(edgesort, shared, tmp_path):
    figures = scored(edgesort, tmp_path, "peanut", shared / "data/peanut", "--keep", "normal")
    assert figures["accuracy"] >= 0.77
    assert figures["kept"] >= 0.89
    assert figures["caught"] >= 0.925


def test_foreign_shells_are_unsure(shared):
    assert unsure_share(shells(shared / "data/shellfish/val")) >= 0.9


@pytest.mark.parametrize("food", ["banana", "beef"])
def test_foreign_food_cut_to_a_kernels_shape_is_unsure(shared, food):
    rng = np.random.default_rng(0)
    paths = list_images(shared / "data" / food / "val", recursive=True)[::2]
    assert unsure_share(oval_of(read_image(path), rng) for path in paths) >= 0.9


def test_foreign_plastic_of_any_colour_is_unsure():
    rng = np.random.default_rng(0)
    colours = [*rng.integers(0, 256, (100, 3)), (255, 255, 255), (128, 128, 128), (0, 0, 0), (160, 190, 215)]
    assert unsure_share(oval_of(np.full((1, 1, 3), colour, np.uint8), rng) for colour in colours) >= 0.97
