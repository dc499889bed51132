"""A unit's own folder in the machine's state, and its claim on it."""

import fcntl
from pathlib import Path
from typing import IO, Literal

from ..errors import EdgesortError
from ..files import state_folder
from .settings import UnitSettings

Role = Literal["line", "field"]
JOURNAL = "journal.db"


class InUse(EdgesortError):
    """Another process has the same name."""


def unit_folder(settings: UnitSettings, role: Role) -> Path:
    return state_folder() / "units" / settings.site / settings.unit / role


def claim(settings: UnitSettings, lock: Path) -> IO[str]:
    """Held until the file is closed or the process dies."""
    try:
        lock.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        file = lock.open("a")
    except OSError as error:
        raise EdgesortError(
            f"{lock.parent}: {error.strerror}; set STATE_DIRECTORY to a folder that can hold the journal"
        ) from error
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InUse(
            f"unit: {settings.site}/{settings.unit} is already running on this machine; stop it, or use another name"
        ) from None
    return file
