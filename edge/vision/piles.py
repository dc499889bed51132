"""Telling items that lie on one another from one large item."""

from collections import deque
from itertools import compress
from statistics import median

import cv2

from ..images import Image
from .blob import Blob

LARGE = 1.3  # times the usual area
DENTED = 0.07  # more of its hull is empty than is usual for this product
RAGGED = 0.15
SAMPLES, ENOUGH = 63, 9


class Piles:
    """A pile is both larger and more dented than the usual item, so neither a big nut nor a cashew is one."""

    def __init__(self) -> None:
        self._seen: deque[tuple[float, float]] = deque(maxlen=SAMPLES)
        self._usual_px, self._usual_dent, self._calls = 0.0, 0.0, 0

    def among(self, blobs: list[Blob], known: list[bool]) -> list[bool]:
        """`blobs` are whole. `known` says which are taken for the product."""
        learning, product = len(self._seen) < SAMPLES, list(compress(blobs, known))
        self._seen.extend((blob.area_px, dent(blob)) for blob in (product if learning else product[:1]))
        self._calls += 1
        if len(self._seen) < ENOUGH:
            return [False] * len(blobs)
        if learning or not self._calls % 8:
            self._usual_px, self._usual_dent = map(median, zip(*self._seen, strict=True))
        return [blob.area_px > LARGE * self._usual_px and dent(blob) > self._usual_dent + DENTED for blob in blobs]


def is_whole(blob: Blob, picture: Image, edge_px: float = 1) -> bool:
    height_px, width_px = picture.shape[:2]
    return min(*blob.box[:2], width_px - blob.box[2], height_px - blob.box[3]) > edge_px


def is_whole_and_compact(blob: Blob, picture: Image) -> bool:
    """As an item is, and as a wet patch or dirt is not."""
    return is_whole(blob, picture) and dent(blob) < RAGGED


def dent(blob: Blob) -> float:
    """The share of its hull that is empty."""
    return 1 - cv2.contourArea(blob.outline) / max(cv2.contourArea(cv2.convexHull(blob.outline)), 1)
