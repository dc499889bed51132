import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.vision.apart import things_apart
from edge.vision.masks import large_parts

TABLE, GREEN, YELLOW = (200, 205, 210), (50, 150, 80), (40, 200, 230)


def table_with(*things):
    photo = np.full((480, 640, 3), TABLE, np.uint8)
    for x, colour in things:
        cv2.ellipse(photo, (x, 240), (170, 35), 55, 0, 360, colour, cv2.FILLED)
    return photo


def test_neighbours_are_painted_out_of_each_things_box():
    found = sorted(things_apart(table_with((240, GREEN), (390, YELLOW))), key=lambda each: each[0])
    shown = [[(pixels == colour).all(2).any() for colour in (GREEN, YELLOW)] for _, pixels in found]
    assert shown == [[True, False], [False, True]]


def test_one_thing_a_bunch_and_clutter_at_the_edge_are_not_several():
    for places in ([], [300], [290, 360], [20, 250, 420]):
        assert things_apart(table_with(*((x, YELLOW) for x in places))) == []


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 4), st.integers(20, 30), st.integers(-3, 9))
def test_round_things_are_counted_whether_or_not_they_touch(count, radius, gap):
    mask = np.zeros((100, 300), np.uint8)
    for place in range(count):
        cv2.circle(mask, (35 + place * (2 * radius + gap), 50), radius, 1, cv2.FILLED)
    cv2.circle(mask, (150, 94), 3, 1, cv2.FILLED)
    assert len(large_parts(mask, 0.3)) == count
