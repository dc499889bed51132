"""The images that a build calibrates and checks on. A pack keeps them, so that a unit can rebuild it unaided."""

import hashlib
import itertools
import logging
import shutil
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from edge.errors import EdgesortError
from edge.images import Image, ImageError, decode_image, list_images, read_image
from edge.packs.pack import Manifest
from edge.progress import track
from edge.vision.fit import fit_photo
from edge.vision.inputs import Input

from .hints import label_of

log = logging.getLogger(__name__)

MIN_IMAGES = 64
PIXEL_BUDGET = 24_000_000  # sets how many are used, within IMAGE_COUNTS
IMAGE_COUNTS = (200, 1000)
CALIBRATION_SHARE = 4  # one image in this many
JPEG = [cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


@dataclass(frozen=True)
class Sample:
    """Distinct images, fitted to the input. `files` holds the same images as they are kept."""

    images: Image
    folders: list[str]  # the name of the folder that each came from, which may be its label
    files: list[bytes]
    suffix: str

    @property
    def calibration(self) -> Image:
        return self.images[: len(self.images) // CALIBRATION_SHARE]

    @property
    def held_out(self) -> slice:
        return slice(len(self.calibration), None)

    def save(self, folder: Path) -> None:
        """Replace `folder`. A crash leaves the old sample or the new one whole, under a name that says which."""
        new, old = (folder.with_name(f".{folder.name}.{age}") for age in ("new", "old"))
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
        for index, (name, data) in enumerate(zip(self.folders, self.files, strict=True)):
            (new / name).mkdir(parents=True, exist_ok=True)
            (new / name / f"{index:04}{self.suffix}").write_bytes(data)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
        shutil.rmtree(old, ignore_errors=True)


def read_sample(folder: Path, manifest: Manifest, *, kept: bool = False, least: int = MIN_IMAGES) -> Sample:
    """Draw evenly from the sub-folders. `kept` says that `Sample.save` wrote the folder."""
    spec = manifest.input
    paths = list_images(folder, recursive=True)
    paths = sorted(paths, key=lambda path: path.name) if kept else mixed(paths)
    wanted = int(np.clip(PIXEL_BUDGET // (spec.width_px * spec.height_px), *IMAGE_COUNTS))
    suffix = ".png" if spec.fit == "cutout" else ".jpg"  # JPEG would smear a cutout's edge
    sources: dict[bytes, str] = {}
    skipped = []
    label_in = cache(partial(label_of, labels=manifest.labels))
    for path in track(paths, "Reading images"):
        try:
            sources.setdefault(_fitted_file(path, spec, suffix, kept), label_in(path.parent.name) or "")
        except ImageError as error:
            skipped.append(error)
        if len(sources) == wanted:
            break
    skips = f"skipped {len(skipped)}, such as {skipped[0]}" if skipped else ""
    if len(sources) < least:
        raise EdgesortError(
            f"{folder}: too few images for a verdict: {len(sources)} usable and distinct, and the check needs "
            f"{least} or more{skips and '; '}{skips}"
        )
    if skips:
        log.warning("%s: %s", folder, skips)
    return Sample(np.stack([decode_image(data) for data in sources]), list(sources.values()), list(sources), suffix)


def mixed(paths: list[Path]) -> list[Path]:
    """Each folder in turn, shuffled by name: neighbours are often near copies."""
    groups = defaultdict(list)
    for path in sorted(paths, key=lambda path: hashlib.sha256(bytes(Path(*path.parts[-2:]))).digest()):
        groups[path.parent].append(path)
    return [path for turn in itertools.zip_longest(*groups.values()) for path in turn if path]


def _fitted_file(path: Path, spec: Input, suffix: str, kept: bool) -> bytes:
    photo = read_image(path, short_side_px=None if spec.fit == "cutout" else max(spec.width_px, spec.height_px))
    if kept and photo.shape[:2] == (spec.height_px, spec.width_px):
        return path.read_bytes()
    fitted = fit_photo(photo, spec)
    if fitted is None:
        raise ImageError(f"{path}: no item found")
    return cv2.imencode(suffix, fitted, JPEG if suffix == ".jpg" else [])[1].tobytes()
