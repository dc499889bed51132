from contextlib import closing

import cv2
import numpy as np
import onnx
import pytest
from edge_tools.build.lint import lint
from edge_tools.evaluate.detector import score_photos, summarise
from edge_tools.labels.folder import read_labelled

from edge.images import list_images, read_image
from edge.packs.detector import detect
from edge.packs.pack import load_pack
from edge.packs.tasks import open_task

MAX_BYTES = {"shellfish": 25e6, "shellfish-fast": 6e6}  # without the CPU's INT8 form, which is smaller than its source


@pytest.fixture(scope="module", params=MAX_BYTES)
def opened(request):
    pack = load_pack(request.param)
    with closing(open_task(pack, "cpu", 1)) as task:
        yield pack, task.runner


def test_it_is_small_and_suits_tensorrt(opened):
    pack, _ = opened
    sizes, graphs = {path.name: path.stat().st_size for path in pack.folder.iterdir()}, pack.manifest.graphs
    assert sizes.pop(graphs.cpu) < sizes[graphs.reference] and sum(sizes.values()) < MAX_BYTES[pack.name]
    assert lint(onnx.load(pack.folder / pack.manifest.graphs.reference)) == []


def test_it_finds_mixed_touching_shells(opened, shared):
    pack, runner = opened
    mixed = [photo for photo in read_labelled(shared / "data/shellfish/val").train if "com_" in photo.path.name]
    figures = summarise(score_photos(pack.manifest, runner, mixed), pack.labels)["all"]
    assert figures["ap50"] >= 0.98  # floors against regression, a little under the figures in the docs
    assert figures["ap50_95"] > 0.79


@pytest.mark.parametrize("colour", [(170, 175, 175), (200, 90, 30), (30, 30, 30)])
def test_an_empty_belt_and_drawn_shapes_give_nothing(opened, colour):
    pack, runner = opened
    belt = np.full((600, 800, 3), colour, np.uint8)
    shapes = cv2.circle(belt.copy(), (200, 200), 40, (150, 170, 190), -1)
    cv2.ellipse(shapes, (500, 300), (75, 32), 30, 0, 360, (40, 40, 200), -1)
    for picture in (belt, shapes):
        assert len(detect(picture, pack.manifest, runner, pack.manifest.min_score).boxes) == 0


@pytest.mark.parametrize("kind", ["pork-marbling/images", "mango-diseased"])
def test_things_never_seen_are_seldom_taken_for_shells(opened, shared, kind):
    """Each is cut to a shell's size and shape, and laid on a grey belt."""
    pack, runner = opened
    paths, rng, taken = list_images(shared / "data" / kind)[:54], np.random.default_rng(0), 0
    for first in range(0, len(paths), 9):
        belt = np.full((600, 800, 3), (170, 175, 175), np.uint8)
        for place, path in enumerate(paths[first : first + 9]):
            mask = cv2.ellipse(np.zeros((180, 180), np.uint8), (90, 90), (55, 36), rng.uniform(0, 180), 0, 360, 1, -1)
            y, x = 10 + 200 * (place // 3), 40 + 260 * (place % 3)
            cv2.copyTo(cv2.resize(read_image(path), (180, 180)), mask, belt[y : y + 180, x : x + 180])
        taken += len(detect(belt, pack.manifest, runner, pack.manifest.min_score).boxes)
    print(f"{pack.name} took {taken} of {len(paths)} pieces of {kind} for shells")
    assert taken <= 0.1 * len(paths)
