"""A picture that things are pasted on, and that keeps track of what stays in view."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge.images import Image
from edge.vision.boxes import Floats

from .drawing import blend
from .things import NOT_PRODUCT, Thing, fill

MIN_IN_VIEW = 0.2  # of an item that the picture's edge cuts; with less, its kind can't be told
BARELY_COVERED = 0.03


class Lighting(NamedTuple):
    """How the things of one scene meet what is under them."""

    shadow: float = 0  # the share of the light that it takes
    shift_px: tuple[int, int] = (0, 0)
    blur_px: int = 1
    edge_px: float = 0.35

    @classmethod
    def drawn(cls, rng: Generator, length_px: float) -> "Lighting":
        shadow, (x, y) = rng.uniform(0.1, 0.7) * (rng.random() < 0.5), rng.normal(0, 0.04 * length_px, 2).tolist()
        return cls(shadow, (round(x), round(y)), 1 + int(rng.uniform(0.02, 0.2) * length_px), rng.uniform(0.3, 0.65))

    @property
    def reach_px(self) -> int:
        return 2 + bool(self.shadow) * (max(map(abs, self.shift_px)) + self.blur_px // 2)

    def lay(self, under: NDArray, over: NDArray, cover: Floats) -> NDArray:
        if self.shadow:
            shifted = cv2.warpAffine(cover, np.c_[np.eye(2), self.shift_px], cover.shape[::-1])
            under = blend(under, np.zeros_like(under), self.shadow * cv2.blur(shifted, (self.blur_px,) * 2))
        return blend(under, over, cv2.GaussianBlur(cover, (3, 3), self.edge_px))


@dataclass
class _Placed:
    kind: int
    outline: Floats
    area_px: float
    covered_px: float = 0


def placement(
    pivot: NDArray[np.floating], target: NDArray[np.floating], scale: float, angle_deg: float, mirror: bool
) -> Floats:
    """The affine map that takes `pivot` to `target`."""
    linear = cv2.getRotationMatrix2D((0, 0), angle_deg, scale)[:, :2] * (-1 if mirror else 1, 1)
    return np.column_stack([linear, target - linear @ pivot]).astype(np.float32)


def mapped(points: Floats, matrix: Floats) -> Floats:
    return points @ matrix[:, :2].T + matrix[:, 2]


def warp(source: Image, matrix: Floats, onto: Image, border: int) -> Image:
    # Labels count from a pixel's corner, and OpenCV from its centre.
    centred = np.column_stack([matrix[:, :2], mapped(np.full(2, 0.5, np.float32), matrix) - 0.5])
    return cv2.warpAffine(source, centred, onto.shape[1::-1], onto, borderMode=border)


class Canvas:
    def __init__(self, pixels: Image, lighting: Lighting) -> None:
        self.pixels, self.lighting = pixels, lighting
        self.size_px = np.array(pixels.shape[1::-1], np.float32)
        self.placed: list[_Placed] = []
        self._owners = np.zeros(pixels.shape[:2], np.uint16)  # which placed thing each pixel shows, from 1

    def mark(self, kind: int, outline: Floats) -> None:
        """Note a thing that the pixels already show."""
        self.placed.append(_Placed(kind, outline, max(1, cv2.contourArea(outline))))
        fill(self._owners, outline, len(self.placed))

    def paste(self, thing: Thing, matrix: Floats, max_cover: float = 1) -> bool:
        """Paste, unless that would hide more than `max_cover` of something."""
        outline, reach_px = mapped(thing.outline, matrix).astype(np.float32), self.lighting.reach_px
        x1, y1 = corner = np.maximum(outline.min(0) - reach_px, 0).astype(int)
        x2, y2 = np.minimum(outline.max(0) + reach_px + 1, self.size_px).astype(int)
        if x2 <= x1 or y2 <= y1:
            return False
        window = self.pixels[y1:y2, x1:x2]
        mask = fill(np.zeros(window.shape[:2], np.uint8), outline - corner, 1)
        hidden = self.shown_in(mask, x1, y1)
        if any(under.covered_px + count > max_cover * under.area_px for under, count in hidden):
            return False
        for under, count in hidden:
            under.covered_px += count
        over = warp(thing.pixels, matrix - np.c_[np.zeros((2, 2)), corner], window.copy(), cv2.BORDER_REPLICATE)
        window[:] = self.lighting.lay(window, over, mask.astype(np.float32))
        self.mark(thing.kind, outline)
        return True

    def shown_in(self, mask: Image, x: int, y: int) -> list[tuple[_Placed, int]]:
        """The things under a mask whose corner is at x, y, each with its number of pixels there."""
        owners = self._owners[y : y + len(mask), x : x + mask.shape[1]]
        counts = np.bincount(owners[mask.view(bool) & (owners > 0)])
        return [(self.placed[number - 1], counts[number]) for number in np.flatnonzero(counts)]

    def truth(self) -> list[tuple[int, Floats]]:
        """The class of each item in view, and the box of what shows of it."""
        frame = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32) * self.size_px
        found = []
        for number, item in enumerate(self.placed, 1):
            if item.kind == NOT_PRODUCT:
                continue
            points = item.outline
            if (points < 0).any() or (points > self.size_px).any():
                area_px, inside = cv2.intersectConvexConvex(cv2.convexHull(points), frame)
                if area_px - item.covered_px < MIN_IN_VIEW * item.area_px:
                    continue
                points = inside.reshape(-1, 2)
            low, high = points.min(0), points.max(0)
            if item.covered_px > BARELY_COVERED * item.area_px:
                x, y, width, height = cv2.boundingRect((self._owners == number).view(np.uint8))
                low, high = np.maximum(low, (x, y)), np.minimum(high, (x + width, y + height))
            if (high - low).min() >= 2:
                found.append((item.kind, np.concatenate([low, high])))
        return found
