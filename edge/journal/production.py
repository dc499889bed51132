"""What a line sorted and how it spent its time, summed for each minute and each lot.

The sums are written with the items that they count, and outlast them.
"""

import math
import sqlite3
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..clock import utc_text

KIND = "product, label, unsure, reject, ejector, outcome, why"
PRODUCTION_TABLES = [
    "CREATE TABLE counts (replay INTEGER, period TEXT, product TEXT, label TEXT, unsure INTEGER, reject INTEGER, "
    "ejector TEXT, outcome TEXT, why TEXT, items INTEGER, area_mm2 REAL, "
    f"PRIMARY KEY (replay, period, {KIND})) WITHOUT ROWID",
    "CREATE TABLE spells (replay INTEGER, period TEXT, activity TEXT, seconds REAL, uninspected_mm REAL, "
    "PRIMARY KEY (replay, period, activity)) WITHOUT ROWID",
    "CREATE TABLE samples (replay INTEGER, time TEXT, product TEXT, items INTEGER, grams REAL, area_mm2 REAL)",
]
ADD_COUNT = (
    "INSERT INTO counts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
    f"ON CONFLICT (replay, period, {KIND}) "
    "DO UPDATE SET items = items + excluded.items, area_mm2 = area_mm2 + excluded.area_mm2"
)
ADD_SPELL = (
    "INSERT INTO spells VALUES (?, ?, ?, ?, ?) ON CONFLICT (replay, period, activity) "
    "DO UPDATE SET seconds = seconds + excluded.seconds, uninspected_mm = uninspected_mm + excluded.uninspected_mm"
)
RUNNING = "running"
LOT = "lot "  # before a lot's id, as a period. It sorts after every minute
MINUTE_CHARACTERS = len("2027-01-02T03:04")
IDLE_WRITE_S = 10  # time alone is not worth an SD card's wear twice a second
CAP_BYTES_A_MINUTE, CAP_BYTES_A_COUNT = 10_000, 1000  # so that minutes take at most a seventh of the cap
TRIM_EVERY_S = 3600
SAMPLE_MINUTES = 10
Sums = defaultdict[tuple[Any, ...], list[float]]
Periods = tuple[str, str]  # from the first, and short of the second


class ItemSum(NamedTuple):
    product: str
    label: str
    unsure: bool
    reject: bool | None  # None if it was not recorded
    ejector: str
    outcome: str
    why: str  # the item's reason, or the name of the rule that decided
    items: int
    area_mm2: float


class Spell(NamedTuple):
    activity: str  # "running", "belt_standing", a state, or the code of a fault
    seconds: float
    uninspected_mm: float


class Weighing(NamedTuple):
    time: str
    product: str
    items: int
    grams: float
    area_mm2: float  # that so many items of the time covered


def minute_of(epoch_s: float) -> str:
    return utc_text(epoch_s)[:MINUTE_CHARACTERS]


def lot_periods(lot_id: str) -> Periods:
    return LOT + lot_id, f"{LOT}{lot_id} "


class Increments:
    """Sums that are not on disk yet. Each key starts with a minute, and a lot's id or None."""

    def __init__(self) -> None:
        self.counts: Sums = defaultdict(lambda: [0, 0.0])
        self.spells: Sums = defaultdict(lambda: [0.0, 0.0])


class Production:
    """The journal's lock guards it."""

    def __init__(self) -> None:
        self.due_s = 0.0  # when time alone is next written
        self._new = Increments()
        self._activity: str | None = None
        self._since_s = 0.0

    def count(self, records: Sequence[Any], lot_id: str | None) -> None:
        counts = self._new.counts
        for each in records:
            kind = each.get("product", ""), each["label"], each["unsure"], each.get("reject", False)
            why = each.get("reason", "") if each["unsure"] else each.get("rule") or each.get("reason", "")
            key = each["time"][:MINUTE_CHARACTERS], lot_id, *kind, each["ejector"] or "", each.get("outcome", ""), why
            sums = counts[key]
            sums[0] += 1
            sums[1] += area_mm2 if math.isfinite(area_mm2 := each.get("area_mm2") or 0) else 0

    def spend(self, activity: str | None, lot_id: str | None) -> None:
        """The time until now went to the activity before, and to this lot. None ends the reckoning."""
        now_s = time.monotonic()
        if self._activity:
            self._new.spells[minute_of(time.time()), lot_id, self._activity][0] += now_s - self._since_s
        if activity != self._activity:
            self.due_s = 0
        self._activity, self._since_s = activity, now_s

    def settle(self, lot_id: str | None) -> None:
        self.spend(self._activity, lot_id)

    def miss(self, length_mm: float, cause: str, lot_id: str | None) -> None:
        self._new.spells[minute_of(time.time()), lot_id, cause][1] += length_mm

    def take(self, lot_id: str | None) -> Increments:
        self.settle(lot_id)
        if not self._new.counts and time.monotonic() < self.due_s:
            return Increments()
        taken, self._new, self.due_s = self._new, Increments(), time.monotonic() + IDLE_WRITE_S
        return taken

    def give_back(self, unwritten: Increments) -> None:
        for own, theirs in ((self._new.counts, unwritten.counts), (self._new.spells, unwritten.spells)):
            for key, sums in theirs.items():
                own[key] = [a + b for a, b in zip(own[key], sums, strict=True)]
        self.due_s = 0


