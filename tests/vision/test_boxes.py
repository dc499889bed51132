import math

import numpy as np
import pytest

from edge.vision.boxes import Suppression, iou, soft_nms


def plain_iou(a, b):
    common = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return common / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - common)


def plain_soft_nms(boxes, scores, rule, min_score):
    """One box at a time, as Soft-NMS is defined."""
    left, kept = dict(enumerate(scores)), {}
    while left:
        best = max(left, key=left.get)
        kept[best] = left.pop(best)
        for index in left:
            overlap = plain_iou(boxes[best], boxes[index])
            if rule.method == "gaussian":
                left[index] *= math.exp(-overlap * overlap / rule.sigma)
            elif overlap > rule.iou:
                left[index] *= 1 - overlap if rule.method == "linear" else 0
    return {index: score for index, score in kept.items() if score >= min_score}


@pytest.mark.parametrize("method", ["linear", "gaussian", "hard"])
@pytest.mark.parametrize("seed", range(8))
def test_matches_the_plain_reference(method, seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 100, (80, 2))
    boxes = np.hstack([corners, corners + rng.uniform(15, 60, (80, 2))]).astype(np.float32)
    scores = rng.random(80, np.float32)
    rule = Suppression(method=method, iou=rng.uniform(0.2, 0.6), sigma=rng.uniform(0.2, 0.8))

    kept, decayed = soft_nms(boxes, scores, rule, 0.05)

    expected = plain_soft_nms(boxes.tolist(), scores.tolist(), rule, 0.05)
    assert 10 < len(expected) < 80
    assert kept == list(expected)
    assert decayed == pytest.approx(list(expected.values()), rel=1e-4)


@pytest.mark.parametrize(
    ("method", "scores"), [("linear", [0.9, 0.8 * 0.4]), ("gaussian", [0.9, 0.8 * math.exp(-0.72)]), ("hard", [0.9])]
)
def test_an_overlapping_neighbour_survives_soft_nms_only(method, scores):
    boxes = np.array([[0, 0, 40, 10], [10, 0, 50, 10]], np.float32)  # IoU 0.6
    rule = Suppression(method=method, sigma=0.5)
    assert soft_nms(boxes, np.array([0.9, 0.8], np.float32), rule, 0)[1] == pytest.approx(scores)


def test_no_boxes_and_empty_boxes():
    assert soft_nms(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), Suppression(), 0) == ([], [])
    assert iou(np.zeros((1, 4), np.float32), np.zeros((1, 4), np.float32)).tolist() == [[0]]
