"""The unit's journal of items, lots and alarms, which is also its outbox."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path

from ..errors import Cause, Conflict, EdgesortError, Report
from ..unit_settings import JournalSettings
from .buffer import JournalBuffer
from .home import Voucher
from .lots import Lot, OpenLot
from .store import MESSAGE_BYTES, LogRow, Store, Waiting, is_damage, move_damaged, read_lots

WRITE_EVERY_S = 0.5
RECOUNT_EVERY_S = 30  # how often a standing alarm of loss is raised again with its new count
DAMAGE_ALARM_S = 600
UNWRITABLE = "the journal can't be written"


class JournalError(EdgesortError):
    """The file can't be used just now."""


class Journal(JournalBuffer):
    """Writes its buffer to the file. Any thread may call anything, but the methods here wait for the disk."""

    def __init__(
        self,
        path: Path | None,
        settings: JournalSettings,
        report: Report,
        *,
        outgoing: bool,
        replay: bool,
        own_lots: bool = True,
    ) -> None:
        """What is added is queued for the broker if `outgoing`. A `replay` has lots of its own.

        Without `own_lots`, someone else counts the lots, and uses `relay` and `keep_lot`.
        """
        super().__init__()
        self.backlog = 0  # undelivered items
        self.sorting = False  # set it while a crash would let belt pass unseen
        self.failure: str | None = None  # once closed: what never reached the disk
        self.on_written: Callable[[], None] = lambda: None
        self._path, self._settings, self._report = path, settings, report
        self._outgoing, self._replay, self._own_lots = outgoing, replay, own_lots
        self._voucher = Voucher(path.parent) if path else None
        self._disk = threading.RLock()
        self._store: Store | None = None
        self._problem: str | None = None  # of the latest write
        self._told_lost, self._told_s = 0, -math.inf
        self._closing = threading.Event()
        with suppress(JournalError), self.store():  # a full disk is reported by the first write
            pass
        self._thread = threading.Thread(target=self._work, name="journal", daemon=True)

    def start(self) -> None:
        """Write now, so that a full disk is a fault before anything is sorted, and then twice a second."""
        self.flush()
        self._thread.start()

    def flush_production(self) -> None:
        """Like `flush`, with the line's time up to this moment."""
        self._production.due_s = 0
        self.flush()

    def lots(self) -> list[Lot]:
        """Every lot, oldest first."""
        with self.store() as store:
            lots = {lot["id"]: lot for lot in store.lots(as_vouched=True)}
            with self._memory:
                return list((lots | self._unsaved_lots()).values())

    def start_lot(self, name: str, lot_id: str | None = None) -> Lot:
        """Refuses while another lot is open. Asked again with the same `lot_id`, it returns the same lot."""
        new = OpenLot.named(name, self._settings.size_step_mm, self._replay, lot_id)
        with self.store() as store:
            if lot_id and (known := self._find(lot_id, store)):
                return known
            with self._memory:
                if still := self.lot_name:
                    raise Conflict(Cause("lot_open", f"lot {still!r} is still open; end it first", name=still))
                if self._recipe:
                    new.follow(self._recipe, "")
                self._production.settle(None)
                self._lot, lot = new, self._announce(new)
        self.flush()
        return lot

    def end_lot(self, lot_id: str | None = None) -> Lot:
        """With `lot_id` it ends no other lot, and returns one that has ended already."""
        with self._memory:
            ending = self._lot if self._lot and lot_id in (None, self._lot.head["id"]) else None
            lot = ending and self._end(ending)
        if not lot and lot_id:
            with self.store() as store:
                lot = self._find(lot_id, store)
        if not lot or not lot["ended"]:
            raise Conflict(Cause("no_lot", "that lot is not open" if lot_id else "no lot is open"))
        self.flush()
        return lot

    def flush(self) -> bool:
        """Whether all was written. What the disk won't take stays there for the next try, under a fault."""
        with self._disk:
            try:
                with self.store() as store:
                    self._write(store)
                problem = None
            except Exception as error:  # whatever it is, this thread must live to try again
                problem = str(error) if isinstance(error, EdgesortError) else f"{UNWRITABLE}: {error!r}"
            if self._voucher:
                self._voucher.hold(not problem)
            if problem or self._problem:
                self._report("journal", problem, fault=True)
            self._problem = problem
        if not problem:
            self.on_written()
        return not problem

    def finish(self) -> None:
        """Stop the writes by the clock, and write the last of it. The outbox may still be read."""
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
        self.sorting = False
        with self._memory:
            if self._lot:
                self._announce(self._lot)
            self._history.end()
        self.flush()

    def close(self) -> None:
        self.flush()
        unwritten = self._dropped + sum(entry.size for entry in self._entries if entry.kind == "items")
        if self._problem:
            self.failure = f"{self._path} lacks {self._dropped_before + unwritten} items, since {self._problem}"
        elif self._dropped_before:
            self.failure = f"{self._path} lacks {self._dropped_before} items, from a time when it could not be written"
        with self._disk:
            if self._store:
                self._store.close()
            if self._voucher:
                self._voucher.close()
                self._voucher = None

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
                raise JournalError(f"{UNWRITABLE}: {error}") from error

    def _work(self) -> None:
        while not self._closing.wait(WRITE_EVERY_S):
            self.flush()

    def _find(self, lot_id: str, store: Store) -> Lot | None:
        with self._memory:
            if self._lot and self._lot.head["id"] == lot_id:
                return self._lot.snapshot()
            lot = self._unsaved.get(lot_id)
        return lot or store.lot(lot_id)

    def _write(self, store: Store) -> None:
        with self._memory:
            waiting, unfinished = Waiting(self._replay, {}), {self._lot} if self.sorting else set()
            for record, lot in self._waiting.values():
                waiting.by_lot.setdefault(lot.head["id"] if lot else None, []).append(record)
                unfinished.add(lot)
            vouched = sorted(lot.head["id"] for lot in unfinished if lot and lot.head["fully_inspected"])
            self._lot_changed |= vouched != store.marks.vouched
            entries, lots, dropped = list(self._entries), self._unsaved_lots(), self._dropped
            alarms, sums = dict(self._history.unsaved), self._production.take(self._lot_id)
        try:
            caught_up = not store.backlog()  # on a busy line, it never is just after a write
            store.write(
                list(_joined(entries)),
                lots.values(),
                waiting,
                outgoing=self._outgoing,
                lost=dropped,
                vouched=vouched,
                alarms=alarms.values(),
                sums=sums,
            )
        except BaseException:
            with self._memory:
                self._production.give_back(sums)
            raise
        with self._memory:
            del self._entries[: len(entries)]
            self._unwritten_bytes -= sum(len(entry.records) for entry in entries)
            self._dropped, self._dropped_before = self._dropped - dropped, self._dropped_before + dropped
            self._unsaved = {key: lot for key, lot in self._unsaved.items() if lot is not lots.get(key)}
            self._history.unsaved = {k: v for k, v in self._history.unsaved.items() if v is not alarms.get(k)}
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
            self._resume(store)
        return store

    def _resume(self, store: Store) -> None:
        """Take up the open lot, and settle what a crash or damage left unfinished."""
        waiting, doubted, alarms = store.waiting(self._replay), {*store.marks.vouched}, store.alarms(self._replay)
        stored = store.lots(only_open=not (waiting or doubted))
        lots = {lot["id"]: OpenLot(lot) for lot in (*stored, *self._unsaved.values())}
        with self._memory:
            self._history.restore(alarms)
            ours = (lot for lot in lots.values() if not lot.head["ended"] and lot.head["replay"] == self._replay)
            self._lot, self._resumed = next(ours, None) if self._own_lots else None, True
            if self._lot and self._recipe and self._lot.follow(self._recipe, "restart"):
                self._lot_changed = True
            if self._lot and (self._unsaved or self._missed_marks):  # after damage, or a start on a full disk
                self._mark(self._lot)
            for lot_id in doubted & lots.keys():
                lots[lot_id].head["fully_inspected"] = False
                self._announce(lots[lot_id])
            for owner, records in waiting.items():
                self._add_items(records, lots.get(owner or ""))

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
        aside = move_damaged(self._path)
        with self._memory:
            self._unsaved, self._lot_changed = lots | self._unsaved, True
            self._history.unsaved = dict(self._history.entries)
        held = f"{self.backlog} undelivered items" if self._resumed else "any undelivered items"
        message = f"the journal was damaged ({error}); it is kept, with {held}, as {aside}"
        self._report("journal_damaged", message, hold_s=DAMAGE_ALARM_S)


def _joined(entries: list[LogRow]) -> Iterator[LogRow]:
    """Neighbours share a row, up to the size of a message."""
    for (kind, lot), group in groupby(entries, lambda entry: entry[:2]):
        parts: list[bytes] = []
        count = size = 0
        for entry in group:
            if parts and size + len(entry.records) > MESSAGE_BYTES:
                yield LogRow(kind, lot, count, b",".join(parts))
                parts, count, size = [], 0, 0
            parts.append(entry.records)
            count, size = count + entry.size, size + len(entry.records)
        yield LogRow(kind, lot, count, b",".join(parts))