class ProductionTables:
    """A replay has rows of its own."""

    def __init__(self, db: sqlite3.Connection, max_bytes: int) -> None:
        self._db, self._max_bytes, self._trim_s = db, max_bytes, 0.0

    def add(self, replay: bool, new: Increments) -> None:
        """Within the caller's transaction."""
        for statement, sums in ((ADD_COUNT, new.counts), (ADD_SPELL, new.spells)):
            for (minute, lot_id, *key), values in sums.items():
                for period in (minute, LOT + lot_id) if lot_id else (minute,):
                    self._db.execute(statement, (replay, period, *key, *values))
        if new.spells and time.monotonic() >= self._trim_s:
            self._trim_s = time.monotonic() + TRIM_EVERY_S
            self._trim(replay)

    def counts(self, replay: bool, periods: Periods) -> list[ItemSum]:
        rows = self._within(replay, periods, f"{KIND}, sum(items), sum(area_mm2) FROM counts", f"GROUP BY {KIND}")
        return [ItemSum(*row) for row in rows]

    def spells(self, replay: bool, periods: Periods) -> list[Spell]:
        columns = "activity, sum(seconds), sum(uninspected_mm) FROM spells"
        return [Spell(*row) for row in self._within(replay, periods, columns, "GROUP BY 1 ORDER BY 2 DESC, 3 DESC")]

    def minutes(self, replay: bool, periods: Periods) -> list[tuple[str, float, float, int, int]]:
        """Each minute, with its seconds in all and of running, and its items in all and taken off the belt."""
        times = f"period, sum(seconds), sum(seconds * (activity = '{RUNNING}')) FROM spells"
        items = "period, sum(items), sum(items * (outcome IN ('ejected', 'offered'))) FROM counts"
        counted = {row[0]: row[1:] for row in self._within(replay, periods, items, "GROUP BY 1")}
        return [(*row, *counted.get(row[0], (0, 0))) for row in self._within(replay, periods, times, "GROUP BY 1")]

    def first_minute(self, replay: bool) -> str | None:
        return self._within(replay, ("", LOT), "min(period) FROM spells")[0][0]

    def mean_area_mm2(self, replay: bool, product: str) -> float | None:
        """Of the product's latest items. Unsure ones are left out, since piles and foreign things are among them."""
        query = (
            "SELECT sum(area_mm2) / sum(items) FROM (SELECT sum(area_mm2) AS area_mm2, sum(items) AS items FROM counts "
            "WHERE replay = ? AND period < ? AND product = ? AND NOT unsure "
            "GROUP BY period ORDER BY period DESC LIMIT ?)"
        )
        return self._db.execute(query, (replay, LOT, product, SAMPLE_MINUTES)).fetchone()[0]

    def weigh(self, replay: bool, weighing: Weighing) -> None:
        with self._db:
            self._db.execute("INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?)", (replay, *weighing))

    def weighing(self, replay: bool, product: str, until: str) -> Weighing | None:
        """The product's last up to that time or, if there was none yet, its first."""
        query = (
            "SELECT time, product, items, grams, area_mm2 FROM samples WHERE replay = ? AND product = ? "
            "ORDER BY CASE WHEN time <= ? THEN -rowid ELSE rowid END LIMIT 1"
        )
        row = self._db.execute(query, (replay, product, until)).fetchone()
        return row and Weighing(*row)

    def _within(self, replay: bool, periods: Periods, columns: str, ending: str = "") -> list[Any]:
        query = f"SELECT {columns} WHERE replay = ? AND period >= ? AND period < ? {ending}"
        return self._db.execute(query, (replay, *periods)).fetchall()

    def _trim(self, replay: bool) -> None:
        limits = {"DISTINCT period FROM spells": CAP_BYTES_A_MINUTE, "period FROM counts": CAP_BYTES_A_COUNT}
        for rows, cap_bytes in limits.items():
            ending = f"ORDER BY period DESC LIMIT 1 OFFSET {self._max_bytes // cap_bytes}"
            for (minute,) in self._within(replay, ("", LOT), rows, ending):
                for table in ("counts", "spells"):
                    self._db.execute(f"DELETE FROM {table} WHERE replay = ? AND period <= ?", (replay, minute))
