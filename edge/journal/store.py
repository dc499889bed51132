"""The journal's SQLite file. One thread at a time may use a Store."""

import json
import secrets
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from ..errors import EdgesortError
from .alarm_history import KEPT_ALARMS, PastAlarm
from .home import is_vouched_for
from .lots import Lot
from .messages import encoded
from .production import PRODUCTION_TABLES, Increments, ProductionTables

FORMAT = 2
HEADER_BYTES = 100  # of any SQLite file
MESSAGE_BYTES = 100_000  # hosted brokers take 128 kB
ADDED_IN_2 = [
    "CREATE TABLE waiting (replay INTEGER NOT NULL, lot TEXT, records BLOB NOT NULL)",
    "CREATE TABLE alarms (id TEXT PRIMARY KEY, replay INTEGER NOT NULL, alarm TEXT NOT NULL)",
    *PRODUCTION_TABLES,
]
TABLES = f"""
BEGIN;
CREATE TABLE marks (marks TEXT NOT NULL);
CREATE TABLE lots (id TEXT PRIMARY KEY, open INTEGER NOT NULL, lot TEXT NOT NULL);
CREATE TABLE log (
    id INTEGER PRIMARY KEY AUTOINCREMENT, outgoing INTEGER NOT NULL, kind TEXT NOT NULL, lot TEXT,
    seq INTEGER, count INTEGER NOT NULL, crc32 INTEGER NOT NULL, records BLOB NOT NULL
);
CREATE INDEX outgoing ON log (outgoing);
{";".join(ADDED_IN_2)};
INSERT INTO marks VALUES ('{{}}');
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# What the cap removes, in turn: the delivered, what was never to be sent, and only then the undelivered.
SPARE = ["id <= :delivered", "outgoing = 0", "outgoing = 1 AND kind != 'lots'"]


class LogRow(NamedTuple):
    kind: str  # "items", "alarms" or "lots"
    lot: str | None
    size: int  # in records
    records: bytes  # JSON objects, with commas between


class Waiting(NamedTuple):
    """Items whose outcome is not known yet. Each write replaces them, and they are read only after a crash."""

    replay: bool
    by_lot: dict[str | None, list[Any]]


class Batch(NamedTuple):
    journal: str
    last_row: int
    kind: str
    payload: bytes


class Bookmarks(NamedTuple):
    journal: str
    next_seq: dict[str, int]
    delivered: int = 0  # the last row that the broker has taken
    lost: int = 0  # undelivered items that were dropped since the backlog was last clear
    # Lots that are clean so far, but are stored as not `fully_inspected`, since a crash or a full disk would leave
    # no way to say so later. Any that are here when the file is opened were cut short.
    vouched: Sequence[str] = ()


def is_damage(error: Exception) -> bool:
    """As opposed to a full or failing disk, which a later try may get past."""
    if isinstance(error, sqlite3.OperationalError):
        return str(error).startswith(("no such", "Could not decode")) or "already exists" in str(error)
    return isinstance(error, sqlite3.DatabaseError | ValueError | TypeError | KeyError)


def move_damaged(path: Path) -> Path:
    """Keep a SQLite file, and those beside it, under another name."""
    aside = path.with_name(f"damaged-{time.time_ns()}.db")
    for ending in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{ending}").rename(f"{aside}{ending}")
    return aside


class Store:
    def __init__(self, path: Path | None, max_bytes: int) -> None:
        """With no path, nothing outlives the process."""
        self._max_bytes = max_bytes
        if path and path.exists():
            _refuse_a_stump(path)
        elif path:
            _create(path)
        self._db = sqlite3.connect(path or ":memory:", check_same_thread=False, timeout=1)
        try:
            if not path:
                self._db.executescript(TABLES)
            version = _version(self._db, path)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")  # or a power cut could undo what was already published
            self._db.execute(f"PRAGMA journal_size_limit = {max_bytes // 8}")
            self._db.execute(f"PRAGMA wal_autocheckpoint = {min(1000, max_bytes // 8 // 4096)}")
            self._db.execute("PRAGMA secure_delete = OFF")  # Debian's default writes each deleted page again
            if version == 1:
                _upgrade_from_1(self._db)
            self._saved = _marks(self._db)
            new: dict[str, Any] = {"journal": secrets.token_hex(8), "next_seq": {}}
            self.marks = Bookmarks(**new | self._saved)
        except BaseException:
            self._db.close()
            raise
        self.production = ProductionTables(self._db, max_bytes)
        self._sent = self.marks.delivered
        self._waiting: Waiting | None = None  # as last written

    def close(self) -> None:
        self._db.close()

    def write(
        self,
        entries: list[LogRow],
        lots: Iterable[Lot],
        waiting: Waiting,
        *,
        outgoing: bool,
        lost: int,
        vouched: Sequence[str],
        alarms: Iterable[PastAlarm] = (),
        sums: Increments | None = None,
    ) -> None:
        """All or nothing. `lost` is the number of items that never got this far."""
        next_seq = dict(self.marks.next_seq)
        with self._db:
            for kind, lot_id, size, records in entries:
                seq = next_seq.get(kind, 1)
                self._db.execute(
                    "INSERT INTO log VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                    (outgoing, kind, lot_id, seq if outgoing else None, size, zlib.crc32(records), records),
                )
                next_seq[kind] = seq + size * outgoing
            next_seq["items"] = next_seq.get("items", 1) + lost * outgoing  # so that subscribers see the gap
            for lot in lots:
                doubt: Any = {"fully_inspected": False} if lot["id"] in vouched else {}
                self._db.execute(
                    "INSERT INTO lots VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET open = excluded.open, "
                    "lot = excluded.lot",
                    (lot["id"], not lot["ended"], to_json(lot | doubt).decode()),
                )
            if sums:
                self.production.add(waiting.replay, sums)
            for alarm in alarms:
                self._save_alarm(alarm, waiting.replay)
            if waiting != self._waiting:
                self._db.execute("DELETE FROM waiting WHERE replay = ?", [waiting.replay])
                for lot_id, some in waiting.by_lot.items():
                    text = to_json(some, inf_nan_mode="null")
                    self._db.execute("INSERT INTO waiting VALUES (?, ?, ?)", (waiting.replay, lot_id, text))
            lost += self.marks.lost + (self._trim() if entries else 0)
            marks = self.marks._replace(next_seq=next_seq, lost=lost, vouched=vouched)
            if marks._asdict() != self._saved:
                self._db.execute("UPDATE marks SET marks = ?", [json.dumps(marks._asdict())])
        self.marks, self._saved, self._waiting = marks, marks._asdict(), waiting

    def lots(self, *, only_open: bool = False, as_vouched: bool = False) -> list[Lot]:
        return list(_lots(self._db, only_open, self.marks.vouched if as_vouched else ()))

    def lot(self, lot_id: str) -> Lot | None:
        text = self._one("SELECT lot FROM lots WHERE id = ?", lot_id)
        return json.loads(text) if text else None

    def latest_lots(self, most: int, before_id: str | None, named: str) -> list[Lot]:
        """Newest first, of those whose names hold `named`."""
        query = (
            "SELECT lot FROM lots WHERE rowid < coalesce((SELECT rowid FROM lots WHERE id = ?), 1e18) "
            "AND instr(lower(json_extract(lot, '$.name')), lower(?)) ORDER BY rowid DESC LIMIT ?"
        )
        return [json.loads(text) for (text,) in self._db.execute(query, (before_id, named, most))]

    def lots_between(self, replay: bool, start: str, end: str) -> list[Lot]:
        query = (
            "SELECT lot FROM lots WHERE json_extract(lot, '$.started') < ? "
            "AND (open OR json_extract(lot, '$.ended') > ?) AND json_extract(lot, '$.replay') = ? ORDER BY rowid"
        )
        return [json.loads(text) for (text,) in self._db.execute(query, (end, start, replay))]

    def alarms(self, replay: bool) -> list[PastAlarm]:
        rows = self._db.execute("SELECT alarm FROM alarms WHERE replay = ? ORDER BY rowid", [replay])
        return [json.loads(text) for (text,) in rows]

    def waiting(self, replay: bool) -> dict[str | None, list[Any]]:
        rows = self._db.execute("SELECT lot, records FROM waiting WHERE replay = ?", [replay])
        return {lot_id: json.loads(records) for lot_id, records in rows}

    def backlog(self) -> int:
        """Undelivered items."""
        query = "SELECT seq FROM log WHERE outgoing = 1 AND id > ? AND kind = 'items' ORDER BY id LIMIT 1"
        first = self._one(query, self.marks.delivered)
        return self.marks.next_seq["items"] - first if first else 0

    def next_batch(self) -> Batch | None:
        """The next message, of as many neighbouring entries as belong together."""
        query = "SELECT id, kind, lot, seq, count, crc32, records FROM log WHERE outgoing = 1 AND id > ? ORDER BY id"
        parts: list[bytes] = []
        head: dict[str, Any] = {"journal": self.marks.journal}
        follows, size, kind = None, 0, ""
        with closing(self._db.execute(query, [self._sent])) as rows:
            for row, row_kind, lot, seq, count, crc32, records in rows:
                if not parts:
                    kind = row_kind
                    head |= {"seq": seq} | ({"lot": lot} if lot else {})
                elif (row_kind, lot, seq) != follows or size + len(records) > MESSAGE_BYTES:
                    break
                if zlib.crc32(records) != crc32:
                    raise sqlite3.DatabaseError("an entry does not match its checksum")
                parts.append(records)
                self._sent, follows, size = row, (kind, lot, seq + count), size + len(records)
        if not parts:
            return None
        payload = b'%s,"%s":[%s]}' % (encoded(head)[:-1], kind.encode(), b",".join(parts))
        return Batch(self.marks.journal, self._sent, kind, payload)

    def acknowledge(self, batch: Batch) -> None:
        """Saved with the next write; a crash before it only repeats the message."""
        if batch.journal == self.marks.journal:
            self.marks = self.marks._replace(delivered=batch.last_row)

    def rewind(self, kind: str | None = None, seq: int = 0) -> None:
        """Go back to the first message that is unacknowledged or, if that is earlier, to the record named."""
        query = "SELECT id FROM log WHERE outgoing = 1 AND kind = ? AND seq + count > ? ORDER BY id LIMIT 1"
        if kind and (row := self._one(query, kind, seq)):
            self.marks = self.marks._replace(delivered=min(row - 1, self.marks.delivered))
        self._sent = self.marks.delivered

    def _one(self, query: str, *values: object) -> Any:
        return next(iter(self._db.execute(query, values).fetchall()), [None])[0]

    def _save_alarm(self, alarm: PastAlarm, replay: bool) -> None:
        self._db.execute(
            "INSERT INTO alarms VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET alarm = excluded.alarm",
            (alarm["id"], replay, to_json(alarm, inf_nan_mode="null").decode()),
        )
        beyond = "SELECT rowid FROM alarms WHERE replay = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
        self._db.execute(f"DELETE FROM alarms WHERE rowid IN ({beyond})", (replay, KEPT_ALARMS))

    def _excess_bytes(self) -> int:
        pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        return int(pages * self._one("PRAGMA page_size") - self._max_bytes * 0.75)  # the rest is the WAL's

    def _trim(self) -> int:
        """Remove the oldest detail until the file fits. Returns the number of undelivered items removed."""
        lost = 0
        for spare in SPARE:
            query = f"SELECT id, length(records), count * (kind = 'items') FROM log WHERE {spare} ORDER BY id LIMIT 500"
            while (excess := self._excess_bytes()) > 0:
                rows = self._db.execute(query, {"delivered": self.marks.delivered}).fetchall()
                for row, size, items in rows:
                    self._db.execute("DELETE FROM log WHERE id = ?", [row])
                    lost += items * (spare is SPARE[-1])
                    if (excess := excess - size) <= 0:
                        break
                if not rows:
                    break
        return lost


def read_lots(path: Path) -> Iterator[Lot]:
    """The lots of a journal that another process may be writing."""
    _refuse_a_stump(path)
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
        db.execute("BEGIN")  # the marks and the lots of one moment
        _version(db, path)
        vouched = _marks(db).get("vouched", []) if is_vouched_for(path.parent) else []
        yield from _lots(db, only_open=False, vouched=vouched)


def _lots(db: sqlite3.Connection, only_open: bool, vouched: Sequence[str] = ()) -> Iterator[Lot]:
    for (text,) in db.execute("SELECT lot FROM lots WHERE open >= ? ORDER BY rowid", [only_open]):
        lot = json.loads(text)
        lot["fully_inspected"] |= lot["id"] in vouched
        yield lot


def _marks(db: sqlite3.Connection) -> dict[str, Any]:
    return dict(json.loads(db.execute("SELECT marks FROM marks").fetchone()[0]))


def _create(path: Path) -> None:
    """Whole or not at all, so that a journal without tables can only be a damaged one."""
    (new := path.with_name(f"{path.name}.new")).unlink(missing_ok=True)
    with closing(sqlite3.connect(new)) as db:
        db.execute("PRAGMA journal_mode = MEMORY")
        db.executescript(TABLES)
    for ending in ("-wal", "-shm"):  # left by a journal that was deleted
        Path(f"{path}{ending}").unlink(missing_ok=True)
    new.rename(path)


def _refuse_a_stump(path: Path) -> None:
    """SQLite would take it for a new file, and delete its WAL."""
    if (size := path.stat().st_size) < HEADER_BYTES:
        raise sqlite3.DatabaseError(f"it was cut to {size} bytes")


def _upgrade_from_1(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        marks = _marks(db)
        if marks.pop("sorting", False):  # the line stopped without warning
            marks["vouched"] = [lot["id"] for lot in _lots(db, only_open=True) if not lot["replay"]]
        db.execute("UPDATE marks SET marks = ?", [json.dumps(marks)])
        for statement in ADDED_IN_2:
            db.execute(statement)
        db.execute("PRAGMA user_version = 2")


def _version(db: sqlite3.Connection, path: Path | None) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT:
        raise EdgesortError(f"{path}: format {version} is newer than this release's {FORMAT}; upgrade edgesort")
    if version < 1:
        raise sqlite3.DatabaseError("it has no tables")
    return version
