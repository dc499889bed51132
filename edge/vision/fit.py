"""Fitting pictures and items to a pack's input. Training, calibration, evaluation and the line all use this."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from ..images import Image
from ..inference.pack import Input
from .blob import Blob
from .segment import find_in_photo

BLANK_BGR = (255, 0, 0)  # what replaces the belt in a cutout: no food is pure blue
PAD_BGR = (114, 114, 114)
CUTOUT_FILL = 0.94  # of the input that the item spans
# Outlines come from a coarse mask and shave off tips, which is where a sprout shows; so a cutout takes this much more.
CUTOUT_RIM = np.ones((5, 7), np.uint8)
BOX_MARGIN = 0.08  # of an item's box, added on each side, as in a photo of it


def resized(image: Image, width_px: int, height_px: int) -> Image:
    """Resize without aliasing; halving first is several times faster than averaging over uneven areas."""
    while image.shape[1] >= 2 * width_px and image.shape[0] >= 2 * height_px:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width_px, height_px))


def fit_picture(picture: Image, spec: Input) -> tuple[Image, tuple[float, float]]:
    """The whole picture as an input, and its x and y scales. A letterbox is padded right and below."""
    height, width = picture.shape[:2]
    new_width, new_height = spec.width_px, spec.height_px
    if spec.fit == "letterbox":
        scale = min(new_width / width, new_height / height)
        new_width, new_height = max(1, round(width * scale)), max(1, round(height * scale))
    fitted = resized(picture, new_width, new_height)
    below, right = spec.height_px - new_height, spec.width_px - new_width
    if below or right:
        fitted = cv2.copyMakeBorder(fitted, 0, below, 0, right, cv2.BORDER_CONSTANT, value=PAD_BGR)
    return fitted, (new_width / width, new_height / height)


def fit_items(picture: Image, blobs: Sequence[Blob], spec: Input) -> Image:
    """A batch with one input for each item."""
    batch = np.empty((len(blobs), spec.height_px, spec.width_px, 3), np.uint8)
    if spec.fit == "cutout" and blobs:
        _cut_out(picture, blobs, batch)
    else:
        for blob, out in zip(blobs, batch, strict=True):
            out[:] = fit_picture(_boxed(picture, blob), spec)[0]
    return batch


def fit_photo(photo: Image, spec: Input) -> Image | None:
    """The input for a photo of one item, or for a detector; None if a cutout finds no item."""
    if spec.fit != "cutout":
        return fit_picture(photo, spec)[0]
    blobs = find_in_photo(photo)
    return fit_items(photo, blobs[:1], spec)[0] if blobs else None


@cache
def _blank(width_px: int, height_px: int) -> Image:
    return np.full((height_px, width_px, 3), BLANK_BGR, np.uint8)


def _boxed(picture: Image, blob: Blob) -> Image:
    x1, y1, x2, y2 = blob.box
    dx, dy = BOX_MARGIN * (x2 - x1), BOX_MARGIN * (y2 - y1)
    return picture[max(0, int(y1 - dy)) : math.ceil(y2 + dy), max(0, int(x1 - dx)) : math.ceil(x2 + dx)]


def _cut_out(picture: Image, blobs: Sequence[Blob], batch: Image) -> None:
    """Keep only what is in or just around each outline."""
    count, height, width, _ = batch.shape
    # The masks are stacked, with rows to spare between them, so that one call gives them all their rim.
    belts = np.ones((count, height + len(CUTOUT_RIM) // 2, width), np.uint8)
    for blob, out, belt in zip(blobs, batch, belts[:, :height], strict=True):
        _lay_lengthwise(picture, blob, out, belt)
    belts = cv2.erode(belts.reshape(-1, width), CUTOUT_RIM).reshape(belts.shape)
    blank = _blank(width, height)
    for out, belt in zip(batch, belts[:, :height], strict=True):
        cv2.copyTo(blank, belt, out)


def _lay_lengthwise(picture: Image, blob: Blob, out: Image, belt: Image) -> None:
    """Draw the item into `out`, as large as fits, and clear its outline in the mask `belt`."""
    height, width, _ = out.shape
    scale = CUTOUT_FILL * min(width / blob.length_px, height / blob.width_px)
    cos, sin = scale * math.cos(math.radians(blob.angle_deg)), scale * math.sin(math.radians(blob.angle_deg))
    x, y = blob.middle
    turn = np.array([[cos, sin, width / 2 - cos * x - sin * y], [-sin, cos, height / 2 + sin * x - cos * y]])
    cv2.fillPoly(belt, [cv2.transform(blob.outline[None], turn).astype(np.int32)], 0)
    if scale < 0.4:  # sampling so sparsely would alias, so shrink the item's box first
        rim_px = max(CUTOUT_RIM.shape) / scale
        x1, y1 = max(0, int(blob.box[0] - rim_px)), max(0, int(blob.box[1] - rim_px))
        box = picture[y1 : math.ceil(blob.box[3] + rim_px), x1 : math.ceil(blob.box[2] + rim_px)]
        picture = resized(box, math.ceil(1.5 * scale * box.shape[1]), math.ceil(1.5 * scale * box.shape[0]))
        turn = turn @ [[box.shape[1] / picture.shape[1], 0, x1], [0, box.shape[0] / picture.shape[0], y1], [0, 0, 1]]
    cv2.warpAffine(picture, turn, (width, height), out, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
