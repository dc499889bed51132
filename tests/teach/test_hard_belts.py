"""Deep shadows, a machine that is never bare, and foreign things in an item's place."""

import cv2
import numpy as np
import pytest
from edge_tools.teach.colours import BeltColours
from edge_tools.teach.scenery import ProductColours, stands_still
from edge_tools.teach.shadows import Cast, flat_shade, without_shadows
from edge_tools.teach.survey import Size, Survey
from edge_tools.train.cutouts import CUTOUT
from edge_tools.train.impostors import impostor

from edge.vision.blob import Blob
from edge.vision.fit import BLANK_BGR, fit_items

WHITE, SHADE, NUT = (225, 225, 225), (90, 90, 90), (110, 170, 215)
PLACES = [(x, y) for x in (50, 150, 250) for y in (50, 150)]


def oval(x, y, length=22, width=15):
    return cv2.ellipse2Poly((x, y), (length, width), 0, 0, 360, 10)


def on_white(shifts):
    """A picture of nuts, each with a grey patch that far from it, and an outline round each pair."""
    picture, blobs = np.full((200, 300, 3), WHITE, np.uint8), []
    for place, shift in zip(PLACES, shifts, strict=True):
        nut = oval(*place)
        cv2.fillPoly(cv2.fillPoly(picture, [nut + shift], SHADE), [nut], NUT)
        blobs.append(Blob.around(cv2.convexHull(np.r_[nut, nut + shift])[:, 0].astype(np.float32)))
    return picture, blobs


def unshaded(picture, blobs):
    [found] = without_shadows(
        [(flat_shade(picture, np.uint8(np.ptp(picture, axis=2) == 0) & (picture[..., 0] < 200)), blobs)]
    )
    return found


@pytest.mark.parametrize(("shift", "plain"), [((0, 0), True), ((0, 18), False)])
def test_a_belt_with_deep_shadows_is_not_plain(shift, plain):
    bare = [np.full((200, 300, 3), WHITE, np.uint8)]
    survey = Survey(1, bare, True, [[on_white([shift] * 6)[0]]], BeltColours(bare, 1), [Size(44, 30, 1000)])
    assert survey.is_plain() == plain


def test_shadows_are_trimmed_off_and_measured():
    picture, blobs = on_white([(0, 18)] * 6)
    trimmed, shadows = unshaded(picture, blobs)
    np.testing.assert_allclose([blob.middle for blob in trimmed], PLACES, atol=3)
    assert Cast.of([(picture, trimmed)], [shadows]) == (pytest.approx(0.6), pytest.approx(22, abs=6))


def test_grey_parts_that_lie_any_way_belong_to_their_items():
    picture, blobs = on_white([(0, 18), (0, -18), (20, 0), (-20, 0), (14, 14), (-14, -14)])
    trimmed, shadows = unshaded(picture, blobs)
    assert trimmed is blobs and Cast.of([(picture, trimmed)], [shadows]) is None


def test_a_smooth_grey_product_is_not_taken_for_its_own_shadow():
    picture, blobs = on_white([(0, 12)] * 6)
    picture[(picture == NUT).all(2)] = 150
    assert unshaded(picture, blobs)[0] is blobs


def test_on_a_still_machine_the_product_is_told_from_a_part_of_its_own_colour():
    rng = np.random.default_rng(0)
    machine = cv2.resize(rng.integers(0, 120, (10, 15, 3), np.uint8), (300, 200), interpolation=cv2.INTER_NEAREST)
    cv2.fillPoly(machine, [oval(240, 100)], NUT)
    places = [(int(rng.integers(30, 170)), int(rng.integers(25, 175))) for _ in range(14)]
    pictures = [cv2.fillPoly(machine.copy(), [oval(*place)], NUT) for place in places]
    assert stands_still(pictures)
    assert not stands_still([np.roll(each, 13 * index, 0) for index, each in enumerate(pictures)])
    found, nut = (
        ProductColours([pictures]).others(pictures[3]),
        cv2.fillPoly(machine[..., 0] * 0, [oval(*places[3])], 1),
    )
    assert (found & nut).sum() > 0.8 * (found | nut).sum()


def test_an_impostor_has_the_item_s_rim_and_another_inside():
    picture, blobs = on_white([(0, 0)] * 6)
    cutout = fit_items(picture, blobs[:1], CUTOUT)[0]
    painted = [impostor(np.random.default_rng(seed), cutout) for seed in range(8)]
    for each in painted:
        np.testing.assert_array_equal((each == BLANK_BGR).all(2), (cutout == BLANK_BGR).all(2))
        assert (each == NUT).all(2).mean() < 0.01 and (each == WHITE).all(2).any()
