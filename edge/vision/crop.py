"""An item with a little of the belt round it."""

from typing import NamedTuple

import cv2
import numpy as np

from ..images import Image
from .blob import Blob

MARGIN = 0.2  # of an item's length, kept around it


class Crop(NamedTuple):
    pixels: Image
    blob: Blob  # in those pixels

    @property
    def rim_px(self) -> float:
        return float(self.blob.outline[:, 0].min()) - self.blob.box[0]

    def scaled(self, scale: float) -> "Crop":
        if scale == 1:
            return self
        pixels = cv2.resize(self.pixels, [max(1, round(side * scale)) for side in self.pixels.shape[1::-1]])
        return Crop(pixels, Blob.around((self.blob.outline * scale).astype(np.float32), self.rim_px * scale))


class Patch(NamedTuple):
    """The pixels of a crop, which are quicker to take than its outline."""

    pixels: Image
    x: int
    y: int

    def crop_of(self, blob: Blob) -> Crop:
        return Crop(self.pixels, blob.moved(-self.x, -self.y))


def patch_round(picture: Image, blob: Blob) -> Patch:
    """It has pixels of its own."""
    (x1, y1, x2, y2), margin_px = blob.box, MARGIN * blob.length_px
    x, y = int(max(0, x1 - margin_px)), int(max(0, y1 - margin_px))
    return Patch(picture[y : int(y2 + margin_px), x : int(x2 + margin_px)].copy(), x, y)


def crop_round(picture: Image, blob: Blob) -> Crop:
    return patch_round(picture, blob).crop_of(blob)
