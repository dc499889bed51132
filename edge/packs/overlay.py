"""Drawing what was found on the photo that it was found in."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..images import Image
from .grades import Graded

SURE_BGR, UNSURE_BGR, OUTLINE_BGR = (60, 200, 60), (0, 170, 255), (255, 255, 0)


def draw_overlay(photo: Image, items: Sequence[Graded]) -> Image:
    """A copy with each item's box, in amber if it is unsure, and its fat or defects outlined in cyan."""
    drawn = photo.copy()
    line_px = max(1, round(max(photo.shape) / 600))
    for item in items:
        outlines = [np.array(outline).astype(np.int32) for outline in item.outlines]
        cv2.polylines(drawn, outlines, True, OUTLINE_BGR, line_px, cv2.LINE_AA)
        x1, y1, x2, y2 = map(round, item.box)
        cv2.rectangle(drawn, (x1, y1), (x2 - 1, y2 - 1), UNSURE_BGR if item.unsure else SURE_BGR, 2 * line_px)
    return drawn
