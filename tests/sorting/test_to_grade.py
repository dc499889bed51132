"""Thresholds and tolerances, on drawn scores whose truth is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.errors import EdgesortError
from edge.sorting.item import Item
from edge.sorting.rules import Rules
from edge.sorting.settings import Ejector
from edge.sorting.thresholds import DefectGroups, Thresholds, rejects_of
from edge.sorting.to_grade import Tolerances, shortfall
from edge.sorting.tradeoff import THRESHOLDS, LabelledScores, TradeOff

LABELS = ["good", "mouldy", "split"]
RULES = Rules(LABELS, [Ejector(name="reject", takes=LABELS[1:], pins=["1"], distance_mm=100)], [])
MIN_SCORE = 0.4


def groups(*names):
    return DefectGroups(names, LABELS, rejects_of(RULES), "here")


def drawn(truth, seed=0, skill=2.2):
    """A model that is far too sure of itself."""
    powers = np.exp(3 * (skill * np.eye(3)[truth] + np.random.default_rng(seed).normal(size=(len(truth), 3))))
    return LabelledScores((powers / powers.sum(1, keepdims=True)).astype(np.float32), truth)


def stream(defective, **options):
    rng = np.random.default_rng(1)
    return drawn((rng.random(len(defective)) < defective) * rng.integers(1, 3, len(defective)), 2, **options)


def trade(*names, size=600, **options):
    return TradeOff(drawn(np.arange(3 * size) % 3, **options), groups(*names), MIN_SCORE)


def sort(decider, scores):
    items = [Item(10 * index, 0, 10, 10, (0, 0, 1, 1)) for index in range(len(scores))]
    for start in range(0, len(items), 50):
        decider.decide(items[start : start + 50], np.float32(scores[start : start + 50]), MIN_SCORE)
    return items


def kept_by(decider, scores):
    return np.array([not item.reject for item in sort(decider, scores)])


def test_a_threshold_decides_whichever_label_is_best():
    rows = [[0.7, 0.3, 0], [0.2, 0, 0.8], [0.9, 0.1, 0], [0, 0.05, 0.95], [0.1, 0.05, 0], [np.nan] * 3]
    items = sort(Thresholds(RULES, groups("mouldy", "split"), [0.2, 0.9]), rows)
    assert [(item.label, item.ejector, item.reason) for item in items[:5]] == [
        ("good", "reject", "threshold"),
        ("split", None, "tolerated"),
        ("good", None, "label"),
        ("split", "reject", "label"),
        ("good", "reject", "low_score"),
    ]
    assert items[5].reject and items[0].score == pytest.approx(0.7)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 99), st.floats(0, 1), st.floats(0, 1))
def test_a_lower_threshold_keeps_nothing_more_and_other_defects_stay_rejects(seed, one, other):
    scores = drawn(np.arange(60) % 3, seed, skill=0.3).scores
    low, high = (kept_by(Thresholds(RULES, groups("mouldy"), [each]), scores) for each in sorted([one, other]))
    assert (low <= high).all() and not high[scores.argmax(1) == 2].any()


@pytest.mark.parametrize(("name", "cause"), [("moldy", "did you mean 'mouldy'"), ("split+good", "'good' does not go")])
def test_only_defects_have_limits(name, cause):
    with pytest.raises(EdgesortError, match=cause):
        groups(name)


def test_a_tolerance_holds_as_quality_moves_and_loses_less_than_any_fixed_threshold():
    scores, truth = stream(np.repeat([0.03, 0.15, 0.03, 0.15], 6000))
    bad = truth > 0

    def worst_left(kept):
        return ((kept & bad).reshape(4, -1).sum(1) / kept.reshape(4, -1).sum(1)).max()

    tolerances = Tolerances(RULES, trade("total"), {"total": 2}, 30)
    kept = kept_by(tolerances, scores)
    fixed = [each for limit in THRESHOLDS if worst_left(each := scores[:, 1:].sum(1) <= limit) <= 0.02]
    assert worst_left(kept) <= 0.02
    assert (~kept[~bad]).mean() < 0.9 * min((~each[~bad]).mean() for each in fixed)
    state = tolerances.states["total"]
    assert state["held"] and state["left_pct"] < state["at_most_pct"] <= 2
    assert state["left_pct"] == pytest.approx(100 * bad[-2000:][kept[-2000:]].mean(), abs=0.6)


def test_each_defect_has_its_own_tolerance():
    scores, truth = stream(np.full(6000, 0.12))
    kept = kept_by(Tolerances(RULES, trade("mouldy", "split"), {"mouldy": 0.7, "split": 4}, 30), scores)
    _, mouldy, split = np.bincount(truth[kept]) / kept.sum()
    assert mouldy <= 0.007 and 0.02 < split <= 0.04


def test_a_sudden_rush_of_defects_is_met_within_a_few_dozen_items():
    scores, truth = stream(np.repeat([0.005, 0.5], [2000, 400]))
    kept = kept_by(Tolerances(RULES, trade("total"), {"total": 2}, 30), scores)
    assert (kept & (truth > 0))[2000:].sum() < 25


def test_a_tolerance_out_of_reach_is_said_and_the_loss_is_bounded():
    scores, truth = stream(np.full(2000, 0.3), skill=0.7)
    tolerances = Tolerances(RULES, trade("total", skill=0.7), {"total": 1}, 20)
    kept = kept_by(tolerances, scores)
    assert not tolerances.states["total"]["held"]
    assert "total can't be held to 1%" in shortfall("total", tolerances.states["total"])
    assert (~kept[truth == 0]).mean() == pytest.approx(0.2, abs=0.04)


def test_a_tolerance_of_none_lets_none_of_the_samples_through():
    sure = trade("mouldy", size=50, skill=4)
    kept = kept_by(Tolerances(RULES, sure, {"mouldy": 0}, 30), sure.sample.scores)
    assert not kept[sure.sample.truth == 1].any() and kept[sure.sample.truth == 0].mean() > 0.9


def test_at_most_is_true_about_nine_times_in_ten():
    scores, truth = drawn(np.arange(100_000) % 20 // 18 * (np.arange(100_000) % 2 + 1), 99)
    held = []
    for seed in range(40):
        small = trade("total", size=150, seed=seed)
        shares = small.shares_in(small.count(scores[:20_000]), small.mixed(0.2), 60)
        [step] = small.choose([0.02], shares, 0.5)
        kept = truth[scores[:, 1:].sum(1) <= THRESHOLDS[step]]
        held.append(((kept[:60_000] > 0).reshape(-1, 2000).mean(1) <= 0.02).mean())
    assert 0.8 <= np.mean(held) < 0.98


def test_a_sample_that_lacks_a_defect_is_refused():
    with pytest.raises(EdgesortError, match="too few items: 0 of split"):
        TradeOff(drawn(np.arange(100) % 2), groups("total"), MIN_SCORE)
