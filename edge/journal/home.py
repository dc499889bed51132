"""A unit's own folder in the machine's state, and its claim on it."""

import fcntl
import os
from pathlib import Path
from typing import IO, Literal

from ..errors import EdgesortError
from ..files import state_folder
from ..unit_settings import UnitSettings

Role = Literal["line", "station"]
FOLDERS = {"line": "line", "station": "field"}
JOURNAL = "journal.db"


class InUse(EdgesortError):
    """Another process has the same name."""


def unit_folder(settings: UnitSettings, role: Role) -> Path:
    return state_folder() / "units" / settings.site / settings.unit / FOLDERS[role]


class Voucher:
    """Held while a journal's writes succeed. It is a lock on its folder, so it needs no room and ends with a crash."""

    def __init__(self, folder: Path) -> None:
        self._fd = os.open(folder, os.O_RDONLY)

    def hold(self, held: bool) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_SH if held else fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._fd)


def is_vouched_for(folder: Path) -> bool:
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False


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
