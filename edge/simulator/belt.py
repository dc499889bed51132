"""A drawn belt of kernels, and a camera above it."""

from bisect import bisect
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from ..capture.frame import Frame
from ..images import Image
from .kernels import BELT_BGR, CANVAS_PX, LABELS, MM_PER_PX, Sprite, draw_kernel, paste

SHARES = (0.8, 0.12, 0.08)
SPRITES_PER_CLASS = 40
NOISE_ROWS = 997


class Kernel(NamedTuple):
    top_px: int
    left_px: int
    label: str
    sprite: Sprite

    @property
    def span_mm(self) -> tuple[float, float]:
        """Along the belt, and across it."""
        return self.sprite.mask.shape[0] * MM_PER_PX, self.sprite.mask.shape[1] * MM_PER_PX

    @property
    def along_mm(self) -> float:
        return self.top_px * MM_PER_PX + self.span_mm[0] / 2

    @property
    def across_mm(self) -> float:
        return self.left_px * MM_PER_PX + self.span_mm[1] / 2


class DrawnBelt:
    """Kernels lie at random, between `from_mm` and `to_mm`. They may touch, but never pile up."""

    def __init__(
        self,
        count: int,
        from_mm: float,
        to_mm: float,
        *,
        width_px: int = 960,
        seed: int = 0,
        colour: tuple[int, int, int] = BELT_BGR,
    ) -> None:
        rng = np.random.default_rng(seed)
        self.width_px = width_px
        sprites = {label: [draw_kernel(label, rng) for _ in range(SPRITES_PER_CLASS)] for label in LABELS}
        self.kernels: list[Kernel] = []
        for top_px in np.sort(rng.uniform(from_mm, to_mm, count) / MM_PER_PX).astype(int).tolist():
            label = LABELS[rng.choice(len(LABELS), p=SHARES)]
            sprite = sprites[label][rng.integers(SPRITES_PER_CLASS)]
            near = self._between(top_px, top_px)
            for left_px in rng.integers(4, width_px - 4 - sprite.mask.shape[1], 10).tolist():
                kernel = Kernel(top_px, left_px, label, sprite)
                if not any(_overlap(kernel, other) for other in near):
                    self.kernels.append(kernel)
                    break
        x = np.linspace(-1, 1, width_px)
        light = (1 + 0.05 * np.sin(x * width_px / 22)) * (1 - 0.2 * x**2)  # grooves and vignetting
        self._bare = (
            (light[:, None] * colour + rng.normal(0, 2, (NOISE_ROWS, width_px, 3))).clip(0, 255).astype(np.uint8)
        )
        self._rng = rng

    def picture(self, top_px: int, rows: int) -> Image:
        """The belt from a row on: row 0 is the furthest downstream."""
        picture = self._bare.take(np.arange(rows) + self._rng.integers(NOISE_ROWS), axis=0, mode="wrap")
        for kernel in self._between(top_px, top_px + rows):
            paste(picture, kernel.sprite, kernel.top_px - top_px, kernel.left_px)
        return picture

    def _between(self, first_px: int, last_px: int) -> list[Kernel]:
        start, end = (
            bisect(self.kernels, row, key=lambda each: each.top_px) for row in (first_px - CANVAS_PX, last_px)
        )
        return self.kernels[start:end]


def _overlap(a: Kernel, b: Kernel) -> bool:
    if abs(a.left_px - b.left_px) >= CANVAS_PX:
        return False
    shift = np.array([[1.0, 0, b.left_px - a.left_px], [0, 1, b.top_px - a.top_px]])
    return bool((cv2.warpAffine(b.sprite.mask, shift, a.sprite.mask.shape[::-1]) & a.sprite.mask).any())


class DrawnCamera:
    """An area camera in which kernels move up. `travel_mm` gives the belt's true position at a time."""

    def __init__(
        self, belt: DrawnBelt, travel_mm: Callable[[float], float], seconds: float, *, rows: int = 540, fps: float = 60
    ) -> None:
        self.shape, self.period_s = (rows, belt.width_px), 1 / fps
        self._belt, self._travel_mm, self._count = belt, travel_mm, round(seconds * fps)

    def frames(self, origin_s: float) -> Iterator[Frame]:
        for index in range(self._count):
            top_px = round(self._travel_mm(index * self.period_s) / MM_PER_PX)
            yield Frame(index * self.period_s, partial(self._belt.picture, top_px, self.shape[0]))

    def close(self) -> None:
        pass
