"""Parting items that touch, at the neck between two notches of their common outline."""

import itertools
import math

import cv2
import numpy as np
from numpy.typing import NDArray

Contour = NDArray[np.int32]

MIN_NOTCH_PX = 1.0  # shallower ones are the pixel grid's own steps
MAX_NOTCHES = 12
MAX_PARTS = 64
# A cut must be this much shorter than the smaller part is across, less what the notches' depth vouches for.
MAX_NECK = 0.6


def split_touching(contour: Contour, min_area_px: float) -> list[Contour]:
    """Cut a contour, with all its points, until every part is close to convex."""
    whole: list[Contour] = []
    open_ = [contour]
    while open_:
        part = open_.pop()
        halves = _best_cut(part, min_area_px) if len(whole) + len(open_) < MAX_PARTS else None
        if halves:
            open_ += halves
        else:
            whole.append(part)
    return whole


def _best_cut(contour: Contour, min_area_px: float) -> list[Contour] | None:
    hull = cv2.convexHull(contour, returnPoints=False)
    hull.sort(0)  # OpenCV refuses the hull of a contour that touches itself unless it is in order
    defects = cv2.convexityDefects(contour, hull) if len(hull) > 3 else None
    if defects is None:
        return None
    found = [(depth / 256, at) for _, _, at, depth in defects.reshape(-1, 4).tolist() if depth > 256 * MIN_NOTCH_PX]
    if len(found) < 2:
        return None
    points = contour.reshape(-1, 2)
    notches = sorted((at, depth) for depth, at in sorted(found)[-MAX_NOTCHES:])
    best, best_neck = None, math.inf
    for (a, depth_a), (b, depth_b) in itertools.combinations(notches, 2):
        halves = [contour[a : b + 1], np.concatenate([contour[b:], contour[: a + 1]])]
        smaller_px = min(cv2.contourArea(half) for half in halves)
        if smaller_px >= min_area_px:
            size_px = math.sqrt(smaller_px)
            neck = math.dist(points[a], points[b]) / size_px
            if neck < best_neck and neck - 2 * min(depth_a, depth_b, size_px / 4) / size_px < MAX_NECK:
                best, best_neck = halves, neck
    return best
