"""Looking through a line's recent crops, and correcting their classes. The line's thread never comes here."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import dropwhile, islice
from pathlib import Path

from ..errors import Cause, Conflict, EdgesortError
from ..journal.corrected_crops import CORRECTED, ItemCrop, crop_path, crop_paths, label_of, read_crop, write_crop
from ..journal.events import ItemRecord
from ..packs.pack import Pack
from .recent_crops import RecentCrops

log = logging.getLogger(__name__)

PAGE_CROPS = 24
SHOWN_CROPS = 8 * PAGE_CROPS  # can still be corrected, though newer ones have taken their places
MAX_CORRECTIONS = 2000  # of one pack
UNFIT = ("cut", "hidden", "picture", "pile")  # such a crop would teach a class wrongly


class Gallery:
    """It is of the pack in use."""

    def __init__(self, recent: RecentCrops, home: Path | None, pack: Callable[[], Pack]) -> None:
        self.changed_s = time.monotonic()  # when a correction last was
        self._recent, self._home, self._pack = recent, home, pack
        self._shown: dict[str, ItemCrop] = {}
        self._files: dict[str, Path] = {}
        self._listed: object = None
        self._lock = threading.Lock()

    def recent(self, wanted: Callable[[ItemRecord], bool], before: str | None) -> tuple[list[ItemCrop], bool]:
        """A page of crops, the newest first, and whether more follow. `before` is the id that ends the last page."""
        name, limit = self._pack().name, _number(before) if before else float("inf")
        crops = [each for each in self._recent.crops if _number(each.record["id"]) < limit]
        crops.sort(key=lambda each: -_number(each.record["id"]))
        return self._page(each for each in crops if each.record["product"] == name and wanted(each.record))

    def corrected(self, label: str | None, before: str | None) -> tuple[list[ItemCrop], bool]:
        """The same of those that have been corrected, to `label` if it is given."""
        with self._lock:
            paths = [path for path in reversed(self._index().values()) if label in (None, label_of(path))]
        if any(path.stem == before for path in paths):
            paths = list(dropwhile(lambda path: path.stem != before, paths))[1:]
        return self._page(_readable(paths))

    def corrections(self) -> dict[str, str]:
        """The class that each corrected item was given, by its id."""
        with self._lock:
            return {item_id: label_of(path) for item_id, path in self._index().items()}

    def correct(self, item_id: str, label: str | None, was: str | None) -> None:
        """Give an item a class, or with None take that back. `was` is the correction that the asker saw."""
        with self._lock:
            pack, files = self._pack(), self._index()
            old = files.get(item_id)
            if (now := label_of(old) if old else None) == label:
                return
            if now != was:
                raise Conflict(Cause("other_correction", "someone else has corrected that item meanwhile"))
            if label is not None:
                self._give(pack, item_id, label, old)
            elif old:
                old.unlink(missing_ok=True)
            self._listed, self.changed_s = None, time.monotonic()

    def _give(self, pack: Pack, item_id: str, label: str, old: Path | None) -> None:
        item = self._shown.get(item_id)
        if not self._home:
            raise EdgesortError(Cause("nothing_kept", "this replay runs beside the unit itself, so it keeps nothing"))
        if not old and not (item and item.record["product"] == pack.name):
            raise Conflict(Cause("crop_gone", "the unit no longer has that picture"))
        if label not in pack.labels:
            raise EdgesortError(f"the pack {pack.name} has no class {label!r}")
        if not old and len(self._files) >= MAX_CORRECTIONS:
            message = f"only {MAX_CORRECTIONS} are kept; take some back, or delete some in {self._home / CORRECTED}"
            raise Conflict(Cause("corrections_full", message, most=MAX_CORRECTIONS))
        if item and item.record["reason"] in UNFIT:
            raise EdgesortError("that picture does not show one whole item clearly, so it can't be taught from")
        path = crop_path(self._home / CORRECTED / pack.name, label, item_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        if old:
            old.rename(path)
        elif item:
            write_crop(path, item)

    def _index(self) -> dict[str, Path]:
        """The oldest first. It is read again when a folder has changed, since the files are also the user's."""
        if not self._home:
            return {}
        folder = self._home / CORRECTED / self._pack().name
        if (listed := [(each, each.stat().st_mtime_ns) for each in folder.glob("*")]) != self._listed:
            paths = sorted(crop_paths(folder), key=lambda path: path.stat().st_mtime_ns)
            self._files, self._listed = {path.stem: path for path in paths}, listed
        return self._files

    def _page(self, crops: Iterable[ItemCrop]) -> tuple[list[ItemCrop], bool]:
        page = list(islice(crops, PAGE_CROPS + 1))
        fresh = {each.record["id"]: each for each in page[:PAGE_CROPS]}
        with self._lock:
            older = [(item_id, each) for item_id, each in self._shown.items() if item_id not in fresh]
            self._shown = dict([*older, *fresh.items()][-SHOWN_CROPS:])
        return list(fresh.values()), len(page) > PAGE_CROPS


def _number(item_id: str) -> int:
    return int(item_id.rpartition("-")[2])


def _readable(paths: list[Path]) -> Iterator[ItemCrop]:
    for path in paths:
        try:
            yield read_crop(path)
        except EdgesortError as error:
            log.warning("%s", error)
