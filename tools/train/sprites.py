"""Items lifted from their photos, ready to be laid on another belt."""

from typing import NamedTuple

import cv2
import numpy as np

from edge.images import Image
from edge.vision.blob import Blob
from edge.vision.fit import resized

MAX_LENGTH_PX = 192  # twice any kernel recipe's input; more would only cost memory


class Sprite(NamedTuple):
    pixels: Image
    mask: Image  # 255 on the item


def lift(photo: Image, blob: Blob) -> Sprite:
    corner = np.floor(blob.box[:2]).clip(0).astype(int)
    pixels = photo[corner[1] : round(blob.box[3]) + 1, corner[0] : round(blob.box[2]) + 1]
    scale = min(1.0, MAX_LENGTH_PX / blob.length_px)
    pixels = resized(pixels, *(max(1, round(scale * side)) for side in pixels.shape[1::-1]))
    outline = ((blob.outline - corner) * scale).astype(np.int32)
    return Sprite(pixels, cv2.fillPoly(np.zeros(pixels.shape[:2], np.uint8), [outline], 255))


def turned(sprite: Sprite, angle_deg: float, scale: float, margin_px: int) -> Sprite:
    """Rotated, scaled, and cropped to its box with a margin."""
    matrix = cv2.getRotationMatrix2D((0, 0), angle_deg, scale)
    outlines = cv2.findContours(sprite.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    points = np.concatenate(outlines).reshape(-1, 2) @ matrix[:, :2].T
    matrix[:, 2] = margin_px - points.min(0)
    size = (np.ptp(points, axis=0) + 2 * margin_px + 1).astype(int).tolist()
    pixels = cv2.warpAffine(sprite.pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    return Sprite(pixels, cv2.warpAffine(sprite.mask, matrix, size))
