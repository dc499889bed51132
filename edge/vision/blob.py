"""The outline of one item, and what is measured from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import cv2
import numpy as np
from numpy.typing import NDArray


@dataclass(slots=True)
class Blob:
    """All in pixels of the picture. The centre is the middle of the upright box, where a nozzle should aim."""

    outline: NDArray[np.float32]  # [points, 2]: x, y
    box: tuple[float, float, float, float]  # x1, y1, x2, y2
    area_px: float
    length_px: float
    width_px: float
    angle_deg: float  # of the long axis, from +x towards +y, in -90..90
    middle: tuple[float, float]  # of the turned box that has that length and width

    @classmethod
    def around(cls, outline: NDArray[np.float32], rim_px: float = 0) -> "Blob":
        """`rim_px` is how far the real edge lies outside the outline."""
        return cls._within(outline, [*outline.min(0).tolist(), *outline.max(0).tolist()], rim_px)

    @classmethod
    def around_cells(cls, contours: Sequence[NDArray[np.int32]], cell_px: float) -> list["Blob"]:
        """From the contours of a coarser mask. All at once, since for so few points it is numpy's calls that cost."""
        if not contours:
            return []
        points = (np.concatenate(contours).reshape(-1, 2).astype(np.float32) + 0.5) * cell_px
        cuts = [0, *accumulate(map(len, contours))]
        lows, highs = (extreme.reduceat(points, cuts[:-1]).tolist() for extreme in (np.minimum, np.maximum))
        return [
            cls._within(points[start:end], low + high, cell_px / 2)
            for (start, end), low, high in zip(pairwise(cuts), lows, highs, strict=True)
        ]

    @classmethod
    def _within(cls, outline: NDArray[np.float32], bounds: list[float], rim_px: float) -> "Blob":
        middle, (length, width), angle_deg = cv2.minAreaRect(outline)
        if length < width:
            length, width, angle_deg = width, length, angle_deg + 90
        x1, y1, x2, y2 = bounds
        area = cv2.contourArea(outline) + rim_px * math.pi / 2 * (length + width + 2 * rim_px)
        box = (x1 - rim_px, y1 - rim_px, x2 + rim_px, y2 + rim_px)
        return cls(outline, box, area, length + 2 * rim_px, width + 2 * rim_px, (angle_deg + 90) % 180 - 90, middle)

    def moved(self, x: float, y: float) -> "Blob":
        x1, y1, x2, y2 = self.box
        outline, middle = self.outline + np.array([x, y], np.float32), (self.middle[0] + x, self.middle[1] + y)
        box = x1 + x, y1 + y, x2 + x, y2 + y
        return Blob(outline, box, self.area_px, self.length_px, self.width_px, self.angle_deg, middle)
