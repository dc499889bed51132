"""Choosing a detector's input from the items that it must tell apart."""

from collections.abc import Sequence

import numpy as np

from ...labels.photo import LabelledPhoto
from .design import COARSEST_STRIDE_PX, USUAL_PX

ITEM_PX = 52  # a typical item's longer side in the input: at half of that, a pistachio's split is lost
MAX_SIDE_PX = 1280
TILE_ITEMS = 3  # a tile's side, in such lengths


def _lengths(photos: Sequence[LabelledPhoto]) -> list[float]:
    """Of the items, each as a share of its photo's longer side."""
    return [np.ptp(shape.points, axis=0).max() / max(photo.size_px) for photo in photos for shape in photo.shapes]


def _in_cells(side_px: float) -> int:
    return COARSEST_STRIDE_PX * max(2, round(side_px / COARSEST_STRIDE_PX))


def input_size(photos: Sequence[LabelledPhoto]) -> tuple[int, int]:
    """The usual one, unless the items would be small in it. It is never enlarged beyond the photos."""
    short_px, long_px = np.median([sorted(photo.size_px) for photo in photos], axis=0)
    width_px = _in_cells(min(ITEM_PX / np.median(_lengths(photos)), long_px, MAX_SIDE_PX))
    return USUAL_PX if width_px <= USUAL_PX[0] else (width_px, _in_cells(width_px * short_px / long_px + 15))


def tile_side(photos: Sequence[LabelledPhoto], size_px: tuple[int, int]) -> int | None:
    """A large input is mostly bare belt, so it is learnt from pieces around the items."""
    side_px = _in_cells(max(128, TILE_ITEMS * np.quantile(_lengths(photos), 0.6) * max(size_px)))
    return side_px if np.prod(size_px) > np.prod(USUAL_PX) and 2 * side_px <= min(size_px) else None
