import numpy as np
import pytest
from edge_tools.build.gate import judge, unchecked_labels

from tests.build import models

RED, GREEN, BLUE = np.eye(3) * 0.85 + 0.05
BOX = np.array([0, 0, 10, 10])


def classified(*changes, count=200):
    """A verdict on `count` decisions, of which the (source, candidate) pairs given are the only ones to differ."""
    same = [RED, GREEN] * count
    source, candidate = ([pair[side] for pair in changes] + same[: count - len(changes)] for side in (0, 1))
    return judge({"scores": np.array(source)}, {"scores": np.array(candidate)}, models.manifest())


def test_99_percent_passes_and_less_fails():
    assert classified(*[(RED, GREEN)] * 2).failure is None
    assert "98.5% on 200 decisions" in classified(*[(RED, GREEN)] * 3).failure


def test_near_ties_are_set_aside_but_only_a_few():
    tie = ([0.51, 0.49, 0], [0.48, 0.52, 0])
    verdict = classified(*[tie] * 6)
    assert (verdict.agreement, verdict.ties, verdict.failure) == (1, 6, None)
    assert classified(*[tie] * 12).failure


def test_a_rare_class_may_not_collapse():
    assert "'blue' collapses" in classified(*[(BLUE, RED)] * 3, count=1000).failure


def test_becoming_unsure_is_another_decision():
    assert classified(*[(RED, RED / 3)] * 3).failure
    assert classified(*[([0.52, 0, 0], [0.48, 0, 0])] * 9).agreement == 1


def test_nan_and_too_few_decisions_fail():
    assert "NaN" in classified((RED, [np.nan, 0, 0])).failure
    assert "too few decisions" in classified(count=39).failure


def test_classes_that_never_came_up_are_named():
    assert unchecked_labels({"scores": np.array([RED, BLUE])}, models.manifest()) == ["green"]


@pytest.mark.parametrize(
    ("boxes", "scores", "agreement"),
    [
        ([BOX + 50.4, BOX, BOX + 99], [GREEN, RED, RED * 0], 1),
        ([BOX + 50, BOX, BOX + 99], [GREEN, RED, RED / 2], 1),  # an unsure extra
        ([BOX + 50, BOX, BOX + 99], [GREEN, RED, RED], 2 / 3),  # a sure extra
        ([BOX + 50, BOX, BOX + 99], [GREEN, RED * 0, RED * 0], 1 / 2),  # a miss
        ([BOX + 53, BOX, BOX + 99], [GREEN, RED, RED * 0], 1 / 3),  # moved: a miss and an extra
        ([BOX + 50, BOX, BOX + 99], [BLUE, RED, RED * 0], 1 / 3),
    ],
)
def test_boxes_are_matched_by_place_and_class(boxes, scores, agreement):
    source, candidate = (
        {"boxes": np.array([each[0]] * 50, np.float32), "scores": np.array([each[1]] * 50, np.float32)}
        for each in (([BOX, BOX + 50], [RED, GREEN]), (boxes, scores))
    )
    assert judge(source, candidate, models.manifest("detect")).agreement == pytest.approx(agreement)
