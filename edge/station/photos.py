"""The history's photos, within a size cap.

A photo is the files `<UTC time>-<number>.*`. The number orders them, since a unit with no network may start with its
clock in the past. The oldest go first, but corrected ones are someone's work, and may hold up to half of the cap.
"""

import re
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2
from pydantic_core import to_json

from ..errors import Cause, EdgesortError
from ..files import write_atomically
from ..images import Image, size_within
from ..vision.fit import resized
from .entry import PhotoResult

PHOTO, OTHER_SIDE, THUMBNAIL, RESULT = "jpg", "other.jpg", "small.jpg", "json"
PICTURES = (PHOTO, OTHER_SIDE, THUMBNAIL)
FILE_NAME = re.compile(r"(\d{8}T\d{6}Z-(\d+))\.([a-z.]+)")
KEPT_PX, THUMBNAIL_PX = 2048, 192  # along the longer side
BLOCK_BYTES = 4096
SPARE_BYTES = 20_000_000  # of the disk, which photos leave to the rows and the journal


class NotKept(EdgesortError):
    def __init__(self) -> None:
        super().__init__(Cause("not_kept", "that is not in the history"))


def jpeg_within(picture: Image, longest_px: int) -> bytes:
    """Pixels alone, so that a phone's GPS position is never stored or passed on."""
    size_px = size_within(picture, longest_px)
    small = picture if size_px == picture.shape[1::-1] else resized(picture, *size_px)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


class PhotoFolder:
    """Any thread may call anything."""

    def __init__(self, folder: Path, max_bytes: int, tell: Callable[[str | None], None]) -> None:
        """`tell` hears why a photo was not stored, or None when one was."""
        self.max_bytes, self.used_bytes, self.highest_number = max_bytes, 0, 0
        self.corrected: frozenset[str] = frozenset()
        self._folder, self._tell = folder, tell
        self._disk = threading.Lock()
        self._sizes: dict[str, dict[str, int]] = {}  # by entry, oldest first, and by kind of file
        self._saving: str | None = None
        self._scan()

    def __contains__(self, entry_id: str) -> bool:
        return entry_id == self._saving or PHOTO in self._sizes.get(entry_id, ())

    @property
    def crowded(self) -> bool:
        """Whether corrected photos are past their half, so that the newest of them will go in their turn."""
        return sum(sum(self._sizes.get(each, {}).copy().values()) for each in self.corrected) > self.max_bytes / 2

    def ids(self) -> list[str]:
        with self._disk:
            return list(self._sizes)

    def add(self, result: PhotoResult, photos: list[Image]) -> None:
        """Returns before the disk is touched, yet whatever is called next finds the photo."""
        self._disk.acquire()
        self._saving = result["id"]
        threading.Thread(target=self._save, args=(result, photos), name="photos").start()

    def read(self, entry_id: str, kind: str) -> bytes:
        with self._disk, suppress(FileNotFoundError):
            if kind in self._sizes.get(entry_id, ()):
                return self.path(entry_id, kind).read_bytes()
        raise NotKept

    def path(self, entry_id: str, kind: str) -> Path:
        return self._folder / f"{entry_id}.{kind}"

    def trim(self) -> None:
        with self._disk:
            self._make_room(0)

    def close(self) -> None:
        with self._disk:
            pass

    def _scan(self) -> None:
        found = []
        for path in self._folder.iterdir():
            if match := FILE_NAME.fullmatch(path.name):
                found.append((int(match[2]), match[1], match[3], path.stat().st_size))
            elif path.name.startswith(".") and FILE_NAME.match(path.name, 1):  # a write that a power cut ended
                path.unlink()
        for number, entry_id, kind, size in sorted(found):
            self.highest_number = number
            self._count(entry_id, kind, size)

    def _save(self, result: PhotoResult, photos: list[Image]) -> None:
        try:
            files = {kind: jpeg_within(photo, KEPT_PX) for kind, photo in zip(PICTURES[:2], photos, strict=False)}
            files |= {THUMBNAIL: jpeg_within(photos[0], THUMBNAIL_PX), RESULT: to_json(result)}
            self._tell(self._write(result["id"], files))
        except OSError as error:
            self._tell(Cause("photos_unsaved", f"photos can't be stored: {error.strerror}"))
        finally:
            self._saving = None
            self._disk.release()

    def _write(self, entry_id: str, files: dict[str, bytes]) -> str | None:
        if not self._make_room(sum(_on_disk(len(data)) for data in files.values())):
            return Cause("photos_no_room", "the history has no room for a photo; raise history.max_mb")
        if shutil.disk_usage(self._folder).free < SPARE_BYTES:
            return Cause("photos_unsaved", "photos can't be stored: the disk is nearly full")
        for kind, data in files.items():
            write_atomically(self.path(entry_id, kind), data)
            self._count(entry_id, kind, len(data))
        return None

    def _make_room(self, needed_bytes: int) -> bool:
        """Removes nothing if that would not be enough."""
        excess_bytes, held_bytes, going = self.used_bytes + needed_bytes - self.max_bytes, 0, []
        for entry_id, sizes in self._sizes.items():
            if excess_bytes <= 0:
                break
            # With nothing needed, the cap has just been lowered, and that alone costs no corrected photo.
            if entry_id in self.corrected and (held_bytes < self.max_bytes / 2 or not needed_bytes):
                held_bytes += sum(sizes.values())
            else:
                going.append(entry_id)
                excess_bytes -= sum(sizes.values())
        if needed_bytes and excess_bytes > 0:
            return False
        for entry_id in going:
            for kind in list(self._sizes[entry_id]):
                self.path(entry_id, kind).unlink(missing_ok=True)
                self.used_bytes -= self._sizes[entry_id].pop(kind)
            del self._sizes[entry_id]
        return True

    def _count(self, entry_id: str, kind: str, size_bytes: int) -> None:
        sizes = self._sizes.setdefault(entry_id, {})
        self.used_bytes += _on_disk(size_bytes) - sizes.get(kind, 0)
        sizes[kind] = _on_disk(size_bytes)


def _on_disk(size_bytes: int) -> int:
    return -(-size_bytes // BLOCK_BYTES) * BLOCK_BYTES
