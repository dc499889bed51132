"""The outline of an item that a detector has boxed, for its size and angle."""

import math

import cv2
import numpy as np

from ..images import Image
from .blob import Blob

CELLS = 40  # across the box and its surround
SURROUND = 3  # cells on each side, from which the belt's colour is taken
MIN_FILL = 0.4  # of the box: less means that the item is too like the belt to outline


def outline_in_box(picture: Image, box: tuple[float, float, float, float]) -> Blob:
    """Falls back on the ellipse that fills the box."""
    corner, size = np.array(box[:2]), np.maximum(np.subtract(box[2:], box[:2]), 1)
    cell = size / (CELLS - 2 * SURROUND)
    to_picture = np.array([[cell[0], 0, 0], [0, cell[1], 0]])
    to_picture[:, 2] = corner + (0.5 - SURROUND) * cell
    patch = cv2.warpAffine(
        picture,
        to_picture,
        (CELLS, CELLS),
        flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REFLECT,
    ).astype(np.float32)
    rim = np.concatenate([patch[0], patch[-1], patch[:, 0], patch[:, -1]])
    belt = np.median(rim, axis=0)
    threshold = max(0.1 * float(np.linalg.norm(belt)), 3 * float(np.median(np.linalg.norm(rim - belt, axis=1))))
    inside = np.linalg.norm(patch - belt, axis=2)[SURROUND:-SURROUND, SURROUND:-SURROUND] > threshold
    contours, _ = cv2.findContours(inside.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(max(contours, key=cv2.contourArea)) if contours else None
    if hull is None or cv2.contourArea(hull) < MIN_FILL * inside.size:
        middle = len(inside) // 2
        hull = cv2.ellipse2Poly((middle, middle), (middle, middle), 0, 0, 360, 15) - 0.5
    outline = (corner + (hull.reshape(-1, 2) + 0.5) * cell).astype(np.float32)
    blob, moments = Blob.around(outline, float(cell.mean()) / 2), cv2.moments(outline)
    # A gripper needs the true long axis; the smallest box around a rounded shell can lie some way off it.
    blob.angle_deg = math.degrees(math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2)
    return blob
