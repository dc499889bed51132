"""Whether a folder's items can be cut out of their photos."""

import logging
from pathlib import Path

import cv2
import numpy as np

from edge.images import Image, list_images
from edge.vision.segment import find_in_photo

from ..datasets import read_each, split_folders

log = logging.getLogger(__name__)

SAMPLED = 25
SMOOTH = 0.96  # of its convex hull that an outline fills
MAX_AT_RIM = 0.1


def network_for(data: Path) -> str:
    paths = list_images(split_folders(data)[0], recursive=True)
    sample = read_each(paths[:: 1 + len(paths) // SAMPLED], Path, "Looking at the backgrounds", short_side_px=300)
    cluttered = [_is_cluttered(photo) for _, photo in sample]
    if 2 * sum(cluttered) <= len(cluttered):
        return "cutout"
    log.info("%s: most backgrounds are not plain, so whole photos are learnt (--network photo)", data)
    return "photo"


def _is_cluttered(photo: Image) -> bool:
    """What is then taken for items is ragged, and runs out of the picture."""
    if not (blobs := find_in_photo(photo)):
        return False
    found, inset = np.zeros(photo.shape[:2], np.uint8), min(photo.shape[:2]) // 50
    for blob in blobs:
        cv2.fillPoly(found, [blob.outline.astype(np.int32)], 1)
    at_rim = np.r_[found[inset], found[-1 - inset], found[:, inset], found[:, -1 - inset]].mean()
    return bool(at_rim > MAX_AT_RIM and blobs[0].area_px < SMOOTH * cv2.contourArea(cv2.convexHull(blobs[0].outline)))
