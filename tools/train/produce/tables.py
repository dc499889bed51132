"""Drawn tables, belts and cloths, and the noise that they and other drawn things are made of."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge.images import Image

from .networks import INPUT

Floats = NDArray[np.float32]
T = TypeVar("T")

SIDE_PX = INPUT.width_px
SIZE = (SIDE_PX, SIDE_PX)
Y, X = np.indices(SIZE, np.float32) / SIDE_PX - 0.5


def pick(rng: Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def noise(rng: Generator, across: int | np.integer, down: int | np.integer | None = None) -> Floats:
    """Smooth, with a spread of about 1, and so many features across and down."""
    return cv2.resize(rng.standard_normal((down or across, across), np.float32), SIZE, interpolation=cv2.INTER_CUBIC)


def slope(rng: Generator) -> Floats:
    """Rises by 1 across the picture, in a random direction, through 0 in the middle."""
    angle = rng.uniform(0, 2 * np.pi)
    return float(np.cos(angle)) * X + float(np.sin(angle)) * Y


def from_hsv(hue_deg: float, saturation: float, value: float) -> Floats:
    return cv2.cvtColor(np.array([[[hue_deg % 360, saturation, value]]], np.float32), cv2.COLOR_HSV2BGR)[0, 0]


def blend(under: Floats, over: Floats, cover: NDArray) -> Floats:
    cover = cover.astype(np.float32)
    return cv2.blendLinear(np.broadcast_to(over, under.shape).astype(np.float32), under, cover, 1 - cover)


def lit(picture: Floats, gain: Floats) -> Floats:
    return picture * cv2.merge([gain.astype(np.float32)] * 3)


def draw_table(rng: Generator, photos: Sequence[Image] = ()) -> Floats:
    """Now and then it is a corner of one of `photos`, since a photo's subject is seldom there."""
    if len(photos) and rng.random() < 0.25:
        corner = np.rot90(pick(rng, photos), int(rng.integers(4)))[: SIDE_PX // 5, : SIDE_PX // 5]
        more = int(rng.integers(SIDE_PX // 2))
        return cv2.resize(cv2.copyMakeBorder(corner, 0, more, 0, more, cv2.BORDER_REFLECT), SIZE).astype(np.float32)
    table = cv2.merge([np.full(SIZE, level, np.float32) for level in _colour(rng)])
    match rng.integers(8):
        case 0 | 1:  # planks, or a belt's grooves
            grain = noise(rng, rng.integers(20, 150), rng.integers(2, 9)) * rng.uniform(0.02, 0.16)
            gaps = np.sin(X * rng.uniform(8, 40) + rng.uniform(0, 7)) > rng.uniform(0.93, 1.05)
            table = lit(table, np.rot90(1 + grain - 0.6 * gaps, int(rng.integers(2))))
        case 2:  # stripes or checks
            for _ in range(rng.integers(1, 3)):
                table = blend(table, _colour(rng), (np.sin(slope(rng) * rng.uniform(15, 150)) > 0) * rng.random())
        case 3:  # stone, or a worn surface
            mottles = [noise(rng, rng.integers(3, most)) * rng.uniform(0, 0.15) for most in (9, 50, 200)]
            table = lit(table, 1 + np.sum(mottles, 0))
        case 4:  # the table's edge, or a tray's
            table = blend(table, _colour(rng), slope(rng) > rng.uniform(0.1, 0.5))
    if rng.random() < 0.7:
        table = lit(table, 1 + rng.uniform(0, 0.4) * slope(rng) - rng.uniform(0, 0.6) * (X**2 + Y**2))
    return table


def _colour(rng: Generator) -> Floats:
    match rng.integers(8):
        case 0:
            return from_hsv(0, 0, rng.choice([0, 0, 255]))
        case 1 | 2 | 3:
            return from_hsv(rng.uniform(0, 360), rng.uniform(0, 0.12), rng.uniform(10, 255))
        case 4:  # wood or card
            return from_hsv(rng.uniform(18, 42), rng.uniform(0.25, 0.7), rng.uniform(60, 235))
        case 5:  # a food belt's blue
            return from_hsv(rng.uniform(200, 240), rng.uniform(0.5, 1), rng.uniform(90, 255))
    return from_hsv(rng.uniform(0, 360), rng.random(), rng.uniform(40, 255))
