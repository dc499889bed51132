"""A picture that things are pasted on, and that keeps track of what stays in view."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edge.images import Image
from edge.vision.boxes import Floats

NOT_PRODUCT = -1
MIN_IN_VIEW = 0.2  # of an item that the picture's edge cuts; with less, its kind can't be told
BARELY_COVERED = 0.03


class Sprite(NamedTuple):
    pixels: Image
    outline: Floats
    kind: int  # a class, or NOT_PRODUCT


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


def _fill(mask: NDArray[np.integer], outline: Floats, value: int) -> NDArray[np.integer]:
    return cv2.fillPoly(mask, [((outline - 0.5) * 16).round().astype(np.int32)], value, shift=4)


class Canvas:
    def __init__(self, pixels: Image) -> None:
        self.pixels = pixels
        self.size_px = np.array(pixels.shape[1::-1], np.float32)
        self.placed: list[_Placed] = []
        self._owners = np.zeros(pixels.shape[:2], np.uint16)  # which placed thing each pixel shows, from 1

    def mark(self, kind: int, outline: Floats) -> None:
        """Note a thing that the pixels already show."""
        self.placed.append(_Placed(kind, outline, max(1, cv2.contourArea(outline))))
        _fill(self._owners, outline, len(self.placed))

    def paste(self, sprite: Sprite, matrix: Floats, max_cover: float, shadow: float, soft: bool) -> bool:
        """Paste, unless that would hide more than `max_cover` of something."""
        outline = mapped(sprite.outline, matrix)
        x1, y1 = corner = np.maximum(outline.min(0) - 6, 0).astype(int)
        x2, y2 = np.minimum(outline.max(0) + 7, self.size_px).astype(int)
        if x2 <= x1 or y2 <= y1:
            return False
        window, owners = self.pixels[y1:y2, x1:x2], self._owners[y1:y2, x1:x2]
        mask = _fill(np.zeros(owners.shape, np.uint8), outline - corner, 1)
        counts = np.bincount(owners[mask > 0])[1:]
        hidden = [(self.placed[i], counts[i]) for i in np.flatnonzero(counts)]
        if any(under.covered_px + count > max_cover * under.area_px for under, count in hidden):
            return False
        for under, count in hidden:
            under.covered_px += count
        alpha = mask.astype(np.float32)
        if shadow:
            window[:] = window * (1 - shadow * cv2.blur(alpha, (9, 9), anchor=(6, 6)))[..., None]
        alpha = cv2.GaussianBlur(alpha, (3, 3), 0.6 if soft else 0.35)
        local = matrix - np.column_stack([np.zeros((2, 2)), corner])
        window[:] = cv2.blendLinear(
            warp(sprite.pixels, local, window.copy(), cv2.BORDER_REPLICATE), window, alpha, 1 - alpha
        )
        self.mark(sprite.kind, outline)
        return True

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
