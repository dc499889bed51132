"""A first look at the takes: what the belt is like, how large the items are, and whether colour alone finds them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge.images import Image
from edge.progress import track
from edge.vision.backdrop import Backdrop, estimate_belt
from edge.vision.belt_segmenter import BeltSegmenter
from edge.vision.blob import Blob
from edge.vision.learnt_segmenter import shrunk
from edge.vision.piles import dent, is_whole
from edge.vision.split import split_touching

from .colours import BeltColours, variety
from .scenery import ProductColours, stands_still
from .takes import Take

PICTURES, FEWEST_PICTURES = 90, 10  # in all, and of a take
SURVEYED_PX = 240_000
BARE_SHARE = {True: 0.7, False: 0.12}  # of a lane's pictures, by whether the belt was said to be empty
LEAST_AREA_PX = 25  # as surveyed
RAGGED = 0.25
UNKNOWN_WIDTHS = 14  # items across the belt, where colour finds none
# On a plain belt this little of the bare belt is taken for things, and this much of the items is this far from it.
STRAY_COVER, CLEAR_SHARE, CLEAR = 0.0005, 0.93, 1.5
SHADE_SHARE = 0.12  # of them, at most, may be only the belt in the shade


class Size(NamedTuple):
    """Of the usual item, in pixels."""

    length_px: float
    width_px: float
    area_px: float

    @classmethod
    def of(cls, blobs: Sequence[Blob]) -> "Size":
        """The middle one by area covered, so that crumbs don't count however many they are."""
        ordered = sorted(blobs, key=lambda blob: blob.area_px)
        covered = np.cumsum([blob.area_px for blob in ordered])
        middle = int(np.searchsorted(covered, covered[-1] / 2))
        near = ordered[max(0, middle - len(ordered) // 10) : middle + len(ordered) // 10 + 1]
        return cls(*np.median([(blob.length_px, blob.width_px, blob.area_px) for blob in near], axis=0).tolist())

    def scaled(self, scale: float) -> "Size":
        return Size(self.length_px * scale, self.width_px * scale, self.area_px * scale**2)


@dataclass
class Survey:
    """Pictures are reduced by `cell_px`, and the belt runs along their columns. Sizes are in the camera's pixels."""

    cell_px: float
    bare: list[Image]  # as bare as there are
    is_empty: bool  # they are from a take of the empty belt
    loaded: list[list[Image]]  # for each take of a class
    colours: BeltColours | ProductColours
    sizes: list[Size]  # likewise

    @classmethod
    def of(cls, takes: Sequence[Take]) -> "Survey":
        geometry = takes[0].facts.geometry
        cell_px = max(1, math.sqrt(geometry.across_px * geometry.view_px / SURVEYED_PX))
        empty, loaded, most = list[Image](), [], max(FEWEST_PICTURES, PICTURES // len(takes))
        for take in track(takes, "Looking at the belt"):
            pictures = [shrunk(picture, cell_px) for picture in take.upright(most)]
            pictures = [each for each in pictures if len(each) == max(map(len, pictures))]  # not a line-scan's end
            if take.facts.label is None:
                empty += pictures
            else:
                loaded.append(pictures)
        pool = empty or [picture for pictures in loaded for picture in pictures]
        colours: BeltColours | ProductColours
        if not empty and all(map(stands_still, loaded)):
            colours, bare = ProductColours(loaded), pool[:: 1 + len(pool) // 40]
        else:
            colours = BeltColours(pool, BARE_SHARE[bool(empty)])
            bare = empty or sorted(pool, key=variety)[: max(1, round(BARE_SHARE[False] * len(pool)))]
        sizes = [_rough_size(pictures, colours).scaled(cell_px) for pictures in loaded]
        return cls(cell_px, bare, bool(empty), loaded, colours, sizes)

    @property
    def knows_product(self) -> bool:
        """Its colours are the product's, so what has none of them is the machine."""
        return isinstance(self.colours, ProductColours)

    def is_plain(self) -> bool:
        """Whether the line's own thresholds find nothing on the bare belt, and all of each class with room to spare."""
        if self.knows_product:
            return False
        shortest_px = 0.4 * min(size.length_px for size in self.sizes) / self.cell_px
        segmenter, strays = BeltSegmenter(shortest_px, sideways=False), []
        for picture in self.bare:
            things = _filled(picture, segmenter.find(picture))
            strays.append(float((things > cv2.dilate(self.colours.others(picture), None, iterations=4)).mean()))
        return float(np.mean(strays)) < STRAY_COVER and all(self._stands_out(each, shortest_px) for each in self.loaded)

    def _stands_out(self, pictures: list[Image], shortest_px: float) -> bool:
        """What is faint is an item near the belt's colour. A deep shadow is clear enough, but joins its item."""
        clear = shaded = total = 0
        for picture in pictures[:: 1 + len(pictures) // 8]:
            contrast = Backdrop(estimate_belt(picture, loaded=True)).contrast(picture)
            vivid = self.colours.others(picture)
            mask = cv2.morphologyEx((contrast > 1).view(np.uint8), cv2.MORPH_OPEN, None) | vivid
            hulls = map(cv2.convexHull, _outlines(mask, 0.3 * shortest_px**2))
            inside = np.zeros_like(mask)
            for hull in hulls:
                cv2.fillConvexPoly(inside, hull, 1)
            within = cv2.erode(inside, None, iterations=2) > 0
            clear += int((contrast[within] > CLEAR).sum())
            shaded += int((mask > vivid)[within].sum())
            total += int(within.sum())
        return clear > CLEAR_SHARE * total and shaded < SHADE_SHARE * total


def rough_items(mask: Image, least_area_px: float = LEAST_AREA_PX) -> list[Blob]:
    """The patches of a mask that are whole, and not too ragged to be one item."""
    blobs = Blob.around_cells(_outlines(mask, least_area_px), 1)
    return [blob for blob in blobs if is_whole(blob, mask) and dent(blob) < RAGGED]


def _outlines(mask: Image, least_area_px: float) -> list[np.ndarray]:
    return [
        part
        for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        if (area_px := cv2.contourArea(contour)) >= least_area_px
        for part in split_touching(contour, max(4 * least_area_px, area_px / 30))
    ]


def _filled(picture: Image, blobs: list[Blob]) -> Image:
    mask = np.zeros(picture.shape[:2], np.uint8)
    for blob in blobs:
        cv2.fillPoly(mask, [blob.outline.astype(np.int32)], 1)
    return mask


def _rough_size(pictures: list[Image], colours: BeltColours | ProductColours) -> Size:
    """Items that have the colour of a shadow show only where shadows do too."""
    vivid, shaded = (
        [blob for picture in pictures for blob in rough_items(colours.others(picture, shadows=shadows))]
        for shadows in (False, True)
    )
    blobs = vivid if sum(blob.area_px for blob in vivid) > 0.3 * sum(blob.area_px for blob in shaded) else shaded
    if not blobs:
        side_px = pictures[0].shape[1] / UNKNOWN_WIDTHS
        return Size(side_px, side_px, math.pi / 4 * side_px**2)
    return Size.of(blobs)
