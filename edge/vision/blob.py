"""The outline of one item, and what is measured from it."""

import math
from dataclasses import dataclass, replace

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
        middle, (length, width), angle_deg = cv2.minAreaRect(outline)
        if length < width:
            length, width, angle_deg = width, length, angle_deg + 90
        (x1, y1), (x2, y2) = outline.min(0).tolist(), outline.max(0).tolist()
        area = cv2.contourArea(outline) + rim_px * math.pi / 2 * (length + width + 2 * rim_px)
        box = (x1 - rim_px, y1 - rim_px, x2 + rim_px, y2 + rim_px)
        return cls(outline, box, area, length + 2 * rim_px, width + 2 * rim_px, (angle_deg + 90) % 180 - 90, middle)

    def moved(self, x: float, y: float) -> "Blob":
        x1, y1, x2, y2 = self.box
        outline, middle = self.outline + np.array([x, y], np.float32), (self.middle[0] + x, self.middle[1] + y)
        return replace(self, outline=outline, box=(x1 + x, y1 + y, x2 + x, y2 + y), middle=middle)
