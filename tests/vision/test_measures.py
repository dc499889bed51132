import cv2
import numpy as np
import pytest

from edge.vision.marbling import measure_fat, meat_region
from edge.vision.quality import is_blurred, is_dark
from tests.engines.produce import drawn_mango


def test_flecks_are_counted_by_size():
    fat = np.zeros((200, 200), np.uint8)
    fat[10:30, 10:30] = fat[60:68, 60:68] = fat[60:68, 160:168] = 1
    fat[120:123, 20:23] = fat[120:123, 120:123] = fat[180:183, 120:123] = 1
    measures = measure_fat(fat)
    assert [measures[f"{size}_flecks"] for size in ("large", "medium", "small")] == [1, 2, 3]
    assert measures["fat_ratio"] == pytest.approx((400 + 128 + 27) / 200**2, abs=1e-4)


def test_evenness_runs_from_one_lump_to_a_regular_pattern():
    lump, dots = np.zeros((2, 200, 200), np.uint8)
    lump[:40, :40] = dots[::10, ::10] = 1
    assert [measure_fat(fat)["evenness"] for fat in (lump, dots, 0 * dots)] == [0, 1, 0]


@pytest.mark.parametrize("table_bgr", [(240, 240, 240), (20, 20, 20), (90, 150, 200), (200, 90, 20)])
def test_the_meat_region_lies_inside_the_rim_of_fat(table_bgr):
    photo = np.full((600, 800, 3), table_bgr, np.uint8)
    cv2.ellipse(photo, (450, 280), (280, 200), 0, 0, 360, (200, 215, 230), cv2.FILLED)
    cv2.ellipse(photo, (450, 280), (250, 170), 0, 0, 360, (60, 50, 150), cv2.FILLED)
    x1, y1, x2, y2 = meat_region(photo)
    assert (photo[y1:y2, x1:x2] == (60, 50, 150)).all(2).mean() > 0.99
    assert (x2 - x1) * (y2 - y1) > 0.5 * np.pi * 250 * 170


def test_a_close_up_of_meat_is_used_whole():
    assert meat_region(np.full((90, 130, 3), (60, 50, 150), np.uint8)) == (0, 0, 130, 90)


def test_a_black_table_is_not_a_dark_picture():
    photo = drawn_mango(table_bgr=(0, 0, 0))
    assert (is_dark(photo), is_dark(photo // 8)) == (False, True)


def test_blur_and_shake_are_seen_but_enlarging_is_not_blur():
    photo = drawn_mango()
    pictures = photo, cv2.resize(photo, (3000, 4000)), cv2.GaussianBlur(photo, (0, 0), 8), cv2.blur(photo, (45, 1))
    assert [is_blurred(picture) for picture in pictures] == [False, False, True, True]
