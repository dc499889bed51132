"""Reading files within a limit, writing them to survive a power cut, and where a unit keeps them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import EdgesortError


def read_bytes(path: Path, max_mb: int, kind: type[EdgesortError] = EdgesortError) -> bytes:
    """A larger file is refused unread. A pipe or a device states no size, so it is read up to the limit."""
    try:
        size, most = path.stat().st_size, max_mb << 20
        with path.open("rb") as file:
            if size <= most and len(data := file.read(size or most + 1)) <= most:
                return data
    except OSError as error:
        raise kind(f"{path}: {error.strerror}") from error
    raise kind(f"{path}: larger than the limit of {max_mb} MB")


def read_text(path: Path, max_mb: int) -> str:
    try:
        return read_bytes(path, max_mb).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise EdgesortError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def write_atomically(path: Path, data: bytes | Iterator[bytes], mode: int = 0o644) -> None:
    """After a crash at any point, `path` holds either its old bytes or all of the new ones, which may come in parts."""
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.writelines(data if isinstance(data, Iterator) else [data])
            os.fchmod(handle, mode)
            file.flush()
            os.fsync(handle)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    sync(path.parent)


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def state_folder() -> Path:
    """Where a unit keeps its state. The folder may not exist yet."""
    if systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(systemd.split(":")[0])
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "edgesort"


@contextmanager
def temporary_state() -> Iterator[Path]:
    """A state folder for this process and its children, so that a trial leaves a real unit's journal alone."""
    before = os.environ.get("STATE_DIRECTORY", "")
    with tempfile.TemporaryDirectory(prefix="edgesort-") as folder:
        os.environ["STATE_DIRECTORY"] = folder
        try:
            yield Path(folder)
        finally:
            os.environ["STATE_DIRECTORY"] = before
