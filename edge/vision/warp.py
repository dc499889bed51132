"""Resizing and turning pictures without aliasing."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from ..images import Image
from .blob import Blob

SURROUND_PX = 7  # of the drawing, around the item, that is sure to be the picture's own


def resized(image: Image, width_px: int, height_px: int) -> Image:
    """Resize without aliasing; halving first is several times faster than averaging over uneven areas."""
    while image.shape[1] >= 2 * width_px and image.shape[0] >= 2 * height_px:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width_px, height_px))


def clear_outlines(belt: Image, blobs: Sequence[Blob], turns: NDArray[np.floating]) -> None:
    """In a mask, each moved by its own turn. They must not overlap there."""
    counts = [len(blob.outline) for blob in blobs]
    points, turns = np.concatenate([blob.outline for blob in blobs]), turns.repeat(counts, axis=0)
    moved = turns[..., 0] * points[:, :1] + turns[..., 1] * points[:, 1:] + turns[..., 2]
    cells = moved.astype(np.int32)
    cv2.fillPoly(belt, [cells[start:end] for start, end in pairwise([0, *accumulate(counts)])], 0)


def draw_item(picture: Image, blob: Blob, turn: NDArray[np.floating], scale: float, out: Image) -> None:
    """Move the picture by `turn`, whose scale is `scale`, into `out`. Only the item's surroundings matter."""
    height, width, _ = out.shape
    if scale < 0.4:  # sampling so sparsely would alias, so shrink the item's box first
        rim_px = SURROUND_PX / scale
        x1, y1 = max(0, int(blob.box[0] - rim_px)), max(0, int(blob.box[1] - rim_px))
        box = picture[y1 : math.ceil(blob.box[3] + rim_px), x1 : math.ceil(blob.box[2] + rim_px)]
        picture = resized(box, math.ceil(1.5 * scale * box.shape[1]), math.ceil(1.5 * scale * box.shape[0]))
        turn = turn @ [[box.shape[1] / picture.shape[1], 0, x1], [0, box.shape[0] / picture.shape[0], y1], [0, 0, 1]]
    cv2.warpAffine(picture, turn, (width, height), out, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
