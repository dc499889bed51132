"""Finding items on a plain belt or table."""

from collections import deque
from functools import lru_cache

import cv2
import numpy as np

from ..images import Image
from .backdrop import Backdrop, Floats, estimate_belt
from .blob import Blob
from .split import split_touching

MIN_LENGTH_CELLS = 8  # the mask is made as coarse as leaves the smallest item about this long
RELEARN_EVERY = 24  # pictures
CROWDED = 0.5  # more "items" than this share of the picture means that the light has changed
FLAT_LEVELS = 10  # that a masked-out background varies by
EVEN_LEVELS = 3  # and one that has no vignetting either
SAMPLED_SIDE = 32
SPECK = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Segmenter:
    """Finds the items in one picture after another of the same belt."""

    def __init__(self, min_length_px: float, *, sideways: bool = False) -> None:
        """`sideways` says that the belt runs along the picture's rows."""
        self.cell_px = max(1, round(min_length_px / MIN_LENGTH_CELLS))
        self._min_length_px = min_length_px
        self._sideways = sideways
        self._belts: deque[Image] = deque(maxlen=3)
        self._backdrop: Backdrop | None = None
        self._pictures, self._keenness = 0, 1.0

    def find(self, picture: Image) -> list[Blob]:
        return self._blobs(self._upright_mask(self._shrunk(picture)))

    def _shrunk(self, picture: Image) -> Image:
        cell = self.cell_px
        height, width = max(1, picture.shape[0] // cell), max(1, picture.shape[1] // cell)
        return cv2.resize(picture[: height * cell, : width * cell], (width, height))

    def _upright_mask(self, small: Image) -> Image:
        mask = cv2.transpose(self._mask(cv2.transpose(small))) if self._sideways else self._mask(small)
        return cv2.morphologyEx(mask, cv2.MORPH_OPEN, SPECK)

    def _blobs(self, mask: Image) -> list[Blob]:
        cell = self.cell_px
        min_area = 0.3 * (self._min_length_px / cell) ** 2
        parts = [
            part
            for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
            if (area := cv2.contourArea(contour)) >= min_area
            for part in (split_touching(contour, 2 * min_area) if area >= 4 * min_area else [contour])
        ]
        return [blob for blob in Blob.around_cells(parts, cell) if blob.length_px >= self._min_length_px]

    def _estimate(self, small: Image) -> Floats:
        return estimate_belt(small)

    def _mask(self, small: Image) -> Image:
        self._pictures += 1
        if self._belts and self._belts[-1].shape != small.shape:
            self._belts.clear()
        if not self._belts or not self._backdrop or self._pictures % RELEARN_EVERY == 0:
            return self._learn(small).items_mask(small)
        mask = self._backdrop.items_mask(small)
        if cv2.countNonZero(mask) > CROWDED * mask.size:
            self._belts.clear()
            return self._learn(small).items_mask(small)
        return mask

    def _learn(self, small: Image) -> Backdrop:
        self._belts.append(cv2.convertScaleAbs(self._estimate(small)))
        belt = self._belts[-1]
        if len(self._belts) == 3:  # their median outvotes a picture that something large has covered
            a, b, c = self._belts
            belt = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
        self._belt, self._backdrop = belt, Backdrop(belt, self._keenness)
        return self._backdrop


class _OnOneColour(Segmenter):
    """For a ground that needs no learning, which is half of the time that a small photo takes."""

    def __init__(self, min_length_px: float, colour: tuple[int, ...]) -> None:
        super().__init__(min_length_px)
        self._colour = colour

    def _mask(self, small: Image) -> Image:
        return _flat_backdrop(self._colour, small.shape).items_mask(small)


@lru_cache(4)
def _flat_backdrop(colour: tuple[int, ...], shape: tuple[int, ...]) -> Backdrop:
    return Backdrop(np.full(shape, colour, np.uint8))


def find_in_photo(photo: Image) -> list[Blob]:
    """The items in a still of unknown scale, largest first. What is small beside the largest is a crumb."""
    short_px, long_px = sorted(photo.shape[:2])
    cell_px = max(1, min(3, short_px // 40), long_px // 800)
    rim = np.concatenate([photo[0], photo[-1], photo[:, 0], photo[:, -1]])
    colour = np.partition(rim, len(rim) // 2, axis=0)[len(rim) // 2].tolist()
    is_even = _share_near(rim, colour, EVEN_LEVELS) >= 0.98
    needs_room = not is_even and _share_near(rim, colour, FLAT_LEVELS) > 0.4 and _is_tight(photo, colour)
    if pad_px := len(photo) // 3 * needs_room:
        photo = cv2.copyMakeBorder(photo, *[pad_px] * 4, cv2.BORDER_CONSTANT, value=colour)
    least_px = cell_px * MIN_LENGTH_CELLS
    segmenter = _OnOneColour(least_px, tuple(colour)) if is_even else Segmenter(least_px)
    blobs = sorted(segmenter.find(photo), key=lambda blob: -blob.area_px)
    return [blob.moved(-pad_px, -pad_px) for blob in blobs if blob.area_px >= 0.15 * blobs[0].area_px]


def _share_near(pixels: Image, colour: list[int], levels: int) -> float:
    lowest, highest = (tuple(each + sign * levels for each in colour) for sign in (-1, 1))
    return cv2.countNonZero(cv2.inRange(pixels[None], lowest, highest)) / len(pixels)


def _is_tight(photo: Image, colour: list[int]) -> bool:
    """A tight crop on a flat colour shows too little of it: the item's own columns would be taken for the belt."""
    sample = photo[:: 1 + len(photo) // SAMPLED_SIDE, :: 1 + photo.shape[1] // SAMPLED_SIDE]
    return bool((np.abs(sample - np.array(colour)).max(2) > 3 * FLAT_LEVELS).mean(0).max() > 0.7)
