"""Things lifted from their photos, ready to be laid elsewhere."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edge.images import Image
from edge.vision.boxes import Floats
from edge.vision.fit import resized

NOT_PRODUCT = -1
MARGIN_PX = 3


class Thing(NamedTuple):
    pixels: Image
    outline: Floats  # counted, as labels are, from a pixel's corner
    kind: int = NOT_PRODUCT  # or a class

    @property
    def length_px(self) -> float:
        return max(cv2.minAreaRect(self.outline)[1])

    @property
    def colour(self) -> Floats:
        mask = fill(np.zeros(self.pixels.shape[:2], np.uint8), self.outline, 1)
        return np.array(cv2.mean(self.pixels, mask)[:3], np.float32)

    def scaled(self, scale: float) -> "Thing":
        size = np.maximum(1, np.multiply(self.pixels.shape[1::-1], scale).round()).astype(int)
        outline = (self.outline * size / self.pixels.shape[1::-1]).astype(np.float32)
        return Thing(resized(self.pixels, *size.tolist()), outline, self.kind)


def lift(photo: Image, outline: Floats, kind: int = NOT_PRODUCT) -> Thing:
    x1, y1 = corner = np.maximum(outline.min(0) - MARGIN_PX, 0).astype(int)
    x2, y2 = outline.max(0).astype(int) + MARGIN_PX + 1
    return Thing(photo[y1:y2, x1:x2].copy(), (outline - corner).astype(np.float32), kind)


def fill(mask: NDArray, outline: Floats, value: int) -> NDArray:
    return cv2.fillPoly(mask, [((outline - 0.5) * 16).round().astype(np.int32)], value, shift=4)
