"""Each item in a belt's frames, once: for class folders that hold a recording, and not a photo of each item."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge.capture.recording import HEADER
from edge.errors import EdgesortError
from edge.images import Image, ImageError, natural_key, read_image
from edge.vision.blob import Blob
from edge.vision.crop import Crop, crop_round
from edge.vision.piles import is_whole
from edge.vision.segment import find_in_photo

from .datasets import Photo, read_each

log = logging.getLogger(__name__)

PHOTO_PX = 1000  # the least that a photo's short side is reduced to
SAMPLED_PAIRS = 7  # of pictures in a row, to tell what a folder holds
CROWD = 3  # whole items; a photo of one item may also show a neighbour or a ruler
EDGE_PX = 4  # an item that comes this near the edge may be cut by it
SAME_LOOK = 0.96  # the correlation between two frames' views of one item
SLIP = 0.3  # of its width, that an item may lie from where the belt should have brought it
USUAL_AREAS = (0.15, 3)  # of the folder's usual item: less is a crumb, and more is a clump


class _Seen(NamedTuple):
    blob: Blob
    crop: Crop

    @property
    def centre(self) -> np.ndarray:
        return np.reshape(self.blob.box, (2, 2)).mean(0)


def items_in(photos: Iterable[Photo]) -> Iterator[tuple[Photo, Crop | None, bool]]:
    """A photo's largest item, or None; each item that a frame is the first to show whole; and whether it is a frame."""
    in_order = sorted(photos, key=lambda photo: (photo.path.parent, natural_key(photo.path)))
    for (folder, label), group in groupby(in_order, lambda photo: (photo.path.parent, photo.label)):
        paths = [photo.path for photo in group]
        pairs = _sample(paths)
        if not ((folder / HEADER).is_file() or _are_strips(pairs) or _are_frames(pairs)):
            for path, picture in read_each(paths, Path, f"Finding the items of {label}", short_side_px=PHOTO_PX):
                yield Photo(path, label), next((Crop(picture, blob) for blob in find_in_photo(picture)), None), False
            continue
        pictures = read_each(paths, Path, f"Following the items of {label}")
        found = _usual(list(_first_sights(_joined(pictures) if _are_strips(pairs) else pictures)))
        if not found:
            raise EdgesortError(f"{folder}: no frame shows a whole item on a plain belt; film the product running")
        log.info("%s: %d frames show %d items", folder, len(paths), len(found))
        yield from ((Photo(path, label), crop, True) for path, crop in found)


def _sample(paths: list[Path]) -> list[tuple[Image, Image]]:
    pairs = []
    for index in np.unique(np.linspace(0, max(0, len(paths) - 2), SAMPLED_PAIRS).astype(int)):
        with suppress(ImageError):  # it is named when the pictures are read in full
            pairs.append((read_image(paths[index]), read_image(paths[min(index + 1, len(paths) - 1)])))
    return pairs


def _are_frames(pairs: list[tuple[Image, Image]]) -> bool:
    """Whether the pictures are crowded, or show the same item moving on."""
    counts, moved = [], 0
    for first, second in pairs:
        before, after = _whole_items(first), _whole_items(second)
        counts.append(len(before))
        if first.shape == second.shape:
            shifts = _shifts(before, after).values()
            moved += any(np.hypot(*shift) > EDGE_PX for shift in shifts) and _is_roomy(first, before)
    return bool(counts and (np.median(counts) >= CROWD or moved > np.count_nonzero(counts) / 2))


def _is_roomy(picture: Image, items: list[_Seen]) -> bool:
    return 3 * items[0].blob.length_px < max(picture.shape[:2])


def _are_strips(pairs: list[tuple[Image, Image]]) -> bool:
    """Whether each picture's last row carries on in the next one's first, as a line-scan camera's do."""
    seams = inside = apart = 0.0
    for first, second in pairs:
        if first.shape[1] != second.shape[1] or len(first) < 2:
            return False
        seams += cv2.norm(first[-1], second[0], cv2.NORM_L1)
        inside += cv2.norm(first[-1], first[-2], cv2.NORM_L1)
        apart += cv2.norm(first[0], second[-1], cv2.NORM_L1)
    return seams < 3 * inside and 2 * seams < apart


