"""Small operations on masks, which are uint8: 1 on the thing and 0 elsewhere."""

import cv2
import numpy as np

from ..images import Image
from .fit import BOX_MARGIN

Box = tuple[int, int, int, int]

LEAST_PART = 0.01  # of a mask
CORE = 0.65  # of its greatest depth: a thing is deeper than this, and where two touch is not


def disc(diameter_px: float) -> Image:
    """Of the nearest odd size, so that it has a middle."""
    size = 2 * int(diameter_px / 2) + 1
    return (np.hypot(*(np.indices((size, size)) - size // 2)) <= size / 2).astype(np.uint8)


def largest_part(mask: Image) -> Image:
    """The largest connected part, with its holes filled."""
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    filled = np.zeros_like(mask)
    return cv2.drawContours(filled, [max(contours, key=cv2.contourArea)], 0, 1, cv2.FILLED) if contours else filled


def nearest_part(mask: Image) -> np.ndarray:
    """For every pixel, a number for the connected part that is nearest to it."""
    return cv2.distanceTransformWithLabels(1 - mask, cv2.DIST_L2, 5)[1]


def large_parts(mask: Image, least_of_largest: float) -> list[Image]:
    """Largest first, with their holes filled. Rounded things that touch are parted."""
    contours, parts = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], []
    for contour in contours:
        if cv2.contourArea(contour) >= LEAST_PART * cv2.countNonZero(mask):
            whole = cv2.drawContours(np.zeros_like(mask), [contour], 0, 1, cv2.FILLED)
            depth = cv2.distanceTransform(np.pad(whole, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
            owners = nearest_part((depth > CORE * depth.max()).astype(np.uint8))
            parts += [whole & (owners == owner) for owner in range(1, owners.max() + 1)]
    parts = sorted(parts, key=cv2.countNonZero, reverse=True) or [largest_part(mask)]
    return [part for part in parts if cv2.countNonZero(part) >= least_of_largest * cv2.countNonZero(parts[0])]


def box_around(mask: Image, photo: Image) -> Box:
    """In the pixels of the photo that the mask spans, with a margin, as a line crops an item."""
    corner, size = np.reshape(cv2.boundingRect(mask), (2, 2)) / mask.shape[::-1]
    x1, y1 = np.floor((corner - BOX_MARGIN * size).clip(0) * photo.shape[1::-1]).astype(int).tolist()
    x2, y2 = np.ceil((corner + (1 + BOX_MARGIN) * size).clip(0, 1) * photo.shape[1::-1]).astype(int).tolist()
    return x1, y1, x2, y2


def outlines_of(mask: Image) -> list[list[list[float]]]:
    """A polygon through the middles of the edge pixels of each part, and of each hole."""
    contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [(cv2.approxPolyDP(contour, 0.6, True).reshape(-1, 2) + 0.5).tolist() for contour in contours]
