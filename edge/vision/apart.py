"""Several large things that lie apart on a plain table."""

import cv2
import numpy as np

from ..images import Image
from .fit import resized
from .masks import Box, box_around, disc, nearest_part
from .segment import find_in_photo

SIDE_PX = 160  # of the longer side, at which they are looked for
GAP_PX = 3  # parts that are nearer than this are one thing, such as a bunch
LEAST_SHARE, LEAST_OF_LARGEST = 0.012, 0.3


def things_apart(photo: Image) -> list[tuple[Box, Image]]:
    """Largest first, each thing's box and its pixels, with its neighbours painted out.

    There are none unless two or more lie whole in view, with nothing as large cut by the photo's edge.
    """
    width, height = np.maximum(1, np.multiply(photo.shape[1::-1], SIDE_PX / max(photo.shape[:2]))).astype(int).tolist()
    small, mask = resized(photo, width, height), np.zeros((height, width), np.uint8)
    for blob in find_in_photo(small):
        cv2.fillPoly(mask, [blob.outline.astype(np.int32)], 1)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(cv2.dilate(mask, disc(GAP_PX)))
    areas = stats[1:, cv2.CC_STAT_AREA]
    least = max(LEAST_SHARE * mask.size, LEAST_OF_LARGEST * areas.max(initial=0))
    things = [1 + index for index in np.argsort(-areas) if areas[index] >= least]
    if len(things) < 2 or np.isin(np.r_[parts[0], parts[-1], parts[:, 0], parts[:, -1]], things).any():
        return []
    table, found = np.median(small[parts == 0], 0), []
    nearest = nearest_part(np.isin(parts, things).view(np.uint8))
    owners = cv2.resize(nearest.astype(np.uint8), photo.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    for thing in things:
        x1, y1, x2, y2 = box = box_around((parts == thing).view(np.uint8), photo)
        pixels = photo[y1:y2, x1:x2].copy()
        pixels[owners[y1:y2, x1:x2] != nearest[parts == thing][0]] = table
        found.append((box, pixels))
    return found
