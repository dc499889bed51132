"""Photos with masks: DATA/images/NAME.* beside DATA/masks/NAME.*."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge.errors import EdgesortError
from edge.images import Image, list_images, read_image

from ...datasets import hold_out, read_each

TWINS = 0.8  # masks that overlap this much are of one item, edited or photographed twice


class Masked(NamedTuple):
    """White or blue in a mask marks fat or rot; any colour but black is part of the item."""

    photo: Image
    item: Image
    marked: Image


def read_masked(data: Path) -> tuple[list[Masked], list[Masked]]:
    """Those to train on, and those held out: every third item in name order, with all its photos."""
    masks = {path.stem: path for path in list_images(data / "masks")}
    items: list[tuple[np.ndarray, list[Masked]]] = []
    for path, photo in read_each(list_images(data / "images"), lambda path: path, "Reading masks"):
        if path.stem not in masks:
            raise EdgesortError(f"{path}: {data / 'masks'} has no mask of that name")
        mask = read_image(masks[path.stem]) > 127
        if mask.shape != photo.shape:
            raise EdgesortError(f"{masks[path.stem]}: is not the size of its photo")
        masked = Masked(photo, mask.max(2).astype(np.uint8), mask[..., 0].astype(np.uint8))
        x, y, width, height = cv2.boundingRect(masked.item) if masked.item.any() else (0, 0, 1, 1)
        shape = cv2.resize(masked.marked[y : y + height, x : x + width], (48, 48)) > 0
        twins = next((photos for other, photos in items if (shape & other).sum() > TWINS * (shape | other).sum()), None)
        if twins:
            twins.append(masked)
        else:
            items.append((shape, [masked]))
    if not items:
        raise EdgesortError(f"{data / 'images'}: has no pictures")
    train, held_out = hold_out([photos for _, photos in items], unordered=True)
    return [each for photos in train for each in photos], [each for photos in held_out for each in photos]
