"""Small operations on masks, which are uint8: 1 on the thing and 0 elsewhere."""

import cv2
import numpy as np

from ..images import Image


def disc(diameter_px: float) -> Image:
    """Of the nearest odd size, so that it has a middle."""
    size = 2 * int(diameter_px / 2) + 1
    return (np.hypot(*(np.indices((size, size)) - size // 2)) <= size / 2).astype(np.uint8)


def largest_part(mask: Image) -> Image:
    """The largest connected part, with its holes filled."""
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    filled = np.zeros_like(mask)
    return cv2.drawContours(filled, [max(contours, key=cv2.contourArea)], 0, 1, cv2.FILLED) if contours else filled


def outlines_of(mask: Image) -> list[list[list[float]]]:
    """A polygon through the middles of the edge pixels of each part, and of each hole."""
    contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [(cv2.approxPolyDP(contour, 0.6, True).reshape(-1, 2) + 0.5).tolist() for contour in contours]
