"""Showing an item from a belt as an imported model's photos showed theirs."""

import math
from collections import deque
from collections.abc import Sequence
from statistics import median

import cv2
import numpy as np

from ..images import Image
from .blob import Blob
from .inputs import Framing, Input
from .warp import clear_outlines, draw_item

FRAME_RIM = 2  # times what the true edge lies beyond an outline: a coarse mask shaves off tips
MIN_CONTRAST = 60  # between item and belt, summed over the channels: noise is not to pass for an item
FRAME_DETAIL = 3  # an item's photo is drawn at no more than this many times the input's size
REMEMBERED = 1000  # items
LOTS_DIFFER = 1.12  # in their median item's size


class UsualSize:
    """What `Framing.usual_px` comes to in one camera's pixels, judged from the items that it has seen."""

    def __init__(self) -> None:
        self._areas_px: deque[float] = deque(maxlen=REMEMBERED)

    def after(self, blobs: Sequence[Blob], in_photos_px: float) -> float:
        """Lots differ, so a small difference is taken for the lot's, and only a large one for the camera's."""
        self._areas_px.extend(blob.area_px for blob in blobs)
        gap = math.log(median(self._areas_px) ** 0.5 / in_photos_px)
        return in_photos_px * math.exp(gap * min(1, max(0, abs(gap) / math.log(LOTS_DIFFER) - 1)))


def framed(picture: Image, blob: Blob, spec: Input, framing: Framing, usual_px: float | None = None) -> Image:
    """A photo of the item alone, like those that the model learnt from. `usual_px` is from `UsualSize`."""
    by_deg = 0 if framing.angle_deg is None else blob.angle_deg - framing.angle_deg
    turn = cv2.getRotationMatrix2D((0, 0), by_deg, 1)
    outline = blob.outline @ turn[:, :2].T
    rim_px = float(blob.outline[:, 0].min()) - blob.box[0]
    corner, box = outline.min(0) - rim_px, np.ptp(outline, axis=0) + 2 * rim_px
    unit = box if framing.relative_to == "box" else usual_px or blob.area_px**0.5
    size = np.array([framing.width, framing.height]) * unit
    scale = min(1, FRAME_DETAIL * max(spec.width_px, spec.height_px) / max(1, size.max()))
    turn[:, 2] = size * framing.at - corner - box * framing.anchor
    width, height = (max(1, round(side)) for side in scale * size)
    photo, belt = np.empty((height, width, 3), np.uint8), np.ones((height, width), np.uint8)
    draw_item(picture, blob, scale * turn, scale, photo)
    clear_outlines(belt, [blob], scale * turn[None])
    return _on_backdrop(photo, 1 - belt, max(1, round(FRAME_RIM * scale * rim_px)), framing.backdrop_bgr)


def _on_backdrop(photo: Image, item: Image, rim_px: int, backdrop_bgr: list[int]) -> Image:
    """Swap the belt for a plain backdrop. A model takes a fringe of another belt's colour for a blemish.

    The true edge is within `rim_px` of the mask's, so each pixel there changes by as much of it as looks like belt.
    """
    out = cv2.rectangle(np.empty_like(photo), (0, 0), photo.shape[1::-1], backdrop_bgr, cv2.FILLED)
    x, y, width, height = cv2.boundingRect(item)
    window = np.s_[max(0, y - 2 * rim_px) : y + height + 2 * rim_px, max(0, x - 2 * rim_px) : x + width + 2 * rim_px]
    photo, item = photo[window], item[window]
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * rim_px + 1,) * 2)
    near = cv2.dilate(item, disc)
    if len(around := photo[::4, ::4][near[::4, ::4] == 0]):
        belt = np.median(around, axis=0)
        contrast = max(MIN_CONTRAST, np.abs(cv2.mean(photo, item)[:3] - belt).sum())
        gaps = cv2.transform(cv2.absdiff(photo, (*belt, 0)), np.full((1, 3), 255 / contrast))
        share = cv2.bitwise_not(cv2.max(gaps, 255 * cv2.erode(item, disc)))
        shift = cv2.transform(share.astype(np.float32), (backdrop_bgr - belt)[:, None] / 255)
        photo = cv2.add(photo, shift, dtype=cv2.CV_8U)
    np.copyto(out[window], photo, where=near[..., None].view(bool))
    return out
