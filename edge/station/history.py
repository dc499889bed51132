"""Photos and their results on disk, within a size cap.

An entry is the files `<UTC time>-<number>.*`. The number orders them, since a unit with no network may start with
its clock in the past. The oldest go first, but never one that was corrected: that is someone's work.
"""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

import cv2
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from ..errors import EdgesortError
from ..files import write_atomically
from ..images import Image
from ..journal.journal import Report
from ..vision.fit import resized
from .entry import Correction, Entry

log = logging.getLogger(__name__)

FORMAT = 1
PHOTO, OTHER_SIDE, THUMBNAIL, RESULT, CORRECTIONS = "jpg", "other.jpg", "small.jpg", "json", "corrections.json"
PICTURES = (PHOTO, OTHER_SIDE, THUMBNAIL)
FILE_NAME = re.compile(r"(\d{8}T\d{6}Z-(\d+))\.([a-z.]+)")
KEPT_PX, THUMBNAIL_PX = 2048, 192  # along the longer side
BLOCK_BYTES = 4096
ENTRY, CORRECTION_LIST = TypeAdapter(Entry), TypeAdapter(list[Correction])


class NotKept(EdgesortError):
    def __init__(self) -> None:
        super().__init__("that is not in the history")


def size_within(picture: Image, longest_px: int) -> tuple[int, int]:
    scale = min(1, longest_px / max(picture.shape[:2]))
    return max(1, round(picture.shape[1] * scale)), max(1, round(picture.shape[0] * scale))


def jpeg_within(picture: Image, longest_px: int) -> bytes:
    """Pixels alone, so that a phone's GPS position is never stored or passed on."""
    size_px = size_within(picture, longest_px)
    small = picture if size_px == picture.shape[1::-1] else resized(picture, *size_px)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


