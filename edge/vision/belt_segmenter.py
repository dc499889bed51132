"""Finding things in a camera's stream of pictures of one belt."""

from collections import deque
from collections.abc import Sequence
from statistics import median

import cv2
import numpy as np

from ..images import Image
from .backdrop import Backdrop, Floats, estimate_belt, rails_in
from .blob import Blob
from .segment import MIN_LENGTH_CELLS, RELEARN_EVERY, SPECK, Segmenter

# Items that stand out from the belt by less than FAINT times the threshold would come apart, so it is lowered.
FAINT, WANTED_CONTRAST, KEENNESS = 2.2, 3.0, (0.4, 2.0)
NOISE_ROOM = 2.7  # the threshold stays this far above the belt's usual variation
SPECKLED = 0.02  # of the picture, in specks
SETTLED = 5  # pictures with items
SAME_LIGHT = 0.02
FADES = 0.25  # of a glare's brightness is still there just beyond its ends


def in_usual_light(picture: Image, gains: Sequence[float]) -> Image:
    if max(abs(gain - 1) for gain in gains) > SAME_LIGHT:
        return cv2.transform(picture, np.diag(np.reciprocal(gains, dtype=float)))
    return picture


def erase(mask: Image, blobs: Sequence[Blob], cell_px: float | Floats) -> None:
    """With a rim, since their outlines are coarse."""
    for blob in blobs:
        outline = (blob.outline / cell_px).astype(np.int32)
        cv2.polylines(cv2.fillPoly(mask, [outline], 0), [outline], True, 0, 2)


class BeltSegmenter(Segmenter):
    """Allows for the lamp, rails and fixed parts, and suits its threshold to the items."""

    def __init__(self, min_length_px: float, *, sideways: bool) -> None:
        super().__init__(min_length_px, sideways=sideways)
        self.cover = 0.0  # the share of the latest picture that is not belt
        self.contrast: float | None = None  # of the usual item, in thresholds
        self._contrasts: deque[float] = deque(maxlen=SETTLED)
        self._marked, self._speckled = 0.0, False

    def find(self, picture: Image, gains: Sequence[float] = (1, 1, 1), ignored: Sequence[Blob] = ()) -> list[Blob]:
        """`gains` say how much brighter than usual each channel is on the belt."""
        mask = self._upright_mask(in_usual_light(self._shrunk(picture), gains))
        erase(mask, ignored, self.cell_px)
        self.cover = cv2.countNonZero(mask) / mask.size
        self._speckled = not ignored and self._marked - self.cover > SPECKLED
        return self._blobs(mask)

    def is_beside_belt(self, blob: Blob, margin: float = 0) -> bool:
        """Whether it is on a rail, or within this share of the picture from a side."""
        rails = self._rails
        lane = min(int(blob.middle[self._sideways] / self.cell_px), len(rails) - 1)
        return bool(rails[lane]) or min(lane, len(rails) - lane) < margin * len(rails)

    def is_glare(self, picture: Image, blob: Blob) -> bool:
        """Whether a blob is the belt itself, catching the lamp: of its hue, and fading away along it."""
        assert self._backdrop
        reach_px = 3 * self.cell_px
        x, y, width, height = cv2.boundingRect(outline := blob.outline.astype(np.int32))
        left, top = max(0, x - reach_px), max(0, y - reach_px)
        patch = picture[top : y + height + reach_px, left : x + width + reach_px]
        inside = cv2.fillPoly(np.zeros(patch.shape[:2], np.uint8), [outline], 1, offset=(-left, -top))
        if not self._backdrop.is_sheen(colour := cv2.mean(patch, inside)[:3]):
            return False
        near, far = (
            cv2.dilate(inside, np.ones((1, 2 * px + 1) if self._sideways else (2 * px + 1, 1), np.uint8))
            for px in (self.cell_px + 1, reach_px)
        )
        if not len(beyond := patch[far > near]):
            return True
        column, row = (int(px / self.cell_px) for px in blob.middle[:: -1 if self._sideways else 1])
        belt = self._belt[min(row, len(self._belt) - 1), min(column, self._belt.shape[1] - 1)]
        step = colour - belt
        return bool((np.median(beyond, axis=0) - belt) @ step > FADES * step @ step)

    def _estimate(self, small: Image) -> Floats:
        return estimate_belt(small, loaded=True)

    def _learn(self, small: Image) -> Backdrop:
        backdrop = super()._learn(small)
        self._rails = rails_in(self._belt)
        return backdrop

    def _mask(self, small: Image) -> Image:
        mask = super()._mask(small)
        settling = len(self._contrasts) < SETTLED and (self.contrast or 0) < WANTED_CONTRAST
        if (settling and mask.any()) or self._speckled or not self._pictures % RELEARN_EVERY:
            mask = self._suit_threshold(small, mask)
        self._marked = cv2.countNonZero(mask) / mask.size
        return mask

    def _suit_threshold(self, small: Image, mask: Image) -> Image:
        """Lower for faint items, and higher for a noisy picture."""
        assert self._backdrop
        contours, _ = cv2.findContours(
            cv2.morphologyEx(mask, cv2.MORPH_OPEN, SPECK), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        hulls = [hull for hull in map(cv2.convexHull, contours) if cv2.contourArea(hull) > MIN_LENGTH_CELLS**2 / 2]
        items = cv2.drawContours(np.zeros_like(mask), hulls, -1, 1, -1)
        contrasts = self._backdrop.contrast(small, 2) / self._keenness
        if hulls:
            self._contrasts.append(float(np.median(contrasts[items[::2, ::2] > 0])))
        contrast = median(self._contrasts) if self._contrasts else None
        keenness = min(WANTED_CONTRAST / contrast, KEENNESS[1]) if contrast and contrast < FAINT else 1
        if len(belt := contrasts[cv2.dilate(items, None, iterations=2)[::2, ::2] == 0]):
            keenness = max(KEENNESS[0], min(keenness, 1 / max(NOISE_ROOM * float(np.median(belt)), 1e-3)))
        self.contrast = contrast and contrast * keenness
        if abs(keenness / self._keenness - 1) < 0.07:
            return mask
        self._keenness, self._backdrop = keenness, Backdrop(self._belt, keenness)
        return self._backdrop.items_mask(small)
