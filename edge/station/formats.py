"""Opening a history of any format. In format 1 the files beside each photo were the only record of it."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from ..clock import utc_text
from ..errors import Cause, EdgesortError, Report
from ..files import write_atomically
from ..journal.journal import DAMAGE_ALARM_S, JournalError
from ..journal.lots import Lot
from .entry import PhotoResult, Wish, granted
from .history import FILE, History
from .photos import RESULT, NotKept

log = logging.getLogger(__name__)

FORMAT = 2
CORRECTIONS = "corrections.json"


class CorrectionOfFormat1(TypedDict):
    item: int
    label: str


def open_history(folder: Path, max_bytes: int, report: Report, journalled: Callable[[], list[Lot]]) -> History:
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    mark = folder / "format"
    found = mark.read_text(errors="replace").strip() if mark.exists() else "1"
    if found not in ("1", str(FORMAT)):
        raise EdgesortError(
            f"{folder}: format {found[:20]!r} is not one that this release reads (1 to {FORMAT}); "
            "upgrade edgesort, or move that folder away"
        )

    def journalled_lots() -> list[Lot]:
        try:
            return journalled()
        except JournalError:
            if found == "1":  # whose lots are only there
                raise
            return []

    if found != "1" and not ((folder / FILE).exists() and (folder / FILE).stat().st_size):
        message = f"{folder / FILE} was missing or empty; lots keep their totals, but lack their rows"
        report("history_damaged", Cause("history_damaged", message), hold_s=DAMAGE_ALARM_S)
    with ExitStack() as stack:
        history = stack.enter_context(closing(History(folder, max_bytes, report, journalled_lots)))
        if found == "1":
            _upgrade(history)
            write_atomically(mark, f"{FORMAT}\n".encode())
        history.photos.trim()
        stack.pop_all()
    return history


def _upgrade(history: History) -> None:
    """All or nothing, and no file is changed, so a power cut only means doing it again."""
    results, corrections = TypeAdapter(PhotoResult), TypeAdapter(list[CorrectionOfFormat1])
    photos, done = history.photos, {entry["id"] for entry in history.entries()}
    with history.writing():
        for entry_id in [each for each in photos.ids() if each not in done]:
            try:
                history.take_over(results.validate_json(photos.read(entry_id, RESULT)))
                for each in corrections.validate_json(photos.read(entry_id, CORRECTIONS)):
                    entry, time = history.entry(entry_id), utc_text(photos.path(entry_id, CORRECTIONS).stat().st_mtime)
                    if 0 <= each["item"] < len(entry["items"]):
                        history.replace(
                            entry, granted(entry, Wish("correct", each["item"], each["label"]), None, time, None)
                        )
            except NotKept:
                continue
            except ValidationError:
                log.warning("a file of %s is damaged, and is ignored", photos.path(entry_id, "*"))
