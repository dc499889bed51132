"""Putting a label file's shapes on the pixels that they were drawn on."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
from PIL.ExifTags import Base

from .formats import blaming
from .photo import Annotations, LabelledPhoto, Shape

log = logging.getLogger(__name__)

QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
HALF_TURNS = (2, 3, 4)


class Claim(NamedTuple):
    picture: Path
    source: Path  # the label file
    sheet: Annotations


class _PhotoHeader(NamedTuple):
    stored_px: tuple[int, int]
    orientation: int

    def size_px(self, upright: bool) -> tuple[int, int]:
        return self.stored_px[::-1] if upright and self.orientation in QUARTER_TURNS else self.stored_px


def place_labels(claims: list[Claim]) -> list[LabelledPhoto]:
    """Some tools show a phone's photo turned by its EXIF tag, and some as stored.

    The size in the label file tells which, but not for a half turn: there, other files of its format decide.
    """
    headed = [(claim, header) for claim in claims if (header := _header(claim.picture))]
    told: defaultdict[str, set[bool]] = defaultdict(set)
    for claim, header in headed:
        with blaming(claim.source):
            if len(ways := _ways_up(claim, header)) == 1:
                told[claim.source.suffix.lower()] |= ways
    photos, guessed = [], []
    for claim, header in headed:
        ways = _ways_up(claim, header)
        if len(ways) > 1:
            ways = told[claim.source.suffix.lower()]
        upright = next(iter(ways)) if len(ways) == 1 else claim.sheet.usually_upright
        if len(ways) != 1 and header.orientation in QUARTER_TURNS + HALF_TURNS:
            guessed.append((claim.picture, "upright" if upright else "as stored"))
        size_px = header.size_px(upright)
        with blaming(claim.source):
            shapes = [_inside(shape, size_px, claim.sheet.relative) for shape in claim.sheet.shapes]
        photos.append(LabelledPhoto(claim.picture, size_px, upright, shapes))
    if guessed:
        log.warning(
            "Photos with an EXIF rotation whose labels don't say which way up they were drawn: %d. "
            "Took %s %s; check the boxes in the pictures that `edgesort eval` draws.",
            *(len(guessed), *guessed[0]),
        )
    return photos


def sizes_of(picture: Path) -> list[tuple[int, int]]:
    """As stored, and upright."""
    return [header.size_px(False), header.size_px(True)] if (header := _header(picture)) else []


def _header(path: Path) -> _PhotoHeader | None:
    try:
        with PIL.Image.open(path) as image:
            return _PhotoHeader(image.size, image.getexif().get(Base.Orientation, 1))
    except (OSError, ValueError, PIL.Image.DecompressionBombError):
        log.warning("Left out %s: not a picture that can be read", path)
        return None


def _ways_up(claim: Claim, header: _PhotoHeader) -> set[bool]:
    """The values of `upright` that fit the size in the label file."""
    stated = claim.sheet.size_px
    ways = {upright for upright in (True, False) if stated in (None, header.size_px(upright))}
    if stated and not ways:
        sizes = ("x".join(map(str, size)) for size in (stated, header.stored_px))
        raise ValueError(
            f"was drawn on a picture of {next(sizes)}, but {claim.picture.name} is {next(sizes)}; "
            "use the photo as it was labelled"
        )
    return ways


def _inside(shape: Shape, size_px: tuple[int, int], relative: bool) -> Shape:
    if not shape.label or not shape.label.isprintable():
        raise ValueError(f"{shape.label!a} is no usable class name")
    if not np.isfinite(shape.points).all():
        raise ValueError(f"a {shape.label!r} has a coordinate that is not a number")
    points = (shape.points * (size_px if relative else 1)).clip(0, size_px).astype(np.float32)
    if np.ptp(points, axis=0).min() < 1:
        corners = ", ".join(f"{value:g}" for value in shape.box)
        raise ValueError(f"the {shape.label!r} at {corners} has no area inside the picture; redraw or delete it")
    return replace(shape, points=points)
