"""A station's record: a row for every photo, its lots, and what people changed.

A row, its lot's totals and what the journal must be told are written in one transaction, so they never disagree.
Rows stay when their photos go.
"""

import logging
import secrets
import sqlite3
import threading
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from ..clock import utc_text
from ..errors import Cause, Conflict, EdgesortError, Report
from ..images import Image
from ..journal.corrections import Correction
from ..journal.events import GradeRecord
from ..journal.journal import DAMAGE_ALARM_S, JournalError
from ..journal.lots import Lot
from .entry import Entry, PhotoResult, counted, number_of, recounted, standing, unchanged
from .history_file import connect, is_damage, set_aside
from .photos import RESULT, NotKept, PhotoFolder

log = logging.getLogger(__name__)

FILE = "history.db"
MAX_OPEN_LOTS = 100
MAX_UNSAVED = 1000
ROWS_AT_ONCE = 200  # between which an export lets others in
NO_LOT = ""
HAVING = {"unsure": "unsure > 0", "corrected": "corrected > 0", "measures": """instr(entry, '"measures":{"')"""}
Limits = dict[str, list[float]]  # by product


class Origin(NamedTuple):
    """By which a photo that is sent again is known."""

    request: str | None = None  # its sender's key
    digest: str | None = None


class History:
    """Any thread may call anything, and may hold `lock` to make several calls as one.

    `version`, `open_lots`, `limits` and `choices` are replaced and never changed, so reading them waits for nothing.
    """

    def __init__(self, folder: Path, max_bytes: int, report: Report, journalled: Callable[[], list[Lot]]) -> None:
        """The `journalled` lots stand in for any that this file lacks."""
        self.lock, self.written = threading.RLock(), threading.Event()
        self.version = ""  # changes with every write
        self.open_lots: dict[str, Lot] = {}  # by id, oldest first
        self.limits: dict[str, Limits] = {}  # of each open lot, and under NO_LOT those that a new lot takes
        self.choices: dict[str, Any] = {}
        self._path, self._report, self._journalled = folder / FILE, report, journalled
        self._problems: dict[str, str | None] = {"rows": None, "photos": None}
        self._telling = threading.Lock()
        self._unsaved: dict[str, tuple[Entry, Origin]] = {}  # while the disk takes nothing
        self._in_transaction = False
        self._announced: dict[str, Lot] = {}  # once for each transaction
        self.photos = PhotoFolder(folder, max_bytes, lambda problem: self._tell("photos", problem))
        try:
            try:
                self._open()
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                self._recover(error)
        except sqlite3.Error as error:
            raise EdgesortError(f"{self._path} can't be opened: {error}") from error
        last = self._rows("SELECT id FROM entries ORDER BY place DESC LIMIT 1")
        self._numbers = count(max([self.photos.highest_number, *(number_of(row[0]) for row in last)]) + 1)

    def close(self) -> None:
        self.photos.close()
        self.save()
        if self._unsaved:
            log.error("%s lacks %d photos, since it could not be written", self._path, len(self._unsaved))
        with self.lock:
            self._db.close()

    # Entries

    def new_id(self, time: str) -> str:
        return f"{time[:19].replace('-', '').replace(':', '')}Z-{next(self._numbers)}"

    def add(self, result: PhotoResult, photos: list[Image], origin: Origin) -> Entry:
        """If the disk takes nothing, the row waits in memory under an alarm, and counts once it is written."""
        entry = unchanged(result)
        with self.lock:
            if len(self._unsaved) >= MAX_UNSAVED:
                raise JournalError(self._problems["rows"])
            self._unsaved[entry["id"]] = entry, origin
            self.save()
            self.photos.add(result, photos)
        return entry

    def save(self) -> None:
        """Try to write the rows that wait."""
        if self._unsaved:
            with suppress(JournalError), self.writing():
                pass

    def is_saved(self, entry_id: str) -> bool:
        return entry_id not in self._unsaved

    def take_over(self, result: PhotoResult) -> None:
        """An entry of format 1, which the journal has and its lot has counted."""
        with self.writing():
            self._store(unchanged(result), Origin())

    def replace(self, old: Entry, new: Entry) -> None:
        """`new` has one more change than `old`, or else counts as it did."""
        with self.writing():
            self._store(new, Origin())
            if new["changes"] == old["changes"]:
                return
            self._post("corrections", None, list(_corrections(old, new)))
            for lot_id in dict.fromkeys(filter(None, (old["lot_id"], new["lot_id"]))):
                added, removed = ([each] if each["lot_id"] == lot_id else [] for each in (new, old))
                if lot := self.find_lot(lot_id):
                    self.keep_lot(recounted(lot, added, removed), announce=True)
                if not added:
                    self._db.execute("INSERT OR IGNORE INTO departures VALUES (?, ?)", (lot_id, new["id"]))

    def entry(self, entry_id: str) -> Entry:
        with self.lock:
            if entry_id in self._unsaved:
                return self._unsaved[entry_id][0]
            for (text,) in self._rows("SELECT entry FROM entries WHERE id = ?", entry_id):
                return _parsed(text)
        raise NotKept

    def outlined(self, entry: Entry) -> Entry:
        """With its outlines, while its photo is kept."""
        try:
            graded = from_json(self.photos.read(entry["id"], RESULT))["items"]
            items = [item | {"outlines": was["outlines"]} for item, was in zip(entry["items"], graded, strict=True)]
        except (NotKept, ValueError, LookupError, TypeError):
            return entry
        return {**entry, "items": items}

    def made_by(self, request: str | None) -> Entry | None:
        if not request:
            return None
        with self.lock:
            made = [entry for entry, origin in self._unsaved.values() if origin.request == request]
            made += [_parsed(text) for (text,) in self._rows("SELECT entry FROM entries WHERE request = ?", request)]
        return made[0] if made else None

    def counting(self, digest: str, lot_id: str) -> Entry | None:
        """The same photo, if it counts in that lot."""
        rows = self._rows("SELECT entry FROM entries INDEXED BY by_digest WHERE digest = ? AND lot = ?", digest, lot_id)
        return next((entry for (text,) in rows if counted(entry := _parsed(text))), None)

    def entries(
        self, lot_id: str | None = None, *, having: str | None = None, after: str | None = None, newest: bool = False
    ) -> Iterator[Entry]:
        """Oldest first, or `newest` first, from the one `after` that id. `having` is a key of HAVING."""
        tests = ["place < :place" if newest else "place > :place", *([HAVING[having]] if having else [])]
        tests += [] if lot_id is None else ["lot IS :lot"]
        query = f"SELECT place, entry FROM entries WHERE {' AND '.join(tests)} "
        query += f"ORDER BY place {'DESC' * newest} LIMIT {ROWS_AT_ONCE}"
        rows = self._rows("SELECT place FROM entries WHERE id = ?", after) if after else [(2**62 * newest,)]
        while rows and (rows := self._rows(query, place=rows[-1][0], lot=lot_id or None)):
            yield from (_parsed(text) for _, text in rows)

    def departed(self, lot_id: str) -> list[Entry]:
        """Those that were in the lot, and are now elsewhere."""
        query = "SELECT e.entry FROM departures d JOIN entries e ON e.id = d.entry "
        rows = self._rows(query + "WHERE d.lot = ? AND e.lot IS NOT d.lot ORDER BY e.place", lot_id)
        return [_parsed(text) for (text,) in rows]

    # Lots

    def find_lot(self, lot_id: str) -> Lot | None:
        return next((from_json(text) for (text,) in self._rows("SELECT lot FROM lots WHERE id = ?", lot_id)), None)

    def lot(self, lot_id: str) -> Lot:
        if not (lot := self.find_lot(lot_id)):
            raise EdgesortError(Cause("no_such_lot", "this unit has no such lot"))
        return lot

    def lots(self) -> list[Lot]:
        """Oldest first."""
        return [from_json(text) for (text,) in self._rows("SELECT lot FROM lots ORDER BY place")]

    def ended_lots(self, name: str, span: tuple[str, str], after: str | None, most: int) -> list[Lot]:
        """Newest first, from the one `after` that id: those with `name` in theirs, open within a `span` of UTC."""
        query = """
            SELECT lot FROM lots WHERE NOT open AND instr(words, ?) AND ended >= ? AND started < ?
            AND place < coalesce((SELECT place FROM lots WHERE id = ?), 1 << 62) ORDER BY place DESC LIMIT ?"""
        return [from_json(text) for (text,) in self._rows(query, folded(name), *span, after, most)]

    def open_lot(self, lot: Lot) -> Lot:
        """A new lot, or one that has ended. Open lots have distinct names, since phones choose by name."""
        with self.writing():
            if any(folded(each["name"]) == folded(lot["name"]) for each in self.open_lots.values()):
                message = f"a lot called {lot['name']!r} is open; work in that one, or use another name"
                raise Conflict(Cause("lot_name_taken", message, name=lot["name"]))
            if len(self.open_lots) >= MAX_OPEN_LOTS:
                raise Conflict(Cause("too_many_lots", f"{MAX_OPEN_LOTS} lots are open; end some first"))
            self.keep_lot(lot := recounted({**lot, "ended": None}), announce=True)
            limits = to_json(self.limits[NO_LOT]).decode()
            self._db.execute("UPDATE lots SET limits = coalesce(limits, ?) WHERE id = ?", (limits, lot["id"]))
        return lot

    def end_lot(self, lot_id: str) -> Lot:
        """One that has ended is left as it is."""
        with self.writing():
            if not (lot := self.lot(lot_id))["ended"]:
                self.keep_lot(lot := recounted({**lot, "ended": utc_text(time.time())}), announce=True)
        return lot

    def keep_lot(self, lot: Lot, *, announce: bool = False) -> None:
        with self.writing():
            self._db.execute(
                "INSERT INTO lots VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL) ON CONFLICT (id) DO UPDATE "
                "SET open = excluded.open, ended = excluded.ended, lot = excluded.lot",
                (lot["id"], not lot["ended"], lot["started"], lot["ended"], folded(lot["name"]), to_json(lot).decode()),
            )
            if announce:
                self._announced[lot["id"]] = lot

    def limits_of(self, lot_id: str | None) -> Limits:
        """Those that the buyer has set."""
        if not lot_id:
            return self.limits[NO_LOT]
        return next(
            (from_json(row[0] or "{}") for row in self._rows("SELECT limits FROM lots WHERE id = ?", lot_id)), {}
        )

    def keep_limits(self, lot_id: str | None, product: str, limits: list[float]) -> None:
        """For that lot, and for those that start from now on."""
        with self.writing():
            text = to_json(self.limits_of(lot_id) | {product: limits}).decode()
            self._db.execute("UPDATE lots SET limits = ? WHERE id = ?", (text, lot_id))
            self.choose("limits", self.limits[NO_LOT] | {product: limits})

    def choose(self, name: str, value: object) -> None:
        """Keep it in `choices`."""
        with self.writing():
            self._db.execute("INSERT OR REPLACE INTO choices VALUES (?, ?)", (name, to_json(value).decode()))

    # What the journal has yet to take

    def outbox(self, after: int) -> list[tuple[int, str, str | None, list[Any]]]:
        """Each row's place, kind, lot and records."""
        rows = self._rows("SELECT * FROM outbox WHERE place > ? ORDER BY place LIMIT ?", after, ROWS_AT_ONCE)
        return [(place, kind, lot_id, from_json(text)) for place, kind, lot_id, text in rows]

    def clear_outbox(self, up_to: int) -> None:
        with self._using():
            with self._db:
                self._db.execute("DELETE FROM outbox WHERE place <= ?", [up_to])
            if not self._unsaved:
                self._tell("rows", None)

    # The file

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All or nothing, with any writing inside it. Raises JournalError if the disk fails."""
        with self.lock:
            if self._in_transaction:
                yield
                return
            with self._using():
                try:
                    self._in_transaction, self._announced = True, {}
                    with self._db:
                        for entry, origin in self._unsaved.values():
                            self._insert(entry, origin)
                        yield
                        for lot_id, lot in self._announced.items():
                            self._post("lots", lot_id, [lot])
                    self._unsaved = {}
                finally:
                    self._in_transaction = False
                    self._refresh()
            self._tell("rows", None)
            self.written.set()

    @contextmanager
    def _using(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except sqlite3.Error as error:
                if self._in_transaction:  # which is undone first
                    raise
                problem = Cause("history_unsaved", f"the history can't be written: {error}")
                if is_damage(error):
                    with suppress(sqlite3.Error, OSError):
                        self._recover(error)
                        raise JournalError(Cause("history_mended", "the history was damaged; try again")) from error
                self._tell("rows", problem)
                raise JournalError(problem) from error

    def _rows(self, query: str, *values: object, **named: object) -> list[Any]:
        with self._using():
            return self._db.execute(query, named or values).fetchall()

    def _open(self) -> None:
        self._db = connect(self._path)
        known = dict(self._db.execute("SELECT id, lot FROM lots"))
        with self._db:
            self._in_transaction = True
            try:
                for lot in self._journalled():
                    if lot["id"] not in known or lot["revision"] > from_json(known[lot["id"]])["revision"]:
                        self.keep_lot(lot)
            finally:
                self._in_transaction = False
        self.photos.corrected = frozenset(
            row[0] for row in self._db.execute("SELECT id FROM entries WHERE corrected > 0")
        )
        self._refresh()

    def _recover(self, error: Exception) -> None:
        with suppress(AttributeError):  # it never opened
            self._db.close()
        aside = set_aside(self._path)
        self._open()
        message = (
            f"the history was damaged ({error}), and is kept as {aside}; lots keep their totals, but may lack rows"
        )
        self._report("history_damaged", Cause("history_damaged", message), hold_s=DAMAGE_ALARM_S)

    def _refresh(self) -> None:
        self.choices = {name: from_json(value) for name, value in self._db.execute("SELECT * FROM choices")}
        rows = self._db.execute("SELECT id, lot, limits FROM lots WHERE open = 1 ORDER BY place").fetchall()
        self.limits = {NO_LOT: self.choices.get("limits", {})} | {key: from_json(text or "{}") for key, _, text in rows}
        self.open_lots = {key: from_json(text) for key, text, _ in rows}
        self.version = secrets.token_hex(4)

    def _insert(self, entry: Entry, origin: Origin) -> None:
        self._store(entry, origin)
        self._post("items", entry["lot_id"], list(_grades(entry)))
        if entry["lot_id"] and (lot := self.find_lot(entry["lot_id"])):
            self.keep_lot(recounted(lot, [entry]))

    def _store(self, entry: Entry, origin: Origin) -> None:
        items = standing(entry)
        unsure = sum(each.unsure and not each.void for each in items)
        # A void box shows a detector what is not an item. Any other void item teaches nothing.
        taught, void = {*entry["corrected"]}, {*entry["void_items"]}
        corrected = 0 if entry["void"] else len(taught | void if entry["task"] == "detect" else taught - void)
        text = to_json({**entry, "items": [item | {"outlines": []} for item in entry["items"]]}).decode()
        self._db.execute(
            "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
            "SET lot = excluded.lot, unsure = excluded.unsure, corrected = excluded.corrected, entry = excluded.entry",
            (entry["id"], entry["lot_id"], *origin, unsure, corrected, text),
        )
        if bool(corrected) != (entry["id"] in self.photos.corrected):
            self.photos.corrected ^= {entry["id"]}

    def _post(self, kind: str, lot_id: str | None, records: list[Any]) -> None:
        if records:
            text = to_json(records, inf_nan_mode="null").decode()
            self._db.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", (kind, lot_id, text))

    def _tell(self, part: str, problem: str | None) -> None:
        """The rows and the photos share an alarm."""
        with self._telling:
            before = self._problems["rows"] or self._problems["photos"]
            self._problems[part] = problem
            if (now := self._problems["rows"] or self._problems["photos"]) != before:
                self._report("history", None)
                self._report("history", now, fault=True)


def folded(name: str) -> str:
    """Alike for names that differ only in case, width or spacing."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def _parsed(text: str) -> Entry:
    entry: Entry = from_json(text)
    entry["corrected"] = {int(index): label for index, label in entry["corrected"].items()}
    return entry


def _grades(entry: Entry) -> Iterator[GradeRecord]:
    for item in entry["items"]:
        yield GradeRecord(
            id=item["id"],
            time=entry["time"],
            product=entry["product"],
            label=item["label"],
            score=item["score"],
            unsure=item["unsure"],
            ejector=None,
            measures=item["measures"],
        )


def _corrections(old: Entry, new: Entry) -> Iterator[Correction]:
    change = new["changes"][-1]
    for index, (item, before, after) in enumerate(zip(new["items"], standing(old), standing(new), strict=True)):
        if before != after or old["lot_id"] != new["lot_id"] or index == change["item"]:
            yield Correction(
                id=item["id"],
                revision=len(new["changes"]),
                time=change["time"],
                by=change["by"],
                action=change["action"],
                product=new["product"],
                label=after.label,
                unsure=after.unsure,
                void=after.void,
                lot=new["lot_id"],
            )
