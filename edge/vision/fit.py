"""Fitting pictures and items to a pack's input. Training, calibration, evaluation and the line all use this."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
import PIL.Image

from ..images import Image
from .blob import Blob
from .framing import framed
from .inputs import Input, Resample
from .segment import find_in_photo
from .warp import clear_outlines, draw_item, resized

BLANK_BGR = (255, 0, 0)  # what replaces the belt in a cutout: no food is pure blue
PAD_BGR = (114, 114, 114)
CUTOUT_FILL = 0.94  # of the input that the item spans
# Outlines come from a coarse mask and shave off tips, which is where a sprout shows; so a cutout takes this much more.
CUTOUT_RIM = np.ones((5, 7), np.uint8)
AT_ONCE = 48  # cutouts
BOX_MARGIN = 0.08  # of an item's box, added on each side, as in a photo of it
MAX_OVERHANG = 100  # times the input's area

Pair = tuple[int, int]


def placement(picture: Image, spec: Input) -> tuple[Pair, Pair]:
    """The size that a picture is resized to, and where in the input its top left corner then lies.

    The roundings are torchvision's for a crop and Ultralytics' for a letterbox: one pixel's shift changes answers.
    """
    height, width = picture.shape[:2]
    new_width, new_height = spec.resize_px or (spec.width_px, spec.height_px)
    if spec.fit == "crop" and new_width == new_height:
        new_width, new_height = (new_width * side // min(width, height) for side in (width, height))
    elif spec.fit in ("crop", "letterbox"):
        scale = (max if spec.fit == "crop" else min)(new_width / width, new_height / height)
        new_width, new_height = max(1, round(width * scale)), max(1, round(height * scale))
    if spec.fit == "letterbox" and not spec.centred:
        return (new_width, new_height), (0, 0)
    left, top = (
        int(spare / 2) if spare >= 0 or spec.round_down else round(spare / 2)
        for spare in (spec.width_px - new_width, spec.height_px - new_height)
    )
    return (new_width, new_height), (left, top)


def fit_picture(picture: Image, spec: Input) -> tuple[Image, tuple[float, float]]:
    """The picture as an input, and its x and y scales."""
    (width, height), (left, top) = placement(picture, spec)
    scales = width / picture.shape[1], height / picture.shape[0]
    if width * height > MAX_OVERHANG * spec.width_px * spec.height_px:  # a sliver, enlarged whole, would fill memory
        x, y = (int(max(0, -start) / scale) for start, scale in zip((left, top), scales, strict=True))
        middle = picture[y : picture.shape[0] - y, x : picture.shape[1] - x]
        return _resampled(middle, spec.width_px, spec.height_px, spec.resample), scales
    fitted = _resampled(picture, width, height, spec.resample)
    fitted = fitted[max(0, -top) : spec.height_px - top, max(0, -left) : spec.width_px - left]
    pads = [max(0, pad) for pad in (top, spec.height_px - top - height, left, spec.width_px - left - width)]
    if any(pads):
        above, below, before, after = pads
        colour = spec.pad_bgr or PAD_BGR
        fitted = cv2.copyMakeBorder(fitted, above, below, before, after, cv2.BORDER_CONSTANT, value=colour)
    return np.ascontiguousarray(fitted), scales


def fit_items(picture: Image, blobs: Sequence[Blob], spec: Input, usual_px: float | None = None) -> Image:
    """A batch with one input for each item. `usual_px` is as `framed` takes it."""
    batch = np.empty((len(blobs), spec.height_px, spec.width_px, 3), np.uint8)
    if spec.fit == "cutout":
        for start in range(0, len(blobs), AT_ONCE):
            _cut_out(picture, blobs[start : start + AT_ONCE], batch[start : start + AT_ONCE])
    else:
        for blob, out in zip(blobs, batch, strict=True):
            photo = framed(picture, blob, spec, spec.framing, usual_px) if spec.framing else _boxed(picture, blob, spec)
            out[:] = fit_picture(photo, spec)[0]
    return batch


def fit_photo(photo: Image, spec: Input) -> Image | None:
    """The input for a photo of one item, or for a detector; None if a cutout finds no item."""
    if spec.fit != "cutout":
        return fit_picture(photo, spec)[0]
    blobs = find_in_photo(photo)
    return fit_items(photo, blobs[:1], spec)[0] if blobs else None


@cache
def _blank(width_px: int, height_px: int) -> Image:
    """For `AT_ONCE` items, one above another."""
    return np.full((AT_ONCE * height_px, width_px, 3), BLANK_BGR, np.uint8)


def _resampled(image: Image, width_px: int, height_px: int, resample: Resample | None) -> Image:
    if resample is None:
        return resized(image, width_px, height_px)
    if resample == "opencv":
        return cv2.resize(image, (width_px, height_px))
    return np.array(PIL.Image.fromarray(image).resize((width_px, height_px), PIL.Image.Resampling[resample.upper()]))


def _boxed(picture: Image, blob: Blob, spec: Input) -> Image:
    x1, y1, x2, y2 = blob.box
    dx, dy = BOX_MARGIN * (x2 - x1), BOX_MARGIN * (y2 - y1)
    if spec.fit != "crop" and not spec.resize_px:
        return picture[max(0, int(y1 - dy)) : math.ceil(y2 + dy), max(0, int(x1 - dx)) : math.ceil(x2 + dx)]
    # Only the middle will be kept, so take as much more as leaves the item whole.
    scales = np.array([(x2 - x1 + 2 * dx) / spec.width_px, (y2 - y1 + 2 * dy) / spec.height_px])
    size = (scales.max() if spec.fit == "crop" else scales) * np.array(
        spec.resize_px or (spec.width_px, spec.height_px)
    )
    return cv2.getRectSubPix(picture, np.ceil(size).astype(int).tolist(), ((x1 + x2) / 2, (y1 + y2) / 2))


def _cut_out(picture: Image, blobs: Sequence[Blob], batch: Image) -> None:
    """Keep only what is in or just around each outline."""
    count, height, width, _ = batch.shape
    scales = [CUTOUT_FILL * min(width / blob.length_px, height / blob.width_px) for blob in blobs]
    turns = np.array([_lengthwise(blob, scale, width, height) for blob, scale in zip(blobs, scales, strict=True)])
    for blob, turn, scale, out in zip(blobs, turns, scales, batch, strict=True):
        draw_item(picture, blob, turn, scale, out)
    # The masks are stacked, with rows to spare between them, so that each step takes one call for them all.
    pitch = height + len(CUTOUT_RIM) // 2
    turns[:, 1, 2] += np.arange(count) * pitch
    clear_outlines(belts := np.ones((count * pitch, width), np.uint8), blobs, turns)
    belts = cv2.erode(belts, CUTOUT_RIM).reshape(count, pitch, width)[:, :height].reshape(-1, width)
    cv2.copyTo(_blank(width, height)[: len(belts)], belts, batch.reshape(-1, width, 3))


def _lengthwise(blob: Blob, scale: float, width_px: int, height_px: int) -> list[list[float]]:
    """The turn that lays an item along the middle of an input."""
    cos, sin = scale * math.cos(math.radians(blob.angle_deg)), scale * math.sin(math.radians(blob.angle_deg))
    x, y = blob.middle
    return [[cos, sin, width_px / 2 - cos * x - sin * y], [-sin, cos, height_px / 2 + sin * x - cos * y]]
