"""Measuring how a model's photos frame their item."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edge.vision.blob import Blob
from edge.vision.inputs import Framing
from edge.vision.segment import find_in_photo

from .examples import Example

ONE_CAMERA = 0.9  # of the photos have one size
MIN_SINGLE = 0.6  # of the photos must show one item on a plain ground
ALIGNED = 0.6  # the length of the long axes' mean direction: 1 if they all lie one way, near 0 if any way
ELONGATED = 1.15  # length over width, from which an item has a long axis
ANCHORS = (0.5, 0.0, 1.0)  # the middle of an item's box, or either edge, as where a trigger caught it
CLEARLY = 0.6  # a rule replaces the plainer one only if the photos scatter this share as much around it


class _ItemPhoto(NamedTuple):
    item: Blob
    size_px: tuple[int, int]
    backdrop_bgr: NDArray[np.float64]
    shrunk_by: float


def measure_framing(examples: Iterable[Example]) -> Framing | None:
    """None if the photos don't show single items that can be told from their ground."""
    seen = [_shot(example) for example in examples]
    shots = [shot for shot in seen if shot]
    if not shots or len(shots) < MIN_SINGLE * len(seen):
        return None
    sizes = np.array([shot.size_px for shot in shots])
    corners, ends = np.array([shot.item.box for shot in shots]).reshape(-1, 2, 2).swapaxes(0, 1)
    multiples = {
        "area": sizes / np.sqrt([[shot.item.area_px] for shot in shots]),
        "box": sizes / (ends - corners),
    }
    scatters = {name: _scatter(np.log(each)).sum() for name, each in multiples.items()}
    relative_to: Literal["box", "area"] = "box" if scatters["box"] < CLEARLY * scatters["area"] else "area"
    width, height = np.median(multiples[relative_to], axis=0).clip(0.1, 100).round(3).tolist()
    places = np.array([(corners + anchor * (ends - corners)) / sizes for anchor in ANCHORS])
    best = np.argmin([_scatter(each) * (CLEARLY if index == 0 else 1) for index, each in enumerate(places)], axis=0)
    return Framing(
        relative_to=relative_to,
        width=width,
        height=height,
        usual_px=_usual_px(shots) if relative_to == "area" else None,
        anchor=[ANCHORS[index] for index in best],
        at=np.median(places, axis=1)[best, [0, 1]].clip(0, 1).round(3).tolist(),
        angle_deg=_common_angle([shot.item for shot in shots]),
        backdrop_bgr=np.median([shot.backdrop_bgr for shot in shots], axis=0).round().astype(int).tolist(),
    )


def _usual_px(shots: list[_ItemPhoto]) -> float | None:
    """Photos of one size are taken to come from a fixed camera."""
    if Counter((shot.size_px, shot.shrunk_by) for shot in shots).most_common(1)[0][1] < ONE_CAMERA * len(shots):
        return None
    return round(float(np.median([shot.shrunk_by * shot.item.area_px**0.5 for shot in shots])), 1)


def _shot(example: Example) -> _ItemPhoto | None:
    blobs = find_in_photo(photo := example.photo)
    if len(blobs) != 1:
        return None
    ground = cv2.fillPoly(np.ones(photo.shape[:2], np.uint8), [blobs[0].outline.astype(np.int32)], 0).astype(bool)
    size_px = photo.shape[1], photo.shape[0]
    return _ItemPhoto(blobs[0], size_px, np.median(photo[ground], axis=0), example.shrunk_by) if ground.any() else None


def _scatter(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of each column, unmoved by a few odd photos."""
    return np.median(np.abs(values - np.median(values, axis=0)), axis=0)


def _common_angle(items: list[Blob]) -> float | None:
    angles = np.radians([item.angle_deg for item in items if item.length_px > ELONGATED * item.width_px])
    if 2 * len(angles) < len(items):
        return None
    mean = np.exp(2j * angles).mean()  # doubled, since an axis has no head or tail
    return round(float(np.degrees(np.angle(mean)) / 2), 1) if abs(mean) >= ALIGNED else None
