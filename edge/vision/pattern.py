"""Telling things from a belt's own holes or slats, with nothing taught: the belt repeats along its length."""

import cv2
import numpy as np

from ..images import Image
from .blob import Blob
from .shift import Marks, period_of

CELLS = 8  # along the shortest item
LEAST_REPEATS = 3
DIFFERS = 0.14  # of the belt's brightness
SOLID = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # thinner is a hole's edge, a little out of step


def off_pattern(picture: Image, min_length_px: float, sideways: bool) -> list[Blob] | None:
    """Rough outlines of what breaks the pattern. None if there are too few repeats to know it."""
    cell_px = max(1.0, min_length_px / CELLS)
    small = cv2.resize(picture, None, fx=1 / cell_px, fy=1 / cell_px, interpolation=cv2.INTER_AREA)
    small = cv2.transpose(small) if sideways else small
    period = period_of(Marks.of(small))
    if not period or (count := int(len(small) / period)) < LEAST_REPEATS:
        return None
    # Each row beside the same place in the repeats nearest to it, since a lens bends the far ones out of step.
    count, rows = min(count, 7), np.arange(len(small))
    first = np.clip(-(count // 2), np.ceil(-rows / period), np.floor((len(small) - 1 - rows) / period) - count + 1)
    alike = (rows + (first + np.arange(count)[:, None]) * period).round().astype(int).clip(0, len(small) - 1)
    belt = np.sort(small[alike], axis=0)[count // 2]
    steps = np.ones((3, 1), np.uint8)
    change = cv2.max(cv2.subtract(small, cv2.dilate(belt, steps)), cv2.subtract(cv2.erode(belt, steps), small))
    mask = cv2.morphologyEx((change.max(2) > DIFFERS * np.median(belt.max(2))).astype(np.uint8), cv2.MORPH_OPEN, SOLID)
    contours, _ = cv2.findContours(
        cv2.transpose(mask) if sideways else mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    hulls = ((cv2.convexHull(contour).reshape(-1, 2).astype(np.float32) + 0.5) * cell_px for contour in contours)
    return [blob for blob in map(Blob.around, hulls) if blob.length_px >= min_length_px / 2]