def _joined(strips: Iterable[tuple[Path, Image]]) -> Iterator[tuple[Path, Image]]:
    """Pictures that overlap by a quarter of the belt's width, so that no item is lost to a seam."""
    rows: list[Image] = []
    for path, strip in strips:
        width = strip.shape[1]
        rows = [*rows, strip] if rows and rows[0].shape[1] == width else [strip]
        if sum(map(len, rows)) >= width // 2:
            yield path, (picture := np.concatenate(rows))
            rows = [picture[-(width // 4) :]]
    if rows[1:]:
        yield path, np.concatenate(rows)


def _first_sights(pictures: Iterable[tuple[Path, Image]]) -> Iterator[tuple[Path, Crop]]:
    """An item is known by its look or, as when it rolls or is missed in a frame, by moving on with the others."""
    before: list[_Seen] = []
    known = np.empty((0, 2))
    for path, picture in pictures:
        items = _whole_items(picture)
        shifts = _shifts(before, items)
        # What stays put is a stain or a bolt, unless the belt stands.
        moves = [shift for shift in shifts.values() if np.hypot(*shift) > EDGE_PX] or list(shifts.values())
        known = known + np.median(moves, axis=0) if moves else known[:0]
        known = known[((known >= 0) & (known < picture.shape[1::-1])).all(1)]
        unseen = np.ones(len(known), bool)
        for index, item in enumerate(items):
            here = np.hypot(*(known - item.centre).T) < SLIP * item.blob.width_px
            unseen &= ~here
            if index not in shifts and not here.any():
                yield path, item.crop
        before, known = items, np.vstack([known[unseen], *(item.centre for item in items)])


def _whole_items(picture: Image) -> list[_Seen]:
    whole = (blob for blob in find_in_photo(picture) if is_whole(blob, picture, EDGE_PX))
    return [_Seen(blob, crop_round(picture, blob)) for blob in whole]


def _shifts(before: list[_Seen], after: list[_Seen]) -> dict[int, np.ndarray]:
    """For each item of `after` that looks like one of `before`: how far it has moved."""
    shifts = {}
    for index, item in enumerate(after):
        looks = [(_likeness(item.crop, old.crop), old) for old in before if _may_be(item, old)]
        likeness, old = max(looks, key=lambda look: look[0], default=(0.0, item))
        if likeness > SAME_LOOK:
            shifts[index] = item.centre - old.centre
    return shifts


def _may_be(item: _Seen, old: _Seen) -> bool:
    """A belt runs along the picture's rows or its columns, or nearly."""
    across, along = sorted(np.abs(item.centre - old.centre))
    return across < EDGE_PX + 0.03 * along and abs(item.blob.area_px / old.blob.area_px - 1) < 0.15


def _likeness(crop: Crop, other: Crop) -> float:
    x1, y1, x2, y2 = (max(0, round(side)) for side in crop.blob.box)
    item = crop.pixels[y1:y2, x1:x2]
    if not item.size or (np.array(item.shape) > other.pixels.shape).any():
        return 0
    return float(cv2.matchTemplate(other.pixels, item, cv2.TM_CCOEFF_NORMED).max())


def _usual(found: list[tuple[Path, Crop]]) -> list[tuple[Path, Crop]]:
    """A frame with no item in it offers its scratches, so the usual size is that of most of the area."""
    if not found:
        return []
    areas = np.sort([crop.blob.area_px for _, crop in found])
    least, most = np.multiply(USUAL_AREAS, areas[np.searchsorted(areas.cumsum(), areas.sum() / 2)])
    return [(path, crop) for path, crop in found if least <= crop.blob.area_px <= most]
