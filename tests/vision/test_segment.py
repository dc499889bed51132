import cv2
import numpy as np
import pytest

from edge.vision.outline import outline_in_box
from edge.vision.segment import Segmenter, find_in_photo


def belt_with(*ellipses, colour=(200, 80, 20), size=(400, 600)):
    picture = np.full((*size, 3), colour, np.uint8)
    for x, y, angle in ellipses:
        cv2.ellipse(picture, (x, y), (40, 20), angle, 0, 360, (150, 180, 220), -1)
    return picture


def centres(blobs):
    return np.array(sorted(((b.box[0] + b.box[2]) / 2, (b.box[1] + b.box[3]) / 2) for b in blobs))


@pytest.mark.parametrize(
    "ellipses",
    [
        [(100, 100, 0), (178, 100, 0)],
        [(100, 100, 90), (138, 110, 90)],
        [(100, 100, 0), (158, 100, 90), (216, 100, 0)],
    ],
)
def test_touching_items_are_parted(ellipses):
    assert centres(Segmenter(30).find(belt_with(*ellipses))) == pytest.approx(np.array(ellipses)[:, :2], abs=5)


def test_a_notch_does_not_part_an_item():
    picture = cv2.circle(belt_with((100, 100, 0)), (140, 100), 12, (200, 80, 20), -1)
    assert len(Segmenter(30).find(picture)) == 1


def test_a_lane_that_is_nearly_full_is_not_taken_for_belt():
    lane = [(300, y, 90) for y in range(50, 900, 100)]
    assert len(Segmenter(30).find(belt_with(*lane, size=(900, 600)))) == len(lane)


def test_light_that_falls_off_both_ways_makes_no_items():
    y, x = np.mgrid[-1:1:400j, -1:1:600j]
    picture = belt_with((60, 60, 0), (300, 200, 0), colour=(170, 170, 170)) * (1 - 0.25 * (x**2 + y**2))[..., None]
    assert len(Segmenter(30).find(picture.astype(np.uint8))) == 2


def test_a_change_of_light_is_learnt_at_once():
    segmenter, picture = Segmenter(30), belt_with((100, 100, 0), colour=(170, 170, 170))
    assert [len(segmenter.find(each)) for each in (picture, picture // 2, picture)] == [1, 1, 1]


def test_an_item_may_fill_most_of_a_photo():
    (blob,) = find_in_photo(belt_with((45, 25, 0), size=(50, 90)))
    assert (blob.length_px, blob.width_px) == pytest.approx((81, 41), abs=2)


def test_a_boxed_item_gets_its_size_and_angle():
    picture = belt_with((200, 200, 30))
    blob = outline_in_box(picture, Segmenter(8).find(picture)[0].box)
    assert (blob.length_px, blob.width_px, blob.angle_deg) == pytest.approx((81, 41, 30), abs=6)
    unseen = outline_in_box(belt_with(), (100, 100, 140, 180))
    assert (unseen.length_px, unseen.width_px, abs(unseen.angle_deg)) == pytest.approx((80, 40, 90), abs=6)
