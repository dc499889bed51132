"""Drawn kernels that roll and slide: each has a speed of its own, and a damaged one shows its damage only at times."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.capture.frame import Frame
from edge.errors import EdgesortError
from edge.simulator.belt import DrawnBelt
from edge.simulator.kernels import MM_PER_PX, draw_kernel, paste
from edge.sorting.tracking import combined
from tests.line.rig import faults, sort, steady

ROWS, LANES, LANE_PX = 540, 5, 128


class Rolling:
    """Kernel `n` reaches the picture's downstream edge when the belt has travelled `kernels[n][0]`."""

    shape, period_s = (ROWS, LANES * LANE_PX), 1 / 60

    def __init__(self, seed, slip=0.2, rows=9):
        rng, self.bare = np.random.default_rng(seed), DrawnBelt(0, 0, 1, width_px=LANES * LANE_PX)
        self.seconds, self.kernels = (300 + 110 * rows) / steady(1), []
        for index in range(rows * LANES):
            sound, damaged = (draw_kernel(label, rng) for label in ("intact", "skin_damaged"))
            is_damaged = index % 3 == 0
            sides = [damaged if is_damaged and side == 0 else sound for side in range(3)]
            along_mm, across_px = 190 + 110 * (index // LANES) + rng.uniform(0, 30), (index % LANES + 0.5) * LANE_PX
            self.kernels.append((along_mm, across_px, 1 + rng.uniform(-slip, slip), rng.uniform(-0.03, 0.03), sides))

    def picture(self, at_s):
        picture = self.bare.picture(0, ROWS)
        for along_mm, across_px, pace, veer, sides in self.kernels:
            ahead_px = (along_mm - steady(at_s)) / MM_PER_PX
            side = sides[int(ahead_px / 110) % 3]
            height, width = side.mask.shape
            if -height < (top_px := round(pace * ahead_px - height / 2)) < ROWS:
                paste(picture, side, top_px, round(across_px + veer * ahead_px - width / 2))
        return picture

    def frames(self, origin_s):
        return (Frame(at_s, partial(self.picture, at_s)) for at_s in np.arange(0, self.seconds, self.period_s).tolist())

    def items_of(self, run):
        places = np.array([(item["along_mm"], item["across_mm"]) for item in run.items])
        gaps_mm = [np.hypot(*(places - (along, across * MM_PER_PX)).T) for along, across, *_ in self.kernels]
        assert len(run.items) == len(self.kernels) and max(each.min() for each in gaps_mm) < 8
        return [run.items[each.argmin()] for each in gaps_mm]


@pytest.mark.parametrize("seed", range(2))
def test_each_is_counted_once_and_damage_that_shows_in_some_views_rejects_it(seed):
    camera = Rolling(seed)
    run = sort([camera], belt={"rolling": True})
    assert [item["outcome"] == "ejected" for item in camera.items_of(run)] == [n % 3 == 0 for n in range(45)]
    assert run.alarms == []


def test_the_label_that_shows_only_at_times_may_be_the_good_one():
    camera = Rolling(2)
    run = sort([camera], belt={"rolling": True}, product={"any_view": ["skin_damaged"]}, ejector={"takes": ["intact"]})
    assert [item["ejector"] is None for item in camera.items_of(run)] == [n % 3 == 0 for n in range(45)]


def test_a_wrong_speed_is_still_a_fault():
    run = sort([Rolling(0)], belt={"rolling": True, "speed_mm_s": 400})
    assert faults(run)[0][0] == "belt_speed"


def test_items_that_slide_are_not_sorted_in_silence_as_if_they_lay_still():
    assert "belt_speed" in dict(faults(sort([Rolling(0, slip=0.3, rows=20)])))


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"camera": {"kind": "line-scan", "travel": None, "fps": None}}, "one area camera"),
        ({"camera": {"source": "csi://0"}}, "fit an encoder"),
        ({"product": {"any_view": ["opne"]}}, "product.any_view"),
    ],
)
def test_settings_that_cannot_track_are_refused(tables, words):
    with pytest.raises(EdgesortError, match=words):
        sort([Rolling(0, rows=1)], belt={"rolling": True}, **tables)


@settings(derandomize=True, max_examples=50)
@given(st.integers(6, 20), st.integers(0, 20))
def test_one_stray_view_decides_nothing_and_a_fifth_of_them_do(views, marked):
    scores = np.array([[0.4, 0.6] if marked == 1 else [0.05, 0.95]] * marked + [[0.9, 0.1]] * views, np.float32)
    label = combined(scores, np.array([False, True])).argmax()
    assert label == 0 if marked <= 1 else label == 1 or marked < len(scores) / 5