class History:
    """Any thread may call anything."""

    def __init__(self, folder: Path, max_bytes: int, report: Report) -> None:
        self.max_bytes = max_bytes
        self.corrections: dict[str, list[Correction]] = {}  # replaced, not changed, so that it is read with no lock
        self._folder, self._report = folder, report
        self._disk = threading.Lock()
        self._sizes: dict[str, dict[str, int]] = {}  # by entry, oldest first, and by kind of file
        self.used_bytes = 0
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._check_format()
        self._numbers = count(self._scan() + 1)
        self._make_room(0)

    def new_id(self, time: str) -> str:
        return f"{re.sub('[-:]', '', time[:19])}Z-{next(self._numbers)}"

    def add(self, entry: Entry, photos: list[Image]) -> None:
        """Returns before the disk is touched, yet whatever is called next finds the entry. A failure is an alarm."""
        self._disk.acquire()
        threading.Thread(target=self._save, args=(entry, photos), name="history").start()

    def close(self) -> None:
        with self._disk:
            pass

    def entries(self, before: str | None = None) -> Iterator[Entry]:
        """Newest first, from the one that came before the entry `before`."""
        with self._disk:
            ids = list(self._sizes)
        if before:
            ids = ids[: ids.index(before)] if before in ids else []
        for entry_id in reversed(ids):
            with suppress(NotKept):
                yield self.entry(entry_id)

    def entry(self, entry_id: str) -> Entry:
        try:
            return ENTRY.validate_json(self.read(entry_id, RESULT))
        except ValidationError as error:
            raise NotKept from error

    def read(self, entry_id: str, kind: str) -> bytes:
        with self._disk, suppress(FileNotFoundError):
            if kind in self._sizes.get(entry_id, ()):
                return self._path(entry_id, kind).read_bytes()
        raise NotKept

    def corrected_labels(self, entry_id: str) -> dict[int, str]:
        """By the item's index."""
        return {each["item"]: each["label"] for each in self.corrections.get(entry_id, [])}

    def correct(self, entry: Entry, index: int, label: str | None) -> None:
        """Set an item's true label, which may confirm the model's. None withdraws it."""
        entry_id, item = entry["id"], entry["items"][index]
        with self._disk:
            if entry_id not in self._sizes:
                raise NotKept
            kept = [each for each in self.corrections.get(entry_id, []) if each["item"] != index]
            if label is not None:
                self._check_share(entry_id)
                kept.append(
                    Correction(
                        item=index,
                        label=label,
                        was=item["label"],
                        was_unsure=item["unsure"],
                        product=entry["product"],
                        lot_id=entry["lot_id"],
                    )
                )
            if kept:
                self._write(entry_id, CORRECTIONS, to_json(kept))
            else:
                self._remove(entry_id, CORRECTIONS)
            self.corrections = {key: each for key, each in (self.corrections | {entry_id: kept}).items() if each}
            self._make_room(0)

    def _check_share(self, entry_id: str) -> None:
        held_bytes = sum(sum(self._sizes[each].values()) for each in {*self.corrections, entry_id})
        if entry_id not in self.corrections and held_bytes > self.max_bytes / 2:
            raise EdgesortError("corrected photos fill half of the history; raise history.max_mb to correct more")

    def _check_format(self) -> None:
        mark = self._folder / "format"
        if not mark.exists():
            write_atomically(mark, f"{FORMAT}\n".encode())
        elif (found := mark.read_text(errors="replace").strip()) != str(FORMAT):
            raise EdgesortError(
                f"{self._folder}: format {found[:20]!r} is not format {FORMAT}, which this release reads; "
                "upgrade edgesort, or move that folder away"
            )

    def _scan(self) -> int:
        """Returns the highest number in use."""
        found = []
        for path in self._folder.iterdir():
            if match := FILE_NAME.fullmatch(path.name):
                found.append((int(match[2]), match[1], match[3], path.stat().st_size))
            elif path.name.startswith(".") and FILE_NAME.match(path.name, 1):  # a write that a power cut ended
                path.unlink()
        for _, entry_id, kind, size in sorted(found):
            self._count(entry_id, kind, size)
            if kind == CORRECTIONS:
                try:
                    self.corrections[entry_id] = CORRECTION_LIST.validate_json(self.read(entry_id, kind))
                except ValidationError:
                    log.warning("%s is damaged, and is ignored", self._path(entry_id, kind))
        return max(found)[0] if found else 0

    def _save(self, entry: Entry, photos: list[Image]) -> None:
        try:
            files = {kind: jpeg_within(photo, KEPT_PX) for kind, photo in zip(PICTURES[:2], photos, strict=False)}
            files |= {THUMBNAIL: jpeg_within(photos[0], THUMBNAIL_PX), RESULT: to_json(entry)}  # the result last
            if not self._make_room(sum(_on_disk(len(data)) for data in files.values())):
                self._report("history", "the history has no room for a photo; raise history.max_mb", fault=True)
                return
            for kind, data in files.items():
                self._write(entry["id"], kind, data)
            self._report("history", None)
        except OSError as error:
            self._report("history", f"photos can't be stored: {error.strerror}", fault=True)
        finally:
            self._disk.release()

    def _make_room(self, needed_bytes: int) -> bool:
        """Removes nothing if that would not be enough."""
        excess_bytes, going = self.used_bytes + needed_bytes - self.max_bytes, []
        for entry_id, sizes in self._sizes.items():
            if excess_bytes <= 0:
                break
            if CORRECTIONS not in sizes:
                going.append(entry_id)
                excess_bytes -= sum(sizes.values())
        if needed_bytes and excess_bytes > 0:
            return False
        for entry_id in going:
            for kind in (RESULT, *self._sizes[entry_id]):
                self._remove(entry_id, kind)
            del self._sizes[entry_id]
        return True

    def _path(self, entry_id: str, kind: str) -> Path:
        return self._folder / f"{entry_id}.{kind}"

    def _write(self, entry_id: str, kind: str, data: bytes) -> None:
        write_atomically(self._path(entry_id, kind), data)
        self._count(entry_id, kind, len(data))

    def _remove(self, entry_id: str, kind: str) -> None:
        self._path(entry_id, kind).unlink(missing_ok=True)
        self.used_bytes -= self._sizes[entry_id].pop(kind, 0)

    def _count(self, entry_id: str, kind: str, size_bytes: int) -> None:
        sizes = self._sizes.setdefault(entry_id, {})
        self.used_bytes += _on_disk(size_bytes) - sizes.get(kind, 0)
        sizes[kind] = _on_disk(size_bytes)


def _on_disk(size_bytes: int) -> int:
    return -(-size_bytes // BLOCK_BYTES) * BLOCK_BYTES
