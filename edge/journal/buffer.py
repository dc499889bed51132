"""The journal's half in memory: what has yet to be written, and the open lot. Nothing here waits for the disk."""

import threading
import time
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from pydantic_core import to_json

from ..clock import utc_text
from .alarm_history import AlarmHistory, PastAlarm
from .events import Alarm, Record
from .lots import Lot, OpenLot
from .production import Production
from .store import LogRow

MAX_UNWRITTEN_BYTES = 32 << 20
ENTRY_RECORDS = 200
LAST_ITEMS_S = 2.0  # how long the end of a lot waits for its last items to reach the nozzles


class JournalBuffer:
    """Any thread may call the public methods. The others need `_memory` to be held."""

    def __init__(self) -> None:
        self._memory = threading.Condition(threading.Lock())  # never held while the disk is used
        self._entries: list[LogRow] = []
        self._unwritten_bytes = self._dropped = self._dropped_before = 0
        self._lot: OpenLot | None = None
        self._lot_changed = False
        self._unsaved: dict[str, Lot] = {}
        self._waiting: dict[str, tuple[Record, OpenLot | None]] = {}  # by id, until their outcome is known
        self._history = AlarmHistory()
        self._production = Production()
        self._recipe: dict[str, Any] | None = None
        self._resumed = self._missed_marks = False

    def add_waiting(self, records: Sequence[Record]) -> None:
        """Items that `add_items` will get later. They belong to the lot that is open now, and outlive a crash."""
        with self._memory:
            self._waiting.update((record["id"], (record, self._lot_of(record))) for record in records)

    def add_items(self, records: Sequence[Record]) -> None:
        with self._memory:
            for lot, group in groupby(records, self._lot_of):
                self._add_items(list(group), lot)

    def add_alarm(self, alarm: Alarm) -> None:
        with self._memory:
            self._add("alarms", [alarm])
            self._history.add(alarm)

    def relay(self, kind: str, records: Sequence[Any], lot_id: str | None = None) -> None:
        """Journal records as they are, counting nothing."""
        with self._memory:
            for start in range(0, len(records), ENTRY_RECORDS):
                self._add(kind, records[start : start + ENTRY_RECORDS], lot_id)
            self._unsaved |= {lot["id"]: lot for lot in records} if kind == "lots" else {}

    def keep_lot(self, lot: Lot) -> None:
        """Save a lot's totals without publishing them."""
        with self._memory:
            self._unsaved[lot["id"]] = lot

    def set_recipe(self, settings: dict[str, Any], by: str) -> None:
        """For the open lot, and those to come."""
        with self._memory:
            self._recipe = settings
            if self._lot and self._lot.follow(settings, by):
                self._announce(self._lot)

    def alarm_history(self) -> list[PastAlarm]:
        """Newest first."""
        with self._memory:
            return list(reversed(self._history.entries.values()))

    def acknowledge(self, alarm_id: str | None) -> None:
        with self._memory:
            self._history.acknowledge(alarm_id)

    def spend(self, activity: str | None) -> None:
        """What a line's time goes to from now on."""
        with self._memory:
            self._production.spend(activity, self._lot_id)

    def mark_uninspected(self, length_mm: float = 0, cause: str | None = None) -> None:
        with self._memory:
            if cause:
                self._production.miss(length_mm, cause, self._lot_id)
            self._missed_marks = not self._resumed
            if lot := self._lot:
                lot.head["uninspected_mm"] = round(lot.head["uninspected_mm"] + length_mm, 1)
                self._lot_changed = True
                self._mark(lot)

    @property
    def lot(self) -> Lot | None:
        """The open lot, with its totals up to now."""
        with self._memory:
            return self._lot.snapshot() if self._lot else None

    @property
    def lot_name(self) -> str | None:
        return lot.head["name"] if (lot := self._lot) else None

    @property
    def _lot_id(self) -> str | None:
        return self._lot.head["id"] if self._lot else None

    def _end(self, ending: OpenLot) -> Lot:
        self._production.settle(self._lot_id)
        self._production.due_s = 0
        ending.head["ended"], self._lot = utc_text(time.time()), None
        self._unsaved[ending.head["id"]] = ending.snapshot()
        # Its last item announces it. If the belt stands, that comes later, as another revision.
        if not self._awaits(ending) or not self._memory.wait_for(lambda: not self._awaits(ending), LAST_ITEMS_S):
            self._announce(ending)
        return ending.snapshot()

    def _lot_of(self, record: Record) -> OpenLot | None:
        if waited := self._waiting.get(record["id"]):
            return waited[1]
        return self._lot if self._lot and self._lot.takes(record) else None

    def _awaits(self, lot: OpenLot) -> bool:
        return any(owner is lot for _, owner in self._waiting.values())

    def _add_items(self, records: list[Record], lot: OpenLot | None) -> None:
        for record in records if self._waiting else ():
            self._waiting.pop(record["id"], None)
        for start in range(0, len(records), ENTRY_RECORDS):
            self._add("items", records[start : start + ENTRY_RECORDS], lot.head["id"] if lot else None)
        self._production.count(records, lot.head["id"] if lot else None)
        if not lot:
            return
        if lot.count(records):
            self._mark(lot)
        if lot is self._lot:
            self._lot_changed = True
        elif self._awaits(lot):
            self._unsaved[lot.head["id"]] = lot.snapshot()
        else:
            self._announce(lot)
            self._memory.notify_all()

    def _mark(self, lot: OpenLot) -> None:
        if lot.head["fully_inspected"]:
            lot.head["fully_inspected"] = False
            self._announce(lot)

    def _add(self, kind: str, records: Sequence[Any], lot_id: str | None = None) -> None:
        if self._unwritten_bytes > MAX_UNWRITTEN_BYTES and kind != "lots":
            self._dropped += len(records) * (kind == "items")
            return
        text = to_json(records, inf_nan_mode="null")[1:-1]
        self._entries.append(LogRow(kind, lot_id, len(records), text))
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
