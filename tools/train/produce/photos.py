"""Reading the user's photos at the size that the networks take."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge.errors import EdgesortError
from edge.images import Image, list_images
from edge.vision.fit import fit_picture
from edge.vision.marbling import meat_region

from ...datasets import Photo, read_each, split_folders
from .networks import INPUT

MAX_OTHERS = 400  # from each folder
READ_PX = 3 * INPUT.width_px


def read_fitted(photos: Sequence[Photo], labels: list[str], *, meat: bool = False) -> list[tuple[Image, int]]:
    """Each photo as the grader shows it to the model, with its class."""
    fitted = []
    for photo, picture in read_each(photos, lambda photo: photo.path, "Reading", short_side_px=READ_PX):
        x1, y1, x2, y2 = meat_region(picture) if meat else (0, 0, None, None)
        fitted.append((fit_picture(picture[y1:y2, x1:x2], INPUT)[0], labels.index(photo.label)))
    if missing := [label for index, label in enumerate(labels) if index not in {each for _, each in fitted}]:
        raise EdgesortError(f"none of the photos of the class {missing[0]!r} could be read")
    return fitted


def read_others(folders: Sequence[Path]) -> list[Image]:
    """Photos of what is not the product, evenly through each folder, and only from `train` if it has one."""
    paths = []
    for folder in folders:
        if not (found := list_images(split_folders(folder)[0], recursive=True)):
            raise EdgesortError(f"--others {folder}: has no pictures")
        paths += [found[index] for index in np.linspace(0, len(found) - 1, min(len(found), MAX_OTHERS)).astype(int)]
    pictures = read_each(paths, lambda path: path, "Reading other things", short_side_px=INPUT.width_px)
    return [fit_picture(picture, INPUT)[0] for _, picture in pictures]
