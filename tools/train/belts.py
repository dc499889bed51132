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

from .scenes.camera import filmed
from .scenes.canvas import Canvas, Lighting, placement
from .scenes.things import Thing, fill

SIDE_LENGTHS = 6  # a belt's side, in lengths of a typical item
MAX_COVER = 0.02  # items may touch
MIN_MATCH = 0.8  # of an item and its outline in common; with less, the defect may have been lost or be a neighbour's


def film(
    things: Sequence[Thing], typical_px: float, backdrop: NDArray, spec: Input, rng: Generator
) -> tuple[Image, list[int]]:
    """Inputs for the things that were found on one random belt, and each one's kind.

    `typical_px` is a typical item's length, and `backdrop` the colour behind the user's photos.
    """
    length_px = rng.uniform(0.65, 1.45) * spec.width_px
    side, scale = round(SIDE_LENGTHS * length_px), length_px / typical_px
    canvas = Canvas(_bare_belt(side, backdrop, rng), Lighting.drawn(rng, 0.6 * length_px))
    for thing in things:
        middle, margin_px = thing.outline.mean(0), min(side / 2, 0.55 * scale * thing.length_px)
        # Trimming the photo's own fringe by varying amounts keeps it from telling the class.
        trimmed = thing._replace(outline=middle + (thing.outline - middle) * rng.uniform(0.97, 1.01))
        for target in rng.uniform(margin_px, side - margin_px, (20, 2)):
            if canvas.paste(trimmed, placement(middle, target, scale, rng.uniform(0, 360), False), MAX_COVER):
                break
    picture = filmed(rng, canvas.pixels)
    blobs = Segmenter(length_px * rng.uniform(0.18, 0.4)).find(picture)
    found = [(blob, kind) for blob in blobs for kind in _kind_in(blob, canvas)]
    return fit_items(picture, [blob for blob, _ in found], spec), [kind for _, kind in found]


def _bare_belt(side: int, backdrop: NDArray, rng: Generator) -> Image:
    colour = rng.uniform(0, 255, 3)
    if rng.random() < 0.6:  # most lines will have the belt that the photos were taken on
        colour = backdrop + rng.uniform(0, 0.3) * (colour - backdrop)
    elif rng.random() < 0.5:  # black, grey or white
        colour = rng.uniform(10, 245) + rng.normal(0, 4, 3)
    grooves = 1 + rng.uniform(0, 0.1) * np.sin(np.arange(side) / rng.uniform(4, 20))
    return np.tile(np.outer(grooves, colour).clip(0, 255).astype(np.uint8), (side, 1, 1))


def _kind_in(blob: Blob, canvas: Canvas) -> list[int]:
    """That of the thing which this outline fits, if there is one."""
    x, y, width, height = cv2.boundingRect(blob.outline.astype(np.int32))
    shown = canvas.shown_in(fill(np.zeros((height, width), np.uint8), blob.outline - (x, y), 1), x, y)
    total = sum(count for _, count in shown)
    return [thing.kind for thing, count in shown if count >= MIN_MATCH * max(thing.area_px, total)]
