"""Cutting each item out of a take once, with the finder and the counter that the line will use."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from edge.errors import EdgesortError
from edge.progress import track
from edge.sorting.counting import ItemCounter
from edge.sorting.sizes import ItemSize
from edge.vision.belt_segmenter import BeltSegmenter
from edge.vision.blob import Blob
from edge.vision.crop import Crop, crop_round
from edge.vision.fixed import FixedParts
from edge.vision.learnt_segmenter import LearntSegmenter
from edge.vision.piles import Piles

from ..frames import USUAL_AREAS
from .survey import Size
from .takes import Take

log = logging.getLogger(__name__)

SHORTEST, LONGEST = 0.45, 1.35  # times the smallest class's usual item, and times nearly the longest item of all
# For a take, and the length in pixels below which a thing is a crumb.
OpenSegmenter = Callable[[Take, float], BeltSegmenter | LearntSegmenter]


class Cut(NamedTuple):
    crop: Crop
    along_mm: float
    across_mm: float


def cut_items(take: Take, usual: Size, open_segmenter: OpenSegmenter, most: int | None = None) -> list[Cut]:
    """Those that are whole and alone, in the order that they passed."""
    cuts = list(islice(_first_sights(take, SHORTEST * usual.length_px, open_segmenter), most))
    if len(cuts) == most:
        log.info("%s: its first %d items are enough", take.facts.source, most)
    if not cuts:
        raise EdgesortError(
            f"{take.facts.source}: no whole item of {take.facts.label!r} was found in it; spread a handful on the "
            "running belt, and check camera.travel"
        )
    blobs, piles = [cut.crop.blob for cut in cuts], Piles()
    least_px, most_px = np.multiply(USUAL_AREAS, Size.of(blobs).area_px)
    piled = piles.among(blobs, [True] * len(blobs))
    return [
        cut for cut, pile in zip(cuts, piled, strict=True) if least_px < cut.crop.blob.area_px < most_px and not pile
    ]


def item_size(classes: Sequence[Sequence[Blob]], mm_per_px: float) -> ItemSize:
    """With room for a broken item and for a long one."""
    shortest_px = SHORTEST * min(Size.of(blobs).length_px for blobs in classes)
    longest_px = LONGEST * max(np.percentile([blob.length_px for blob in blobs], 99) for blobs in classes)
    least, most = (float(f"{px * mm_per_px:.3g}") for px in (shortest_px, longest_px))
    return ItemSize(min_length_mm=least, max_length_mm=most)


def _first_sights(take: Take, shortest_px: float, open_segmenter: OpenSegmenter) -> Iterator[Cut]:
    geometry = take.facts.geometry
    geometry = replace(geometry, edge_mm=shortest_px * geometry.mm_per_px / 5)
    segmenter, counter, fixed, before = (
        open_segmenter(take, shortest_px),
        ItemCounter(geometry),
        FixedParts(patterned=True),
        None,
    )
    views = [(index, still) for index, still in enumerate(take.facts.stills) if not still.glance]
    for index, still in track(views, f"Cutting out {take.facts.label}"):
        picture = take.picture(index)
        fixed.look(picture)
        blobs = segmenter.find(picture, ignored=fixed.showing)
        other = before if before is not None else take.picture(views[len(views) > 1][0])
        if other.shape == picture.shape and not still.last and not np.array_equal(other, picture):
            blobs = [blob for blob, stays in zip(blobs, fixed.take(blobs, picture, other), strict=True) if not stays]
        sightings = [geometry.place(blob.box, still.start_mm, still.end_mm) for blob in blobs]
        for new in counter.claim(sightings, still.start_mm, still.end_mm, last=still.last):
            if not (item := sightings[new]).cut and not segmenter.is_beside_belt(blobs[new]):
                yield Cut(crop_round(picture, blobs[new]), item.along_mm, item.across_mm)
        before = picture
