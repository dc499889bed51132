import cv2
import numpy as np
import pytest

from edge.vision.blob import Blob
from edge.vision.fit import BLANK_BGR, PAD_BGR, fit_items, fit_picture
from edge.vision.inputs import Framing, Input

CUTOUT = Input(width_px=96, height_px=48, fit="cutout")


@pytest.mark.parametrize("length_px", [60, 120, 900])
@pytest.mark.parametrize("angle_deg", [0, 35, 90, 140])
def test_a_cutout_is_the_same_at_any_angle_and_size(length_px, angle_deg):
    picture = np.full((1000, 1000, 3), (0, 200, 0), np.uint8)
    outline = cv2.ellipse2Poly((500, 500), (length_px // 2, length_px // 5), angle_deg, 0, 360, 5)
    cv2.fillPoly(picture, [outline], (10, 10, 250))
    [cutout] = fit_items(picture, [Blob.around(outline.astype(np.float32))], CUTOUT)
    item = (cutout[..., 2] > 128).astype(np.uint8)
    assert cv2.boundingRect(item)[2:] == pytest.approx((90, 36), abs=4)
    assert (cutout[cv2.dilate(item, np.ones((11, 11), np.uint8)) == 0] == BLANK_BGR).all()


def test_a_cutout_does_not_depend_on_the_rest_of_its_batch():
    picture = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    outlines = [cv2.ellipse2Poly((100, 100), (50, width), 0, 0, 360, 5) for width in (50, 10, 45)]
    blobs = [Blob.around(outline.astype(np.float32)) for outline in outlines]
    alone = [fit_items(picture, [blob], CUTOUT)[0] for blob in blobs]
    assert (fit_items(picture, blobs, CUTOUT) == alone).all()
    assert fit_items(picture, [], CUTOUT).shape == (0, 48, 96, 3)


def test_a_letterbox_keeps_the_shape_and_pads_below():
    fitted, scales = fit_picture(np.zeros((100, 400, 3), np.uint8), Input(width_px=40, height_px=40, fit="letterbox"))
    assert scales == (0.1, 0.1)
    assert not fitted[:10].any()
    assert (fitted[10:] == PAD_BGR).all()


@pytest.mark.parametrize("belt_bgr", [(25, 25, 25), (60, 150, 40)])
def test_a_framed_item_keeps_no_fringe_of_its_belt(belt_bgr):
    framing = Framing(relative_to="box", width=1.5, height=1.5, backdrop_bgr=[255, 0, 0])
    spec = Input(width_px=96, height_px=96, framing=framing)
    outline = cv2.ellipse2Poly((100, 100), (40, 24), 0, 0, 360, 5)
    blob = Blob.around(outline.astype(np.float32), 2)

    def shown(colour):
        picture = cv2.fillPoly(np.full((200, 200, 3), colour, np.uint8), [outline], (150, 180, 220))
        return fit_items(picture, [blob], spec)[0].astype(int)

    assert (np.abs(shown(belt_bgr) - shown((255, 0, 0))).max(2) > 30).mean() < 0.01
