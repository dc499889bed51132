"""Whether a photo is good enough to grade from."""

import cv2
import numpy as np

from ..images import Image
from .fit import resized

SIDE_PX = 128  # judged this small, so that only blur which a model would see counts, whatever the camera
DARKEST = 48  # of 255, in the brightest channel of the brightest parts
MIN_SHARPNESS = 1.3
MIN_PATTERN = 1.0  # in grey levels: noise and uneven light give about half of it, and the leanest meat nearly twice
GRAIN = 0.25  # in grey levels: about what noise leaves of a step once it is blurred


def _small(photo: Image) -> Image:
    return resized(photo, min(SIDE_PX, photo.shape[1]), min(SIDE_PX, photo.shape[0]))


def is_dark(photo: Image) -> bool:
    """The highlights decide, so a small item on a black table is not dark."""
    return bool(np.percentile(_small(photo).max(2), 99) < DARKEST)


def is_blank(photo: Image) -> bool:
    """A plain table of the product's colour would pass for a close-up of it."""
    grey = _small(photo)[..., 1].astype(np.float32)
    return bool((cv2.GaussianBlur(grey, (0, 0), 1.5) - cv2.GaussianBlur(grey, (0, 0), 5)).std() < MIN_PATTERN)


def sharpness(photo: Image) -> float:
    """By what factor a little more blur flattens the steepest edges: near 1 if they are blurred already.

    The worst of four directions counts, since a shaking hand blurs only one.
    """
    grey = cv2.GaussianBlur(_small(photo)[..., 1].astype(np.float32), (0, 0), 0.5)  # or noise would pass for detail
    if min(grey.shape) < 3:
        return 1
    return float(np.min(_steepness(grey) / (_steepness(cv2.GaussianBlur(grey, (0, 0), 1.5)) + GRAIN)))


def _steepness(grey: Image) -> np.ndarray:
    corner = grey[:-1, :-1]
    steps = [grey[1:, :-1] - corner, grey[:-1, 1:] - corner, grey[1:, 1:] - corner, grey[1:, :-1] - grey[:-1, 1:]]
    return np.square(np.square(steps)).mean((1, 2)) ** 0.25


def is_blurred(photo: Image) -> bool:
    return sharpness(photo) < MIN_SHARPNESS
