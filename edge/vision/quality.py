"""Whether a photo is good enough to grade from."""

import cv2
import numpy as np

from ..images import Image
from .fit import resized

SIDE_PX = 128  # judged this small, so that only blur which a model would see counts, whatever the camera
DARKEST = 48  # of 255, in the brightest channel of the brightest parts
PALEST = 185  # of 255, in the dimmest channel of the darkest parts
MIN_SHARPNESS = 1.3
MIN_PATTERN = 1.0  # in grey levels: noise and uneven light give about half of it, and the leanest meat nearly twice
GRAIN = 0.25  # in grey levels: about what noise leaves of a step once it is blurred


def glance(photo: Image, side_px: int = SIDE_PX) -> Image:
    return resized(photo, min(side_px, photo.shape[1]), min(side_px, photo.shape[0]))


def is_dark(photo: Image) -> bool:
    """The highlights decide, so a small item on a black table is not dark."""
    return bool(np.percentile(glance(photo).max(2), 99) < DARKEST)


def is_washed_out(photo: Image) -> bool:
    """Most of it is white, and even what shows has lost its colour. An item on a white ground has not."""
    dimmest = glance(photo).min(2)
    darkest, usual = np.percentile(dimmest, (0.2, 50))
    return bool(darkest > PALEST and usual >= 250 and not is_blank(cv2.merge([dimmest] * 3)))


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
