"""Whether a photo is good enough to grade from."""

import cv2
import numpy as np

from ..images import Image
from .fit import resized

SIDE_PX = 128  # judged this small, so that only blur which a model would see counts, whatever the camera
SAMPLED = 4  # pixels each way of a large photo that make one of those, since reading them all takes milliseconds
DARKEST = 48  # of 255, in the brightest channel of the brightest parts
PALEST = 185  # of 255, in the dimmest channel of the darkest parts
MIN_SHARPNESS = 1.3
MIN_PATTERN = 1.0  # in grey levels: noise and uneven light give about half of it, and the leanest meat nearly twice
GRAIN = 0.25  # in grey levels: about what noise leaves of a step once it is blurred


def glance(photo: Image, side_px: int = SIDE_PX) -> Image:
    height, width = photo.shape[:2]
    if min(height, width) > 2 * SAMPLED * side_px:
        photo = cv2.resize(photo, (SAMPLED * side_px,) * 2, interpolation=cv2.INTER_NEAREST)
    return resized(photo, min(side_px, width), min(side_px, height))


def _share_between(photo: Image, least: int, most: int) -> float:
    """Of the pixels, in all their channels."""
    inside = cv2.inRange(photo, (least,) * 3, (most,) * 3)
    return cv2.countNonZero(inside) / inside.size


def is_dark(photo: Image) -> bool:
    """The highlights decide, so a small item on a black table is not dark."""
    return _share_between(glance(photo), 0, DARKEST - 1) > 0.99


def is_washed_out(photo: Image) -> bool:
    """Most of it is white, and even what shows has lost its colour. An item on a white ground has not."""
    small = glance(photo)
    is_pale = _share_between(small, 250, 255) > 0.5 and _share_between(small, PALEST + 1, 255) > 0.998
    return is_pale and not is_blank(cv2.merge([small.min(2)] * 3))


def is_blank(photo: Image) -> bool:
    """A plain table of the product's colour would pass for a close-up of it."""
    grey = glance(photo)[..., 1].astype(np.float32)
    return bool((cv2.GaussianBlur(grey, (0, 0), 1.5) - cv2.GaussianBlur(grey, (0, 0), 5)).std() < MIN_PATTERN)


def sharpness(photo: Image) -> float:
    """By what factor a little more blur flattens the steepest edges: near 1 if they are blurred already.

    The worst of four directions counts, since a shaking hand blurs only one.
    """
    grey = cv2.GaussianBlur(glance(photo)[..., 1].astype(np.float32), (0, 0), 0.5)  # or noise would pass for detail
    if min(grey.shape) < 3:
        return 1
    return float(np.min(_steepness(grey) / (_steepness(cv2.GaussianBlur(grey, (0, 0), 1.5)) + GRAIN)))


def _steepness(grey: Image) -> np.ndarray:
    corner = grey[:-1, :-1]
    steps = [grey[1:, :-1] - corner, grey[:-1, 1:] - corner, grey[1:, 1:] - corner, grey[1:, :-1] - grey[:-1, 1:]]
    return np.square(np.square(steps)).mean((1, 2)) ** 0.25


def is_blurred(photo: Image, min_sharpness: float | None = None) -> bool:
    return sharpness(photo) < (min_sharpness or MIN_SHARPNESS)
