from types import SimpleNamespace

import numpy as np
import pytest

from edge.packs.detector import Detections, decode, detect, one_box_each
from tests.packs.spots import MANIFEST, SpotRunner, spotted


@pytest.mark.parametrize("size", [(400, 200), (200, 400), (200, 200), (800, 200), (200, 800)])
def test_boxes_come_back_in_the_picture_s_pixels(size):
    found = detect(spotted(*size, (1, (40, 80, 120, 100))), MANIFEST, SpotRunner(), 0.5)
    assert found.boxes.tolist() == [[40, 80, 120, 100]]
    assert found.classes.tolist() == [1]


def test_a_tall_picture_fills_a_wide_input():
    runner = SpotRunner()
    detect(spotted(200, 400), MANIFEST, runner, 0.5)
    assert not runner.shown.any()


def test_a_box_in_the_padding_is_dropped():
    outputs = {"boxes": np.array([[[150, 0, 180, 30]]], np.float32), "scores": np.ones((1, 1, 3), np.float32)}
    assert len(detect(spotted(100, 100), MANIFEST, SimpleNamespace(run=lambda _: outputs), 0.5).boxes) == 0


def test_one_thing_is_not_reported_as_two_kinds():
    boxes = np.array([[0, 0, 20, 20], [0, 0, 20, 21], [50, 50, 60, 60]], np.float32)
    scores = np.array([[0.7, 0, 0], [0, 0, 0.9], [0, np.nan, 0]], np.float32)
    assert decode(boxes, scores, MANIFEST, 0.5).classes.tolist() == [2]


@pytest.mark.parametrize(
    ("box", "score", "kind", "count"),
    [
        ((4, 4, 100, 98), 0.9, 1, 1),  # the same shell under another name
        ((50, 50, 95, 95), 0.9, 0, 1),  # a part of it
        ((50, 50, 95, 95), 0.4, 1, 1),  # a doubtful part
        ((50, 50, 95, 95), 0.9, 1, 2),  # a cockle in the corner of a mussel's box
        ((50, 0, 150, 100), 0.9, 0, 2),  # a neighbour
    ],
)
def test_a_shell_reported_twice_is_one_item(box, score, kind, count):
    found = Detections(np.array([(0, 0, 100, 100), box], np.float32), np.array([0.95, score]), np.array([0, kind]))
    assert one_box_each(found, 0.5).boxes.tolist() == found.boxes[:count].tolist()
