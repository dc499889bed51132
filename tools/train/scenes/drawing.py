"""Drawn belts, tables and cloths, and the noise that they and other drawn things are made of."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge.images import Image
from edge.progress import track
from edge.vision.boxes import Floats

Size = tuple[int, int]  # width, height
T = TypeVar("T")


def pick(rng: Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def draw_many(draw: Callable[[Generator], T], count: int, seed: int) -> list[T]:
    """The same for a seed, however many threads draw them."""
    with ThreadPoolExecutor(cv2.getNumThreads()) as pool:
        drawn = pool.map(lambda index: draw(np.random.default_rng([seed, index])), range(count))
        return list(track(drawn, "Drawing scenes", count))


@cache
def grid(size: Size) -> Floats:
    """Each pixel's x and y from the middle, in widths of the picture."""
    return ((np.indices(size[::-1])[::-1] - np.reshape(size, (2, 1, 1)) / 2) / size[0]).astype(np.float32)


def noise(rng: Generator, across: int | np.integer, down: int | np.integer | None = None, *, size: Size) -> Floats:
    """Smooth, with a spread of about 1, and so many features across and down."""
    return cv2.resize(rng.standard_normal((down or across, across), np.float32), size, interpolation=cv2.INTER_CUBIC)


def slope(rng: Generator, size: Size) -> Floats:
    """Rises by 1 across the picture, in a random direction, through 0 in the middle."""
    angle, (x, y) = rng.uniform(0, 2 * np.pi), grid(size)
    return float(np.cos(angle)) * x + float(np.sin(angle)) * y


def from_hsv(hue_deg: float, saturation: float, value: float) -> Floats:
    return cv2.cvtColor(np.array([[[hue_deg % 360, saturation, value]]], np.float32), cv2.COLOR_HSV2BGR)[0, 0]


def blend(under: NDArray, over: NDArray, cover: NDArray) -> NDArray:
    cover = cover.astype(np.float32)
    return cv2.blendLinear(np.broadcast_to(over, under.shape).astype(under.dtype), under, cover, 1 - cover)


def lit(picture: NDArray, gain: NDArray) -> Floats:
    return picture * cv2.merge([gain.astype(np.float32)] * 3)


def as_bytes(picture: NDArray) -> Image:
    return cv2.convertScaleAbs(np.maximum(picture, 0))


def draw_backdrop(rng: Generator, size: Size, photos: Sequence[Image] = ()) -> Image:
    """Now and then it is a corner of one of `photos`, since a photo's subject is seldom there."""
    if len(photos) and rng.random() < 0.25:
        photo = np.rot90(pick(rng, photos), int(rng.integers(4)))
        side, more = max(1, len(photo) // 5), int(rng.integers(size[0] // 2))
        return cv2.resize(cv2.copyMakeBorder(photo[:side, :side], 0, more, 0, more, cv2.BORDER_REFLECT), size)
    backdrop = cv2.merge([np.full(size[::-1], level, np.float32) for level in _colour(rng)])
    match rng.integers(8):
        case 0 | 1:  # planks, or a belt's grooves and slats
            turn = rng.integers(2)
            grain = noise(rng, *np.roll([rng.integers(20, 150), rng.integers(2, 9)], turn), size=size)
            gaps = np.sin(grid(size)[turn] * rng.uniform(8, 80) + rng.uniform(0, 7)) > rng.uniform(0.8, 1.05)
            backdrop = lit(backdrop, 1 + grain * rng.uniform(0.02, 0.16) - 0.6 * gaps)
        case 2:  # stripes or checks
            for _ in range(rng.integers(1, 3)):
                stripes = np.sin(slope(rng, size) * rng.uniform(15, 250)) > 0
                backdrop = blend(backdrop, _colour(rng), stripes * rng.random())
        case 3 | 4:  # stone, or a worn or soiled surface
            mottles = [noise(rng, rng.integers(3, most), size=size) for most in (9, 50, 200)]
            specks = rng.uniform(-0.6, 0.6) * (rng.random() < 0.3) * (mottles[1] > 1.4)
            backdrop = lit(backdrop, 1 + specks + sum(each * rng.uniform(0, 0.15) for each in mottles))
        case 5:  # the table's edge, or a tray's
            backdrop = blend(backdrop, _colour(rng), slope(rng, size) > rng.uniform(0.1, 0.5))
    picture = as_bytes(backdrop)
    for _ in range(rng.integers(6) if rng.random() < 0.25 else 0):  # seams, scratches and side rails
        start, end = rng.integers(-size[0], 2 * size[0], (2, 2)).tolist()
        cv2.line(picture, start, end, _colour(rng).tolist(), pick(rng, [1, 1, 2, 5, 30]), cv2.LINE_AA)
    return picture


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
