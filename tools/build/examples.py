"""Some of the user's photos as they were taken, with what their folders or label files say is in them."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import PIL.Image

from edge.errors import EdgesortError
from edge.images import Image, ImageError, list_images, read_image
from edge.packs.pack import Manifest
from edge.packs.tasks import task_for
from edge.vision.boxes import Floats
from edge.vision.warp import resized

from ..labels.folder import read_labelled
from .sample import mixed

log = logging.getLogger(__name__)

MAX_PHOTOS, MAX_BOXED_PHOTOS = 200, 60
MIN_SIDE_PX = 256  # large photos are shrunk, but no further than an item can still be outlined


@dataclass(frozen=True)
class Example:
    photo: Image
    names: list[str]  # that of its folder, or that of each box
    boxes: Floats = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    shrunk_by: float = 1  # known for a photo in a class folder


def read_examples(folder: Path, manifest: Manifest) -> list[Example]:
    """Drawn evenly from the sub-folders. For a detector, only photos with labelled boxes."""
    side_px = max(MIN_SIDE_PX, manifest.input.width_px, manifest.input.height_px)
    read, most = (_with_boxes, MAX_BOXED_PHOTOS) if task_for(manifest).gives_boxes else (_in_folders, MAX_PHOTOS)
    return list(itertools.islice(read(folder, side_px), most))


def _in_folders(folder: Path, side_px: int) -> Iterator[Example]:
    for path in mixed(list_images(folder, recursive=True)):
        with suppress(ImageError):  # reading the sample reports it
            photo = _shrunk(read_image(path, short_side_px=side_px), side_px)
            with PIL.Image.open(path) as header:
                shrunk_by = max(header.size) / max(photo.shape[:2])
            yield Example(photo, [path.absolute().parent.name], shrunk_by=shrunk_by)


def _with_boxes(folder: Path, side_px: int) -> Iterator[Example]:
    try:
        labelled = read_labelled(folder)
    except EdgesortError as error:  # a build needs no labels
        log.debug("No boxes to check against: %s", error)
        return
    photos = {each.path: each for each in labelled.train + labelled.val if each.shapes}
    for each in map(photos.__getitem__, mixed(list(photos))):
        with suppress(ImageError):
            photo = _shrunk(each.read(side_px), side_px)
            boxes = np.array([shape.box for shape in each.shapes]) * np.tile(
                np.divide(photo.shape[1::-1], each.size_px), 2
            )
            yield Example(photo, [shape.label for shape in each.shapes], boxes.astype(np.float32))


def _shrunk(photo: Image, side_px: int) -> Image:
    by = min(photo.shape[:2]) // side_px
    return resized(photo, photo.shape[1] // by, photo.shape[0] // by) if by > 1 else photo
