"""The raw material of training scenes, read once and held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge.images import Image
from edge.progress import track
from edge.vision.boxes import Floats
from edge.vision.fit import resized
from edge.vision.segment import find_in_photo

from ...datasets import read_others
from ...labels.photo import LabelledPhoto
from ..scenes.things import Thing, lift

OVERSIZE = 2  # photos are kept at this many times the input's size, to leave detail for zooming in
MAX_THINGS = 2000  # of each class
OTHER_SIDE_PX = 256


class Stored(NamedTuple):
    jpeg: Image  # a tenth of the memory, for a millisecond or two
    items: list[tuple[int, Floats]]  # class and points
    outlined: bool


@dataclass
class Stock:
    photos: list[Stored]
    things: list[list[Thing]]  # of each class that has outlines
    other_photos: list[Image]
    other_things: list[Thing]

    @cached_property
    def item_px(self) -> float:
        """A typical item's longer side."""
        return float(np.median([np.ptp(points, axis=0).max() for photo in self.photos for _, points in photo.items]))

    @property
    def most_items(self) -> int:
        return max(len(photo.items) for photo in self.photos)


def load_stock(
    photos: Sequence[LabelledPhoto], labels: list[str], others: Sequence[Path], size_px: tuple[int, int]
) -> Stock:
    """`others` are folders of pictures with no product in them."""
    stock = Stock([], [], [], [])
    things: list[list[Thing]] = [[] for _ in labels]
    for photo in track(photos, "Reading photos"):
        scale = OVERSIZE * min(max(size_px) / max(photo.size_px), min(size_px) / min(photo.size_px))
        size = np.maximum(1, np.round(np.multiply(photo.size_px, scale))).astype(int)
        pixels = resized(photo.read(int(size.min())), *size.tolist())
        scales = (size / photo.size_px).astype(np.float32)
        items = [(labels.index(shape.label), shape.points * scales) for shape in photo.shapes]
        _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 95])
        stock.photos.append(Stored(jpeg, items, all(shape.outlined for shape in photo.shapes)))
        for shape, (kind, points) in zip(photo.shapes, items, strict=True):
            clear_of_edge = (points > 1).all() and (points < size - 1).all()
            if shape.outlined and clear_of_edge and len(things[kind]) < MAX_THINGS:
                things[kind].append(lift(pixels, points, kind))
    stock.things = [_uncovered(each) for each in things if each]

    for pixels in read_others(others, OTHER_SIDE_PX):
        scale = min(1, OTHER_SIDE_PX / max(pixels.shape))
        pixels = resized(pixels, *(max(1, round(side * scale)) for side in pixels.shape[1::-1]))
        stock.other_photos.append(pixels)
        stock.other_things += [lift(pixels, blob.outline) for blob in find_in_photo(pixels)[:1]]
    return stock


def _uncovered(things: list[Thing]) -> list[Thing]:
    """An item that lay under another has a bite out of its outline, and is less convex than is usual for its class."""
    solidity = [cv2.contourArea(s.outline) / max(1, cv2.contourArea(cv2.convexHull(s.outline))) for s in things]
    least = 0.96 * np.median(solidity)
    return [thing for thing, value in zip(things, solidity, strict=True) if value >= least]
