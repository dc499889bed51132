"""The unit's journal of items, lots and alarms, which is also its outbox."""

import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

from pydantic_core import to_json

from ..clock import utc_text
from ..errors import EdgesortError
from .events import Alarm, Record
from .lots import Lot, OpenLot
from .settings import JournalSettings
from .store import MESSAGE_BYTES, Entry, Store, is_damage, read_lots

log = logging.getLogger(__name__)

WRITE_EVERY_S = 0.5
RECOUNT_EVERY_S = 30  # how often a standing alarm of loss is raised again with its new count
DAMAGE_ALARM_S = 600
MAX_UNWRITTEN_BYTES = 32 << 20
ENTRY_RECORDS = 200


class Report(Protocol):
    def __call__(self, code: str, message: str | None, *, fault: bool = ..., hold_s: float = ...) -> None:
        """Raise an alarm, or clear it with None."""


class JournalError(EdgesortError):
    """The file can't be used just now."""


class Journal:
    """`add_items`, `add_alarm`, `mark_uninspected` and `lot` never wait for the disk. Any thread may call anything."""

    def __init__(
        self, path: Path | None, settings: JournalSettings, report: Report, *, outgoing: bool, replay: bool
    ) -> None:
        """What is added is queued for the broker if `outgoing`. A `replay` has lots of its own."""
        self.backlog = 0  # undelivered items
        self.sorting = False  # set it while a crash would let belt pass unseen
        self.on_written: Callable[[], None] = lambda: None
        self._path, self._settings, self._report = path, settings, report
        self._outgoing, self._replay = outgoing, replay
        self._memory = threading.Lock()  # never held while the disk is used
        self._entries: list[Entry] = []
        self._unwritten_bytes = self._dropped = 0
        self._lot: OpenLot | None = None
        self._lot_changed = False
        self._unsaved: dict[str, Lot] = {}
        self._disk = threading.RLock()
        self._store: Store | None = None
        self._resumed = self._failing = False
        self._told_lost, self._told_s = 0, -math.inf
        self._closing = threading.Event()
        with suppress(JournalError), self.store():  # a full disk is reported by the first write
            pass
        self._thread = threading.Thread(target=self._work, name="journal", daemon=True)

    def start(self) -> None:
        """Write twice a second from now on."""
        self._thread.start()

    def add_items(self, records: Sequence[Record]) -> None:
        with self._memory:
            lot = self._lot
            for counted, group in groupby(records, lot.takes if lot else lambda _: False):
                some = list(group)
                if lot and counted:
                    lot.count(some)
                    self._lot_changed = True
                for start in range(0, len(some), ENTRY_RECORDS):
                    self._add("items", some[start : start + ENTRY_RECORDS], lot.head["id"] if lot and counted else None)

    def add_alarm(self, alarm: Alarm) -> None:
        with self._memory:
            self._add("alarms", [alarm])

    def mark_uninspected(self, length_mm: float = 0) -> None:
        with self._memory:
            if lot := self._lot:
                lot.head["uninspected_mm"] = round(lot.head["uninspected_mm"] + length_mm, 1)
                self._lot_changed = True
                if lot.head["fully_inspected"]:
                    lot.head["fully_inspected"] = False
                    self._announce(lot)

    @property
    def lot(self) -> Lot | None:
        """The open lot, with its totals up to now."""
        with self._memory:
            return self._lot.snapshot() if self._lot else None

    @property
    def lot_name(self) -> str | None:
        return lot.head["name"] if (lot := self._lot) else None

    def lots(self) -> list[Lot]:
        """Every lot, oldest first."""
        with self.store() as store:
            lots = {lot["id"]: lot for lot in store.lots()}
            with self._memory:
                return list((lots | self._unsaved_lots()).values())

    def start_lot(self, name: str) -> Lot:
        """Refuses while another lot is open."""
        new = OpenLot.named(name, self._settings.size_step_mm, self._replay)
        with self.store(), self._memory:
            if self._lot:
                raise EdgesortError(f"lot {self._lot.head['name']!r} is still open; end it first")
            self._lot, lot = new, self._announce(new)
        self.flush()
        return lot

    def end_lot(self) -> Lot:
        with self._memory:
            if not self._lot:
                raise EdgesortError("no lot is open")
            self._lot.head["ended"] = utc_text(time.time())
            lot, self._lot = self._announce(self._lot), None
        self.flush()
        return lot

    def flush(self) -> None:
        """Write what is in memory. What the disk won't take stays there for the next try, under a fault."""
        with self._disk:
            try:
                with self.store() as store:
                    self._write(store)
            except EdgesortError as error:
                self._failing = True
                self._report("journal", str(error), fault=True)
                return
            if self._failing:
                self._failing = False
                self._report("journal", None)
        self.on_written()

    def finish(self) -> None:
        """Stop the writes by the clock, and write the last of it. The outbox may still be read."""
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
        self.sorting = False
        with self._memory:
            if self._lot:
                self._announce(self._lot)
        self.flush()

    def close(self) -> None:
        self.flush()
        if unwritten := self._dropped + sum(entry.size for entry in self._entries if entry.kind == "items"):
            log.error("%s can't be written, so %d items are not in it", self._path, unwritten)
        with self._disk:
            if self._store:
                self._store.close()

    @contextmanager
    def store(self) -> Iterator[Store]:
        """The file, for one thread at a time. Raises JournalError if it fails, after setting a damaged one aside."""
        with self._disk:
            try:
                yield self._store or self._open()
            except (sqlite3.Error, OSError, ValueError, TypeError, KeyError) as error:
                if is_damage(error):
                    with suppress(sqlite3.Error, OSError):
                        self._set_aside(error)
                raise JournalError(f"the journal can't be written: {error}") from error

    def _work(self) -> None:
        while not self._closing.wait(WRITE_EVERY_S):
            self.flush()

    def _add(self, kind: str, records: Sequence[Any], lot_id: str | None = None) -> None:
        if self._unwritten_bytes > MAX_UNWRITTEN_BYTES and kind != "lots":
            self._dropped += len(records) * (kind == "items")
            return
        text = to_json(records, inf_nan_mode="null")[1:-1]
        self._entries.append(Entry(kind, lot_id, len(records), text))
        self._unwritten_bytes += len(text)

    def _announce(self, lot: OpenLot) -> Lot:
        lot.head["revision"] += 1
        self._unsaved[lot.head["id"]] = snapshot = lot.snapshot()
        self._add("lots", [snapshot])
        return snapshot

    def _unsaved_lots(self) -> dict[str, Lot]:
        if self._lot and self._lot_changed:
            self._unsaved[self._lot.head["id"]], self._lot_changed = self._lot.snapshot(), False
        return dict(self._unsaved)

    def _write(self, store: Store) -> None:
        with self._memory:
            entries, lots, dropped = list(self._entries), self._unsaved_lots(), self._dropped
        caught_up = not store.backlog()  # on a busy line, it never is just after a write
        sorting = store.marks.sorting if self._replay else self.sorting
        store.write(list(_joined(entries)), lots.values(), outgoing=self._outgoing, lost=dropped, sorting=sorting)
        with self._memory:
            del self._entries[: len(entries)]
            self._unwritten_bytes -= sum(len(entry.records) for entry in entries)
            self._dropped -= dropped
            self._unsaved = {key: lot for key, lot in self._unsaved.items() if lot is not lots.get(key)}
        self.backlog = store.backlog()
        self._tell_of_loss(store, caught_up)

    def _tell_of_loss(self, store: Store, caught_up: bool) -> None:
        lost, now_s = store.marks.lost, time.monotonic()
        if lost > self._told_lost:
            if now_s - self._told_s >= RECOUNT_EVERY_S or caught_up:
                self._told_lost, self._told_s = lost, now_s
                self._report("journal_loss", None)
                self._report("journal_loss", f"the journal had no room, and dropped {lost} undelivered items")
        elif lost and caught_up and not self._closing.is_set():
            store.marks, self._told_lost = store.marks._replace(lost=0), 0
            self._report("journal_loss", None)

    def _open(self) -> Store:
        try:
            return self._connect()
        except Exception as error:
            if not is_damage(error):
                raise
            self._set_aside(error)
        return self._connect()

    def _connect(self) -> Store:
        self._store = store = Store(self._path, self._settings.max_mb * 1_000_000)
        self.backlog = store.backlog()
        if not self._resumed:
            lots = [*store.lots(only_open=True), *self._unsaved.values()]
            lot = next((lot for lot in lots if not lot["ended"] and lot["replay"] == self._replay), None)
            self._lot, self._resumed = OpenLot(lot) if lot else None, True
            if (store.marks.sorting and not self._replay) or self._unsaved:  # after a crash, or damage
                self.mark_uninspected()
        return store

    def _set_aside(self, error: Exception) -> None:
        """Keep the damaged file for recovery, and carry what lots can still be read over to a new one."""
        assert self._path
        lots = {}
        with suppress(Exception):
            for lot in read_lots(self._path):
                lots[lot["id"]] = OpenLot(lot).snapshot()
        if self._store:
            self._store.close()
            self._store = None
        aside = self._path.with_name(f"damaged-{time.time_ns()}.db")
        for ending in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{self._path}{ending}").rename(f"{aside}{ending}")
        with self._memory:
            self._unsaved, self._lot_changed = lots | self._unsaved, True
        held = f"{self.backlog} undelivered items" if self._resumed else "any undelivered items"
        message = f"the journal was damaged ({error}); it is kept, with {held}, as {aside}"
        self._report("journal_damaged", message, hold_s=DAMAGE_ALARM_S)


def _joined(entries: list[Entry]) -> Iterator[Entry]:
    """Neighbours share a row, up to the size of a message."""
    for (kind, lot), group in groupby(entries, lambda entry: entry[:2]):
        parts: list[bytes] = []
        count = size = 0
        for entry in group:
            if parts and size + len(entry.records) > MESSAGE_BYTES:
                yield Entry(kind, lot, count, b",".join(parts))
                parts, count, size = [], 0, 0
            parts.append(entry.records)
            count, size = count + entry.size, size + len(entry.records)
        yield Entry(kind, lot, count, b",".join(parts))
