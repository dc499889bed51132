"""Lots and their totals."""

import csv
import io
import math
import re
import secrets
import time
import unicodedata
from collections import ChainMap, Counter
from collections.abc import Iterable, Sequence
from typing import Any

from typing_extensions import NotRequired, TypedDict

from ..clock import utc_text
from ..errors import Cause, EdgesortError
from .events import UNSORTED, ItemOutcome, Record

MAX_NAME = 100
LOT_ID = r"^[0-9a-f]{16}$"
MAX_CHANGES = 200  # of one lot's recipe, so that the lot fits in a message
CSV_HEADING = ["lot", "lot_id", "started", "ended", "replay", "fully_inspected", "uninspected_mm"]
CSV_HEADING += ["product", "label", "unsure", "ejector", "size_from_mm", "size_below_mm", "items", "outcome"]
UTC_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
NOT_TEXT = re.compile(r"(?i)true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\W\d]*\d")


class Total(TypedDict):
    product: str | None
    label: str
    unsure: bool
    ejector: str | None
    size_mm: float | None  # the lower end of the band of lengths
    outcome: NotRequired[ItemOutcome]  # absent for grades by hand, and in what journal format 1 counted
    items: int


class Change(TypedDict):
    time: str
    by: str  # "page", "mqtt", "modbus", or "restart" for settings that were edited
    changed: dict[str, Any]  # the new values of the lot's `settings`


class Lot(TypedDict):
    id: str
    name: str
    revision: int  # of two copies, the higher is the later
    started: str
    ended: str | None
    replay: bool
    fully_inspected: bool
    uninspected_mm: float
    size_step_mm: float
    items: int
    totals: list[Total]
    recipe: NotRequired[str]  # a line's, at the lot's start
    settings: NotRequired[dict[str, Any]]  # all that the recipe then said
    changes: NotRequired[list[Change]]


KEYS = ("product", "label", "unsure", "ejector", "size_mm", "outcome")


def lot_name(text: str) -> str:
    """Phones' keyboards give full-width and no-break spaces, which Python does not count as printable."""
    name = text.strip()
    if not 0 < len(name) <= MAX_NAME or not all(c.isprintable() or unicodedata.category(c) == "Zs" for c in name):
        raise EdgesortError(Cause("lot_name", f"a lot's name is 1 to {MAX_NAME} printable characters", most=MAX_NAME))
    return name


class OpenLot:
    def __init__(self, lot: Lot) -> None:
        self.head = lot.copy()  # whose totals are out of date
        totals: list[Any] = lot["totals"]
        self._counts = Counter({tuple(map(total.get, KEYS)): total["items"] for total in totals})

    @classmethod
    def named(cls, name: str, size_step_mm: float, replay: bool, lot_id: str | None = None) -> "OpenLot":
        if lot_id is not None and not re.fullmatch(LOT_ID, lot_id):
            raise EdgesortError("a lot's id is 16 hexadecimal digits")
        lot = Lot(
            id=lot_id or secrets.token_hex(8),
            name=lot_name(name),
            revision=0,
            started=utc_text(time.time()),
            ended=None,
            replay=replay,
            fully_inspected=True,
            uninspected_mm=0,
            size_step_mm=size_step_mm,
            items=0,
            totals=[],
        )
        return cls(lot)

    def count(self, records: Sequence[Any]) -> bool:
        """Returns whether any of them should have left the belt, and may not have."""
        step_mm, unsorted = self.head["size_step_mm"], False
        for each in records:
            length_mm = each.get("length_mm", math.nan)
            size_mm = round(math.floor(length_mm / step_mm + 1e-9) * step_mm, 3) if math.isfinite(length_mm) else None
            outcome = each.get("outcome")
            self._counts[each.get("product"), each["label"], each["unsure"], each["ejector"], size_mm, outcome] += 1
            unsorted = unsorted or outcome in UNSORTED
        return unsorted

    def follow(self, settings: dict[str, Any], by: str) -> bool:
        """Record the recipe that is now in force. Returns whether that is news."""
        head = self.head
        if "settings" not in head:
            head["recipe"], head["settings"], head["changes"] = settings["recipe"], settings, []
            return True
        was = ChainMap(*(change["changed"] for change in reversed(head["changes"])), head["settings"])
        if changed := {key: settings.get(key) for key in {**was, **settings} if settings.get(key) != was.get(key)}:
            head["changes"] = [*head["changes"], Change(time=utc_text(time.time()), by=by, changed=changed)]
        return bool(changed)

    def takes(self, record: Record) -> bool:
        return record.get("replay", False) == self.head["replay"]

    def snapshot(self) -> Lot:
        """The caller's to keep."""
        lot = self.head.copy()
        rows = sorted(self._counts.items(), key=lambda row: [(part is not None, part) for part in row[0]])
        totals: list[Any] = [dict(zip(KEYS, key, strict=True), items=items) for key, items in rows]
        for total in totals:
            if not total["outcome"]:
                del total["outcome"]
        lot["totals"], lot["items"] = totals, self._counts.total()
        return lot


def lots_csv(lots: Iterable[Lot]) -> str:
    """One row for each total of each lot."""
    return csv_text([CSV_HEADING, *(row for lot in lots for row in lot_rows(lot))])


def lot_rows(lot: Lot) -> list[list[object]]:
    head: list[object] = [lot["name"], lot["id"], lot["started"], lot["ended"], lot["replay"], lot["fully_inspected"]]
    head.append(lot["uninspected_mm"])
    rows = []
    for total in lot["totals"]:
        size_mm = total["size_mm"]
        band = [size_mm, None if size_mm is None else round(size_mm + lot["size_step_mm"], 3)]
        kind = [total["product"], total["label"], total["unsure"], total["ejector"]]
        rows.append([*head, *kind, *band, total["items"], total.get("outcome")])
    return rows or [[*head, *[None] * 6, 0, None]]


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV whose strings stay text in a spreadsheet. Save it as utf-8-sig, or Excel misreads all but ASCII."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if not isinstance(value, str) or not value or UTC_TIME.fullmatch(value):
        return value
    # Besides formulas, a spreadsheet rewrites what looks like a number, a date or a truth value: 007, 1-2, MAR1.
    plain = value[0].isalpha() and not NOT_TEXT.fullmatch(value)
    return value if plain else f"'{value}"
