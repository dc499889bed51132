"""Composite belts, put through the line's own segmenter, so that a model learns from what the line will show it."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge.images import Image
from edge.packs.pack import Input
from edge.vision.blob import Blob
from edge.vision.fit import fit_items
from edge.vision.segment import Segmenter

from .sprites import Sprite, turned

SIDE_LENGTHS = 6  # a belt's side, in lengths of a typical item
RIM_PX = 6  # around a sprite, for its shadow
MIN_MATCH = 0.8  # of an item and its outline in common; with less, the defect may have been lost or be a neighbour's


def film(
    sprites: Sequence[Sprite], typical_px: float, backdrop: NDArray, spec: Input, rng: Generator
) -> tuple[Image, list[int]]:
    """Inputs for the sprites that were found on one random belt, and which sprite each is.

    `typical_px` is a typical sprite's length, and `backdrop` the colour behind the user's photos.
    """
    length_px = rng.uniform(0.65, 1.45) * spec.width_px
    side = round(SIDE_LENGTHS * length_px)
    belt, owners = _bare_belt(side, backdrop, rng), np.zeros((side, side), np.uint8)
    shadow = rng.uniform(0, 0.7) * (rng.random() < 0.5)
    for number, sprite in enumerate(sprites, 1):
        _lay(belt, owners, number, turned(sprite, rng.uniform(0, 360), length_px / typical_px, RIM_PX), shadow, rng)
    picture = _photograph(belt, rng)
    areas = cv2.calcHist([owners], [0], None, [256], [0, 256]).ravel()
    blobs = Segmenter(length_px * rng.uniform(0.18, 0.4)).find(picture)
    found = [(blob, number) for blob in blobs if (number := _owner(blob, owners, areas))]
    return fit_items(picture, [blob for blob, _ in found], spec), [number - 1 for _, number in found]


def _bare_belt(side: int, backdrop: NDArray, rng: Generator) -> Image:
    colour = rng.uniform(0, 255, 3)
    if rng.random() < 0.6:  # most lines will have the belt that the photos were taken on
        colour = backdrop + rng.uniform(0, 0.3) * (colour - backdrop)
    elif rng.random() < 0.5:  # black, grey or white
        colour = rng.uniform(10, 245) + rng.normal(0, 4, 3)
    grooves = 1 + rng.uniform(0, 0.1) * np.sin(np.arange(side) / rng.uniform(4, 20))
    return np.tile(np.outer(grooves, colour).clip(0, 255).astype(np.uint8), (side, 1, 1))


def _lay(belt: Image, owners: Image, number: int, sprite: Sprite, shadow: float, rng: Generator) -> None:
    """At a random free place, if one turns up. Items may touch."""
    height, width = sprite.mask.shape
    if max(height, width) >= len(belt):
        return
    # Trimming the photo's own fringe by varying amounts keeps it from telling the class.
    mask = cv2.erode(sprite.mask, np.ones((rng.integers(1, 4),) * 2, np.uint8))
    solid = mask > 127
    for y, x in rng.integers((len(belt) - height, len(belt) - width), size=(20, 2)):
        window = np.s_[y : y + height, x : x + width]
        if np.count_nonzero(owners[window][solid]) <= 0.02 * np.count_nonzero(solid):
            under = belt[window]
            if shadow:
                lit = 1 - cv2.blur(mask, (2 * RIM_PX - 1,) * 2).astype(np.float32) * (shadow / 255)
                under = cv2.multiply(under, cv2.merge([lit] * 3), dtype=cv2.CV_8U)
            cover = mask.astype(np.float32) / 255
            belt[window] = cv2.blendLinear(sprite.pixels, under, cover, 1 - cover)
            owners[window][solid] = number
            return


def _photograph(belt: Image, rng: Generator) -> Image:
    side = len(belt)
    light = rng.uniform(0.8, 1.15) * (1 - rng.uniform(0, 0.35) * np.linspace(-1, 1, side) ** 2)
    picture = cv2.multiply(belt, np.tile((128 * light).astype(np.uint8)[:, None], (side, 1, 3)), scale=1 / 128)
    if rng.random() < 0.5:  # another lens: softer or sharper
        softer = rng.uniform(-1.5, 0.8)
        picture = cv2.addWeighted(picture, 1 - softer, cv2.GaussianBlur(picture, (3, 3), 0), softer, 0)
    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 98))])[1]
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)


def _owner(blob: Blob, owners: Image, areas: NDArray) -> int:
    """The number of the sprite that this outline fits, or 0."""
    outline = blob.outline.astype(np.int32)
    x, y, width, height = cv2.boundingRect(outline)
    inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline], 1, offset=(-x, -y))
    counts = np.bincount(owners[y : y + height, x : x + width][inside > 0], minlength=2)
    number = int(counts[1:].argmax()) + 1
    return number if counts[number] >= MIN_MATCH * max(areas[number], counts[1:].sum(), 1) else 0
