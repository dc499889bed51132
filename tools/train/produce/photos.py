"""Reading the user's photos at the size that the networks take."""

from collections.abc import Sequence
from pathlib import Path

from edge.errors import EdgesortError
from edge.images import Image
from edge.vision.fit import fit_picture
from edge.vision.marbling import meat_region

from ...datasets import Photo, read_each, read_others
from .networks import INPUT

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


def fitted_others(folders: Sequence[Path]) -> list[Image]:
    return [fit_picture(picture, INPUT)[0] for picture in read_others(folders, INPUT.width_px)]
