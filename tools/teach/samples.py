"""The folder in which teaching keeps its work, so that it can go on after an interruption or on another machine.

`takes/` holds what was filmed, and `items/` a picture of each item in the folder of its class. Those pictures are
the user's to move and to delete. `samples.json` says which takes are in use, and how their items were cut out.
"""

import fcntl
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel, ValidationError

from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.images import list_images
from edge.sorting.sizes import ItemSize
from edge.vision.blob import Blob
from edge.vision.crop import Crop
from edge.vision.learnt_segmenter import LearntBelt
from edge.vision.segment import find_in_photo

from ..datasets import read_each
from .cutting import Cut
from .takes import INDEX, Take

log = logging.getLogger(__name__)

STATE, TAKES, ITEMS, OLD_ITEMS, NEW_ITEMS = "samples.json", "takes", "items", ".items.old", ".items.new"
LOOKS_LIKE = "looks like "


class SampleItem(BaseModel):
    """An item that was cut out."""

    take: str
    label: str  # as it was filmed
    along_mm: float
    across_mm: float
    reach_mm: float  # another cut of the same item lies no further away
    outline: list[tuple[float, float]]
    rim_px: float


class Finder(BaseModel):
    made_from: str  # the takes and the options
    belt: LearntBelt | None  # None where the belt is plain
    usual_px: list[tuple[float, float, float]]  # the `Size` of each take of a class


class State(BaseModel):
    format: Literal[1] = 1
    takes: list[str] = []
    finder: Finder | None = None
    cut_with: str | None = None  # that finder's `made_from`
    item: ItemSize | None = None
    entries: dict[str, SampleItem] = {}  # by the file's name, in the order that they passed


class Sampled(NamedTuple):
    path: Path
    label: str
    crop: Crop
    chosen: bool  # the user put it in this class


class Samples:
    def __init__(self, folder: Path) -> None:
        self.folder, path = folder, folder / STATE
        try:
            self.state = State.model_validate_json(path.read_bytes()) if path.exists() else State()
        except ValidationError as error:
            raise EdgesortError(f"{path}: damaged, or from a later release; delete it, and teach again") from error

    def save(self) -> None:
        write_atomically(self.folder / STATE, self.state.model_dump_json().encode())

    @property
    def all_takes(self) -> list[Take]:
        """The oldest first."""
        indexes = sorted((self.folder / TAKES).glob(f"*/{INDEX}"), key=lambda path: path.stat().st_mtime_ns)
        return [Take.open(path.parent) for path in indexes]

    @property
    def takes(self) -> list[Take]:
        """Those in use."""
        by_name = {take.facts.name: take for take in self.all_takes}
        return [by_name[name] for name in self.state.takes if name in by_name]

    def store(self, cuts: Sequence[tuple[Take, list[Cut]]], item: ItemSize, made_from: str) -> None:
        """Replace the items. What the user has moved, deleted or added stays so."""
        (items, old, new), state = (self.folder / name for name in (ITEMS, OLD_ITEMS, NEW_ITEMS)), self.state
        if old.exists() and not items.exists():  # interrupted between the two renames below
            old.rename(items)
        for leftover in (old, new):
            shutil.rmtree(leftover, ignore_errors=True)
        files = self._files(items)
        labels = {path.name: label for path, label in files}
        changed = [(each, labels.get(name)) for name, each in state.entries.items() if labels.get(name) != each.label]
        entries = {}
        for take, found in cuts:
            assert take.facts.label
            for number, cut in enumerate(found, 1):
                entries[name := f"{take.facts.name}-{number:05}.png"] = entry = _entry(take, take.facts.label, cut)
                label = next((now for before, now in changed if files and _is_same(before, entry)), entry.label)
                if label:
                    (new / label).mkdir(parents=True, exist_ok=True)
                    (new / label / name).write_bytes(cv2.imencode(".png", cut.crop.pixels)[1])
        for path, label in files:
            if path.name not in state.entries:
                (new / label).mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, new / label)
        state.entries, state.item, state.cut_with = entries, item, made_from
        new.mkdir(exist_ok=True)
        if items.exists():
            items.rename(old)
        self.save()
        new.rename(items)
        shutil.rmtree(old, ignore_errors=True)

    def items(self) -> list[Sampled]:
        """As the user has left them, in the order that they passed. A picture that they added shows one item."""
        entries, found = self.state.entries, []
        order = {name: place for place, name in enumerate(entries)}
        files = sorted(self._files(self.folder / ITEMS), key=lambda file: order.get(file[0].name, len(order)))
        for (path, label), pixels in read_each(files, lambda file: file[0], "Reading the items"):
            if entry := entries.get(path.name):
                blob = Blob.around(np.array(entry.outline, np.float32), entry.rim_px)
                found.append(Sampled(path, label, Crop(pixels, blob), label != entry.label))
            elif blobs := find_in_photo(pixels):
                found.append(Sampled(path, label, Crop(pixels, blobs[0]), True))
            else:
                log.warning("left out %s: no item found", path)
        return found

    def set_apart(self, item: Sampled, looks_like: str | None) -> Sampled:
        """Put a doubted item's picture in a folder within its class's, where it is easy to find; or take it out."""
        folder = self.folder / ITEMS / item.label / (LOOKS_LIKE + looks_like if looks_like else "")
        if folder == (before := item.path.parent) or not (looks_like or before.name.startswith(LOOKS_LIKE)):
            return item
        folder.mkdir(exist_ok=True)
        moved = item._replace(path=item.path.rename(folder / item.path.name))
        if not any(before.iterdir()):
            before.rmdir()
        return moved

    @staticmethod
    def _files(folder: Path) -> list[tuple[Path, str]]:
        paths = list_images(folder, recursive=True) if folder.is_dir() else []
        return [(path, path.relative_to(folder).parts[0]) for path in paths if path.parent != folder]


@contextmanager
def open_samples(folder: Path) -> Iterator[Samples]:
    """For this process alone."""
    if folder.exists() and not (folder / TAKES).is_dir() and (folder.is_file() or any(folder.iterdir())):
        raise EdgesortError(f"{folder}: holds something other than samples; name a new folder with --samples")
    (folder / TAKES).mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise EdgesortError(f"{folder}: another `edgesort teach` is at work in it; wait for that to end") from error
        for take in (folder / TAKES).glob("[0-9a-f]" * 8):
            if not (take / INDEX).exists():  # the power failed while it was filmed
                shutil.rmtree(take)
        yield Samples(folder)


def _entry(take: Take, label: str, cut: Cut) -> SampleItem:
    blob = cut.crop.blob
    return SampleItem(
        take=take.facts.name,
        label=label,
        along_mm=cut.along_mm,
        across_mm=cut.across_mm,
        reach_mm=blob.width_px * take.facts.geometry.mm_per_px / 3,
        outline=blob.outline.astype(float).round(1).tolist(),
        rim_px=cut.crop.rim_px,
    )


def _is_same(one: SampleItem, other: SampleItem) -> bool:
    gap_mm = max(abs(one.along_mm - other.along_mm), abs(one.across_mm - other.across_mm))
    return one.take == other.take and gap_mm < one.reach_mm
