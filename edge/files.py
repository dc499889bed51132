"""Files that must survive a power cut, and where a unit keeps them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write_atomically(path: Path, data: bytes, mode: int = 0o644) -> None:
    """After a crash at any point, `path` holds either its old bytes or all of the new ones."""
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            os.fchmod(handle, mode)
            file.flush()
            os.fsync(handle)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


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
