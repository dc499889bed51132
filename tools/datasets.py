"""A user's folder of pictures, as it is: with `train` and `val` sub-folders, or with neither."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from edge.errors import EdgesortError
from edge.images import Image, ImageError, list_images, natural_key, read_image
from edge.progress import track

from .fingerprints import sifted

log = logging.getLogger(__name__)
T = TypeVar("T")

TRAIN_NAMES = ("train", "training", "训练集", "训练")
VAL_NAMES = ("val", "valid", "validation", "验证集", "验证", "test", "测试集", "测试")
HELD_OUT_SHARE = 0.15
VIDEOS = {".avi", ".h264", ".mkv", ".mov", ".mp4", ".webm"}
MAX_OTHERS = 500  # from each folder


class Photo(NamedTuple):
    path: Path
    label: str

    @property
    def truth(self) -> str:
        return self.label


@dataclass(frozen=True)
class Classes:
    labels: list[str]
    train: list[Photo]
    val: list[Photo]


def split_folders(data: Path) -> tuple[Path, Path | None]:
    """Where the training pictures are, and the held-out ones if the user has set some aside."""
    if not data.is_dir():
        raise EdgesortError(f"{data}: no such folder")
    folders = {path.name.lower(): path for path in data.iterdir() if path.is_dir()}
    train, val = (next((folders[n] for n in names if n in folders), None) for names in (TRAIN_NAMES, VAL_NAMES))
    return (train, val) if train else (data, None)


def hold_out(
    samples: Sequence[T], kind_of: Callable[[T], Hashable] = lambda _: None, *, unordered: bool = False
) -> tuple[list[T], list[T]]:
    """Those to train on, and the first few of each kind: names follow time, so a random split would part near-twins.

    Samples that are `unordered` are whole items, of which there are few, so every third is held out.
    """
    kinds = defaultdict(list)
    for index, sample in enumerate(samples):
        kinds[kind_of(sample)].append(index)
    held: set[int] = set()
    for each in kinds.values():
        held.update(each[2::3] if unordered else each[: min(len(each) - 1, max(1, round(HELD_OUT_SHARE * len(each))))])
    return [each for i, each in enumerate(samples) if i not in held], [samples[i] for i in sorted(held)]


def class_photos(folder: Path) -> dict[str, list[Photo]]:
    """The pictures under each sub-folder, whose name is their label."""
    found: dict[str, list[Photo]] = {}
    paths = list_images(folder, recursive=True)
    for path in paths:
        if path.parent != folder:
            label = path.relative_to(folder).parts[0]
            found.setdefault(label, []).append(Photo(path, label))
    if video := next((path for path in folder.glob("[!._]*/[!.]*") if path.suffix.lower() in VIDEOS), None):
        cause = f"{video}: a class folder takes pictures; save the video's frames there: ffmpeg -i VIDEO %06d.png"
        if video.parent.name not in found:
            raise EdgesortError(cause)
        log.warning("left out %s", cause)
    if not found:
        raise EdgesortError(f"{folder}: no class folders with pictures; put each class in a folder of its name")
    if loose := sum(path.parent == folder for path in paths):
        log.warning("%s: left out %d pictures that are in no class folder", folder, loose)
    if garbled := [label for label in found if not label.isprintable()]:
        raise EdgesortError(f"{folder}: the folder name {garbled[0]!a} is not plain UTF-8 text; rename it")
    return found


def read_classes(data: Path) -> Classes:
    """For training. Without a `val` folder, each class is split."""
    train_folder, val_folder = split_folders(data)
    train = class_photos(train_folder)
    if len(train) < 2:
        raise EdgesortError(f"{train_folder}: has only the class {next(iter(train))!r}; training needs two or more")
    labels = sorted(train, key=lambda label: natural_key(Path(label)))
    photos = [photo for photos in train.values() for photo in photos]
    if val_folder:
        val = class_photos(val_folder)
        if unknown := [label for label in val if label not in train]:
            raise EdgesortError(f"{val_folder / unknown[0]}: {train_folder} has no such class; add it, or rename this")
        sides = photos, [photo for photos in val.values() for photo in photos]
    else:
        log.info("%s has no val folder: holding out the first %.0f%% of each class", data, 100 * HELD_OUT_SHARE)
        sides = hold_out(photos, lambda photo: photo.label)
    classes = Classes(labels, *sifted(*sides))
    if lost := set(labels) - {photo.label for photo in classes.train}:
        raise EdgesortError(f"{train_folder / min(lost)}: each of its pictures is in another class too; sort them")
    return classes


def read_others(folders: Sequence[Path], short_side_px: int) -> Iterator[Image]:
    """Pictures of what is not the product, evenly through each folder, and only from `train` if it has one."""
    paths = []
    for folder in folders:
        if not (found := list_images(split_folders(folder)[0], recursive=True)):
            raise EdgesortError(f"--others {folder}: has no pictures")
        paths += found[:: 1 + len(found) // MAX_OTHERS]
    return (picture for _, picture in read_each(paths, Path, "Reading other things", short_side_px=short_side_px))


def read_each(
    samples: Sequence[T], path_of: Callable[[T], Path], description: str, *, short_side_px: int | None = None
) -> Iterator[tuple[T, Image]]:
    """Each sample with its picture. One that can't be read is named and left out."""
    for sample in track(samples, description):
        try:
            yield sample, read_image(path_of(sample), short_side_px=short_side_px)
        except ImageError as error:
            log.warning("left out %s", error)
