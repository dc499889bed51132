"""Finishing what the network says of a fruit's skin, from the pixels themselves."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from ..images import Image
from .masks import disc

COLOUR_BINS = 16  # for each of blue, green and red
SPOT = 0.15  # of the fruit's diameter: the widest dark mark that is looked for; the network finds larger ones
RIM = 0.04  # of the diameter, where the skin curves out of the light
DARK_PART = 0.05  # of a patch, at least
DARK = 0.8  # of the light of the skin around a mark: the most that leaves nine in ten best-grade mangoes clean


def diameter_px(fruit: Image) -> float:
    return math.sqrt(4 / math.pi * cv2.countNonZero(fruit))


def patches(picture: Image, fruit: Image, likely: NDArray[np.float32]) -> Image:
    """The mask of the defects that the network finds `likely`, with their edges moved to where the colour changes."""
    inside = fruit > 0
    chance = likely[inside].clip(0.02, 0.98)
    found = np.zeros_like(fruit)
    if not (chance > 0.5).any():
        return found
    colours = np.ravel_multi_index(picture[inside].T // (256 // COLOUR_BINS), (COLOUR_BINS,) * 3)
    bad, good = (np.bincount(colours, side, COLOUR_BINS**3)[colours] + 1 for side in (chance > 0.5, chance <= 0.5))
    found[inside] = chance / (1 - chance) * bad > good
    return _without_glare(_light(picture), fruit, found)


def _light(picture: Image) -> Image:
    """Much the same for green, yellow and red skin."""
    return cv2.blur(cv2.max(picture[..., 1], picture[..., 2]), (3, 3))


def _without_glare(light: Image, fruit: Image, found: Image) -> Image:
    """Glare is pale as mould is, but has no part that is darker than the sound skin."""
    dark = light < cv2.mean(light, fruit - found)[0] if (fruit > found).any() else found > 0
    count, parts = cv2.connectedComponents(found)
    real = np.bincount(parts[dark], minlength=count) > DARK_PART * np.bincount(parts.ravel())
    return found * real[parts]


def dark_spots(picture: Image, fruit: Image) -> Image:
    """The mask of small marks that are darker than the skin on every side of them, which a shadow is not."""
    size_px = diameter_px(fruit)
    light = _light(picture) * fruit
    reach_px = 2 * int(SPOT * size_px / 2) + 1
    closed = cv2.morphologyEx(light, cv2.MORPH_CLOSE, np.ones((reach_px, reach_px), np.uint8))
    around = cv2.min(closed, cv2.medianBlur(light, 2 * reach_px + 1))  # or skin between two glints would be a mark
    return (light < DARK * around) * cv2.erode(fruit, disc(2 * RIM * size_px))
