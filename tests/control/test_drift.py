import math

import numpy as np
import pytest

from edge.control.drift import Drift
from edge.control.ranges import SETTLED, LogLength, RecentRange, Share, Sums


def shares(rng, rate, chances):
    counts = rng.poisson(rate, len(chances))
    return [Sums(n, k, k) for n, k in zip(counts.tolist(), rng.binomial(counts, chances).tolist(), strict=True)]


def sizes(rng, rate, lengths_mm):
    for length_mm in lengths_mm:
        logs = rng.normal(math.log(length_mm), 0.15, rng.poisson(rate))
        yield Sums(len(logs), float(logs.sum()), float(logs @ logs))


def out_of_range(measure, seconds):
    track = RecentRange(measure)
    return [at_s for at_s, second in enumerate(seconds) if track.add(second) or track.shift]


@pytest.mark.parametrize("rate", [5, 4000])
def test_an_hour_of_steady_product_gives_no_warning(rate):
    rng = np.random.default_rng(rate)
    for chance in (0.002, 0.2):
        assert out_of_range(Share(), shares(rng, rate, [chance] * 3600)) == []
    assert out_of_range(LogLength(), sizes(rng, rate, [16] * 3600)) == []


def test_defects_that_come_in_clumps_are_the_range():
    rng = np.random.default_rng(1)
    assert out_of_range(Share(), shares(rng, 4000, rng.uniform(0.05, 0.15, 3600))) == []


def test_product_that_wanders_gives_no_warning_while_its_range_is_learnt():
    rng = np.random.default_rng(0)
    for _ in range(10):
        swing = np.convolve(rng.normal(0, 1, 259), np.ones(60) / math.sqrt(60), "valid")
        assert out_of_range(Share(), shares(rng, 1000, 1 / (1 + 9 * np.exp(0.25 * swing)))) == []
        assert out_of_range(LogLength(), sizes(rng, 200, 16 * np.exp(0.025 * swing))) == []


@pytest.mark.parametrize(("rate", "within_s"), [(5, 40), (4000, 1)])
def test_a_change_either_way_is_caught_soon(rate, within_s):
    rng = np.random.default_rng(rate)
    for measure, seconds in [
        (Share(), shares(rng, rate, [0.2] * 300 + [0.5] * 60)),
        (Share(), shares(rng, rate, [0.2] * 300 + [0] * 60)),
        (LogLength(), sizes(rng, rate, [16] * 300 + [14] * 60)),
    ]:
        flagged = out_of_range(measure, seconds)
        assert 300 <= flagged[0] < 300 + within_s
        assert flagged == list(range(flagged[0], 360))


def test_a_slow_creep_is_caught():
    assert out_of_range(Share(), shares(np.random.default_rng(0), 120, np.linspace(0.05, 0.1, 1800)))


def test_a_warning_ends_when_the_change_does_or_has_become_the_range():
    rng = np.random.default_rng(0)
    flagged = out_of_range(Share(), shares(rng, 500, [0.1] * 60 + [0.3] * 30 + [0.1] * 60 + [0.3] * 2 * SETTLED))
    assert {60, 89, 150, 150 + SETTLED} <= set(flagged)
    assert not {*range(101, 150), *range(200 + SETTLED, 150 + 2 * SETTLED)} & set(flagged)


class Watched:
    def __init__(self):
        self.alarms, self.pack = {}, "first"
        self.drift = Drift(["reject"], self.alarms.__setitem__, lambda: self.pack)

    def sort(self, seconds, rejects=10, unsure=2, length_mm=16):
        for _ in range(seconds):
            sure = [{"unsure": False, "ejector": "reject" if i < rejects else None} for i in range(100)]
            records = sure + [{"unsure": True, "ejector": "reject"}] * unsure
            self.drift.on_decided([each | {"length_mm": length_mm + i % 3 - 1} for i, each in enumerate(records)])
            self.drift.on_stats(None)
        return {code: message for code, message in self.alarms.items() if message}


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"rejects": 40}, "drift_rejects", "40.0% of items go to 'reject', against 10.0% before"),
        ({"unsure": 25}, "drift_unsure", "20.0% of items are unsure, against 2.0% before"),
        ({"length_mm": 13}, "drift_size", "13.0 mm long, against 16.0 mm before"),
    ],
)
def test_each_measure_has_its_own_warning(change, code, words):
    line = Watched()
    assert line.sort(30) == {}
    alarms = line.sort(3, **change)
    assert (list(alarms), words in alarms[code]) == ([code], True)
    assert line.sort(15) == {}


def test_a_new_pack_has_a_new_range_and_a_fault_is_no_part_of_it():
    line = Watched()
    line.sort(30)
    line.drift.on_state("fault")
    assert line.sort(30, rejects=90) == {}
    line.drift.on_state("running")
    assert line.sort(3, rejects=40)
    line.pack = "second"
    assert line.sort(30, rejects=40) == {}
