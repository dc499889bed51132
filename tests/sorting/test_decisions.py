import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.errors import EdgesortError
from edge.sorting.aim import Aim
from edge.sorting.belt import TrackedBelt
from edge.sorting.counting import ItemCounter
from edge.sorting.geometry import Geometry
from edge.sorting.item import Item
from edge.sorting.rules import Rules
from edge.sorting.settings import Ejector, Robot

LABELS = ["good", "mould", "spot"]


def ejector(name, *takes, distance_mm=100):
    return Ejector(name=name, takes=list(takes), pins=list("abcd"), distance_mm=distance_mm)


def item_at(along_mm=50, across_mm=15, span_mm=10, **fields):
    return Item(along_mm, across_mm, span_mm, span_mm, (0, 0, 0, 0), **fields)


def decided(rules, *scores):
    rules.decide([item := item_at()], np.array([scores], np.float32), 0.6)
    return item


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ((0.7, 0.2, 0.1), ("good", False, None)),
        ((0.5, 0.3, 0.2), ("good", True, "reject")),
        ((0.2, 0.45, 0.35), ("mould", False, "reject")),
        ((0.1, 0.0, 0.0), ("good", True, "reject")),
        ((np.nan, np.nan, np.nan), ("good", True, "reject")),
    ],
)
def test_doubt_goes_with_the_rejects(scores, expected):
    item = decided(Rules(LABELS, [ejector("reject", "mould", "spot")], []), *scores)
    assert (item.label, item.unsure, item.ejector) == expected


@pytest.mark.parametrize(
    ("ejectors", "setting", "reject"),
    [
        ([ejector("waste", "mould", "spot")], None, "waste"),
        ([ejector("a", "good"), ejector("b", "mould"), ejector("c", "spot")], None, None),
        ([ejector("good", "good"), ejector("rejects", "mould", "spot")], None, "rejects"),
        ([ejector("waste", "mould", "spot")], "none", None),
        ([ejector("good", "good"), ejector("spot", "spot")], "spot", "spot"),
    ],
)
def test_where_unsure_items_go(ejectors, setting, reject):
    assert Rules(LABELS, ejectors, [], unsure=setting).unsure == reject


def test_a_label_has_one_ejector():
    with pytest.raises(EdgesortError, match=r"ejector\[2\].takes: 'a' takes 'spot' already"):
        Rules(LABELS, [ejector("a", "spot"), ejector("b", "spot")], [])


def test_a_robot_is_not_sent_what_is_unsure_or_blown_off_before_it():
    rules = Rules(LABELS, [ejector("a", "mould"), ejector("b", "spot", distance_mm=900)], [], Robot(distance_mm=500))
    scores = [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0.4, 0.3, 0.3)]
    assert [rules.for_robot(decided(rules, *each)) for each in scores] == [True, False, True, False]


@pytest.mark.parametrize(("across_mm", "valves"), [(0, [4]), (15, [5]), (20.5, [5, 6]), (40, [7])])
def test_the_nozzle_under_the_centre_fires_and_its_neighbour_at_a_border(across_mm, valves):
    aim = Aim([ejector("a"), ejector("b", distance_mm=300)], 40)
    assert [shot[:3] for shot in aim.at(item_at(50, across_mm, ejector="b"))] == [
        (347.5, 352.5, valve) for valve in valves
    ]


@pytest.mark.parametrize(
    ("travel", "mirrored", "along_mm", "across_mm", "angle_deg"),
    [
        ("up", False, 1020, 7.5, 60),
        ("down", False, 1080, 7.5, -60),
        ("left", False, 1007.5, 20, 30),
        ("right", False, 1092.5, 20, -30),
        ("up", True, 1020, 42.5, -60),
    ],
)
def test_pixels_map_to_the_belt(travel, mirrored, along_mm, across_mm, angle_deg):
    geometry = Geometry(travel, 0.5, 100, 200, 100, 1, 5, 30, mirrored=mirrored)
    item = geometry.place((10, 30, 20, 50), 1000, 1100)
    assert (item.along_mm, item.across_mm, geometry.belt_angle(30)) == (along_mm, across_mm, angle_deg)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.floats(40, 400), st.floats(5, 28)), max_size=12),
    st.lists(st.floats(0, 68), min_size=1, max_size=9),
)
def test_however_the_views_fall_each_item_is_claimed_once_and_whole(things, steps_mm):
    counter, claimed, start_mm = ItemCounter(Geometry("up", 1, 999, 100, 68, 1.5, 5, 28)), [], 0
    for step_mm in [*steps_mm, 68] * 8:
        ends = [(max(at - size / 2, start_mm), min(at + size / 2, start_mm + 100)) for at, size in things]
        seen = [item_at((a + b) / 2, 40 * lane, b - a) for lane, (a, b) in enumerate(ends) if b > a]
        claimed += [seen[i] for i in counter.claim(seen, start_mm, start_mm + 100)]
        start_mm += step_mm
    assert not any(item.cut for item in claimed)
    claimed.sort(key=lambda item: item.across_mm)
    assert [item.along_mm for item in claimed] == pytest.approx([at for at, _ in things])


def test_an_encoder_gives_speed_and_notices_a_stop():
    belt = TrackedBelt([(ms / 1000, ms / 2) for ms in range(101)])
    assert belt.position(0.0505) == pytest.approx((0.0505, 25.25, 500))
    assert belt.position(0.2) == (0.2, 50, 0)
    belt.known_to_s = 0.1
    assert belt.position(0.2) == pytest.approx((0.2, 100, 500))
    belt.known_to_s = 9
    belt.extend([(3 + ms / 1000, 50.5 + ms / 4) for ms in range(101)])
    assert belt.position(3.1) == pytest.approx((3.1, 75.5, 250))


@settings(derandomize=True)
@given(st.sampled_from(["up", "down", "left", "right"]), st.floats(0.05, 2), st.floats(0, 1e7), st.floats(0, 150))
def test_an_item_keeps_its_place_on_the_belt_as_it_crosses_the_picture(travel, mm_per_px, start_mm, moved_px):
    geometry = Geometry(travel, mm_per_px, 400, 400, 300, 1, 5, 30)
    dx, dy = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}[travel]
    places = []
    for px in (0, moved_px):
        x, y, at_mm = 180 + dx * px, 170 + dy * px, start_mm + px * mm_per_px
        item = geometry.place((x, y, x + 20, y + 30), at_mm, at_mm + 400 * mm_per_px)
        places.append((item.along_mm - start_mm, item.across_mm))
    assert places[1] == pytest.approx(places[0], abs=1e-6)
