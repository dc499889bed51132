"""Things that keep their place in the picture while the belt moves: a stain on the window, a bolt, a glint."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..images import Image
from .blob import Blob

MARGIN_PX = 3
SAME_LEVELS, LEAST_STEP_LEVELS = 20, 8
SAME_SHARE = 0.94  # of its box: an item may pass a corner, but two items a few pixels apart differ by more
SAME_INSIDE, SUSPECTS = 0.95, 8
STILL_THERE = 0.7
LAMP = 1.6  # the most by which the light may differ between two pictures
GONE_AFTER = 4  # pictures, since an item may hide it
MAX_PARTS = 64


@dataclass
class Part:
    blob: Blob
    pixels: Image
    inside: Image
    absent: int = 0


class FixedParts:
    def __init__(self, *, patterned: bool = False) -> None:
        """`patterned` says that the belt round a fixed part may never look the same twice."""
        self._parts: list[Part] = []
        self._suspects: deque[tuple[float, float]] | None = deque(maxlen=SUSPECTS) if patterned else None

    @property
    def showing(self) -> list[Blob]:
        return [part.blob for part in self._parts if not part.absent]

    def look(self, picture: Image) -> None:
        """See which of the known parts are in this picture."""
        for part in self._parts:
            patch = _patch(picture, part.blob)
            there = patch.shape == part.pixels.shape and _same(patch, part.pixels, part.inside) > STILL_THERE
            part.absent = 0 if there else part.absent + 1
        self._parts = [part for part in self._parts if part.absent < GONE_AFTER]

    def take(self, blobs: Sequence[Blob], picture: Image, other: Image) -> list[bool]:
        """Learn which of `blobs` are also in `other`, taken with the belt elsewhere."""
        alike = _alike(blobs, picture, other) if blobs else []
        return [may_be and self._learn(blob, picture, other) for blob, may_be in zip(blobs, alike, strict=True)]

    def _learn(self, blob: Blob, picture: Image, other: Image) -> bool:
        pixels = _patch(picture, blob)
        is_same = _same(there := _patch(other, blob), pixels, None) >= SAME_SHARE
        if not is_same and self._suspects is None:
            return False
        corner = [-max(0, int(edge) - MARGIN_PX) for edge in blob.box[:2]]
        inside = cv2.fillPoly(np.zeros(pixels.shape[:2], np.uint8), [blob.outline.astype(np.int32)], 1, offset=corner)
        if not is_same and not self._is_there_again(blob, _same(there, pixels, cv2.erode(inside, None, iterations=2))):
            return False
        # A faint item is much the same as bare belt, so it must stand out alike in both.
        step, other_step = (np.subtract(cv2.mean(each, inside), cv2.mean(each, 1 - inside)) for each in (pixels, there))
        if np.abs(step).max() < LEAST_STEP_LEVELS or step @ other_step < step @ step / LAMP:
            return False
        self._parts = [*self._parts[1 - MAX_PARTS :], Part(blob, pixels.copy(), inside)]
        return True

    def _is_there_again(self, blob: Blob, same_inside: float) -> bool:
        """By its inside alone, one item may pass for another once, but not twice in one place."""
        assert self._suspects is not None
        if same_inside < SAME_INSIDE:
            return False
        again = any(math.dist(blob.middle, place) < blob.width_px / 8 for place in self._suspects)
        self._suspects.append(blob.middle)
        return again


def _alike(blobs: Sequence[Blob], picture: Image, other: Image) -> list[bool]:
    """A quick test at the middle of each and halfway to two ends, which nearly every item fails."""
    points = np.array([blob.middle + blob.box for blob in blobs]).reshape(-1, 3, 2)
    columns, rows = np.minimum((points + points[:, :1]) / 2, (picture.shape[1] - 1, len(picture) - 1)).astype(int).T
    ratios = np.sort((picture[rows, columns] + 30.0) / (other[rows, columns] + 30.0))
    least, most = ratios[..., 0], ratios[..., -1]
    return ((most <= np.minimum(LAMP, 1.3 * least)) & (least >= 1 / LAMP)).all(0).tolist()


def _patch(picture: Image, blob: Blob) -> Image:
    x1, y1, x2, y2 = map(int, blob.box)
    return picture[max(0, y1 - MARGIN_PX) : y2 + MARGIN_PX, max(0, x1 - MARGIN_PX) : x2 + MARGIN_PX]


def _same(patch: Image, known: Image, inside: Image | None) -> float:
    """The share that is the same, in whatever light."""
    gain = (sum(cv2.mean(known, inside)) + 1) / (sum(cv2.mean(patch, inside)) + 1)
    change = cv2.absdiff(cv2.convertScaleAbs(patch, alpha=min(max(gain, 1 / LAMP), LAMP)), known)
    return float(cv2.mean(cv2.inRange(change, (0, 0, 0), (SAME_LEVELS,) * 3), inside)[0]) / 255
