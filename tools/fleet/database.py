"""The collector's database: SQLite, or PostgreSQL by URL. Its keys are what keep duplicates out."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from edge.errors import EdgesortError
from edge.journal.lots import Lot

from .summaries import (
    ADD_MINUTES,
    MINUTES_TABLE,
    RUNS_IN_ITEMS,
    RUNS_MATCH_ITEMS,
    RUNS_TABLE,
    Run,
    SeqGap,
    gaps_between,
    merged,
)

FORMAT = 2
FIELDS = {"id": "TEXT", "time": "TEXT", "product": "TEXT", "label": "TEXT", "score": "FLOAT", "unsure": "BOOLEAN"}
FIELDS |= {"ejector": "TEXT", "rule": "TEXT"} | dict.fromkeys(
    ["along_mm", "across_mm", "length_mm", "width_mm"], "FLOAT"
)
ADDED_IN_2 = {"reject": "BOOLEAN", "area_mm2": "FLOAT"}
ADDED_IN_2 |= dict.fromkeys(["recipe", "swept_to", "reason", "outcome"], "TEXT")
FIELDS |= ADDED_IN_2
ORIGIN = "site TEXT, unit TEXT, journal TEXT, seq BIGINT"
CORRECTED = ("id", "revision", "time", "by", "action", "product", "label", "unsure", "void", "lot")
CORRECTIONS = [
    f"CREATE TABLE corrections ({ORIGIN}, id TEXT, revision BIGINT, time TEXT, who TEXT, action TEXT, product TEXT, "
    "label TEXT, unsure BOOLEAN, void BOOLEAN, lot TEXT, PRIMARY KEY (site, unit, id, revision))",
    """CREATE VIEW counted_items AS SELECT i.site, i.unit, i.id, i.time, i.replay, i.product, i.measures,
        CASE WHEN c.id IS NULL THEN i.lot ELSE c.lot END AS lot,
        coalesce(c.label, i.label) AS label, coalesce(c.unsure, i.unsure) AS unsure
    FROM items i LEFT JOIN corrections c ON (c.site, c.unit, c.id) = (i.site, i.unit, i.id) AND c.revision = (
        SELECT max(revision) FROM corrections WHERE (site, unit, id) = (i.site, i.unit, i.id)
    ) WHERE c.void IS NOT TRUE""",
]
TABLES = [
    "CREATE TABLE edgesort (format INTEGER)",
    f"INSERT INTO edgesort VALUES ({FORMAT})",
    f"CREATE TABLE items ({ORIGIN}, lot TEXT, replay BOOLEAN, measures TEXT, "
    f"{', '.join(f'{name} {kind}' for name, kind in FIELDS.items())}, PRIMARY KEY (site, unit, id))",
    f"CREATE TABLE alarms ({ORIGIN}, time TEXT, code TEXT, message TEXT, active BOOLEAN, fault BOOLEAN, "
    "PRIMARY KEY (site, unit, journal, seq))",
    "CREATE TABLE lots (site TEXT, unit TEXT, id TEXT, revision BIGINT, name TEXT, started TEXT, lot TEXT, "
    "PRIMARY KEY (site, unit, id))",
    *CORRECTIONS,
]
UPGRADE_FROM_1 = [f"ALTER TABLE items ADD COLUMN {name} {kind}" for name, kind in ADDED_IN_2.items()]
UPGRADE_FROM_1 += [*CORRECTIONS, "UPDATE edgesort SET format = 2"]
NEWER_LOT = (
    "ON CONFLICT (site, unit, id) DO UPDATE SET revision = excluded.revision, lot = excluded.lot "
    "WHERE excluded.revision > lots.revision"
)
Delivery = tuple[tuple[str, str], str, Any]  # the site and the unit, the topic's kind, and the message


class Unavailable(EdgesortError):
    """The database may take the same rows later."""


class Unstorable(EdgesortError):
    """The database will never take these rows."""


class Database:
    def __init__(self, where: str, *, create: bool = False) -> None:
        self._where, self._create = where, create
        self._db: Any = None
        self._postgres = bool(re.match(r"postgres(ql)?://", where))
        self._mark = "%s" if self._postgres else "?"
        if self._postgres:
            import psycopg

            self._driver: Any = psycopg
            try:
                parts = psycopg.conninfo.conninfo_to_dict(where)
            except psycopg.Error:  # whose message would quote the password
                raise EdgesortError("not a PostgreSQL URL: write postgresql://USER@HOST/NAME") from None
            self.name = "postgresql://{}:{}/{}".format(*(parts.get(key, "") for key in ("host", "port", "dbname")))
        elif "://" in where:
            raise EdgesortError("a database is a SQLite file, or a URL that starts with postgresql://")
        else:
            self._driver, self.name = sqlite3, str(Path(where).absolute())
            if not create and not Path(where).is_file():
                raise EdgesortError(f"{where}: no such file; `edgesort fleet collect` makes it")
        with self._transaction():
            pass

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def add(self, deliveries: list[Delivery]) -> int:
        """All or nothing. Returns the number of items that were new."""
        rows: dict[str, list[tuple[Any, ...]]] = {"items": [], "alarms": [], "corrections": [], "lots": []}
        for place, kind, message in deliveries:
            rows[kind] += _rows(place, kind, message)
        with self._transaction() as cursor:
            self._insert(cursor, "alarms", rows["alarms"])
            self._insert(cursor, "corrections", rows["corrections"])
            self._insert(cursor, "lots", rows["lots"], NEWER_LOT)
            if not rows["items"]:
                return 0
            new = self._copy(cursor, rows["items"]) if self._postgres else self._insert(cursor, "items", rows["items"])
            for run in merged(
                _run(place, message) for place, kind, message in deliveries if kind == "items" and message[kind]
            ):
                self._add_run(cursor, run)
            return new

    def gaps(self) -> list[SeqGap]:
        """Runs of items that a unit numbered and that are not here. The end of a journal can't show one."""
        summed = self.query("SELECT format FROM edgesort")[0][0] > 1 and self.query(RUNS_MATCH_ITEMS)[0][0]
        return gaps_between(self.query("SELECT * FROM runs" if summed else RUNS_IN_ITEMS))

    def lots(self) -> Iterator[tuple[str, str, Lot]]:
        with self._transaction() as cursor:
            for site, unit, lot in cursor.execute("SELECT site, unit, lot FROM lots ORDER BY site, unit, started"):
                yield site, unit, json.loads(lot)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with self._transaction() as cursor:
            return list(cursor.execute(sql))

    def _copy(self, cursor: Any, items: list[tuple[Any, ...]]) -> int:
        """Returns the number that were new, which alone are added to `minutes`."""
        with cursor.copy("COPY arrivals FROM STDIN") as copy:
            for row in items:
                copy.write_row(row)
        # In one order, so that two collectors with the same items wait for each other and don't deadlock.
        new = "INSERT INTO items SELECT * FROM arrivals ORDER BY site, unit, id ON CONFLICT DO NOTHING RETURNING *"
        cursor.execute(
            f"WITH new AS ({new}), summed AS ({ADD_MINUTES.replace('$items', 'new')}) SELECT count(*) FROM new"
        )
        count: int = cursor.fetchone()[0]
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('edgesort runs'))")  # which are read, and then written
        return count

    def _add_run(self, cursor: Any, run: Run) -> None:
        touching = "FROM runs WHERE (site, unit, journal) = (?, ?, ?) AND last_seq >= ? AND first_seq <= ?"
        touching, values = touching.replace("?", self._mark), (*run[:3], run[3] - 1, run[4] + 1)
        runs = merged([run, *cursor.execute(f"SELECT * {touching}", values).fetchall()])
        cursor.execute(f"DELETE {touching}", values)
        self._insert(cursor, "runs", runs)

    def _insert(
        self, cursor: Any, table: str, rows: list[tuple[Any, ...]], clash: str = "ON CONFLICT DO NOTHING"
    ) -> int:
        if not rows:
            return 0
        marks = ", ".join([self._mark] * len(rows[0]))
        cursor.executemany(f"INSERT INTO {table} VALUES ({marks}) {clash}", rows)
        return int(cursor.rowcount)

    @contextmanager
    def _transaction(self) -> Iterator[Any]:
        try:
            if not self._db:
                self._connect()
            yield self._db.cursor()
            self._db.commit()
        except (self._driver.Error, OverflowError) as error:
            self.close()
            # PostgreSQL's class 54 is for a value past one of its limits, such as an id too long to index.
            never = isinstance(error, self._driver.DataError | OverflowError)
            never = never or str(getattr(error, "sqlstate", "")).startswith("54")
            raise (Unstorable if never else Unavailable)(f"{self.name}: {error}".splitlines()[0]) from error

    def _connect(self) -> None:
        """Under a lock, since several collectors may start at once on an empty database."""
        if self._postgres:
            self._db = db = self._driver.connect(self._where, connect_timeout=10)
            db.execute("SELECT pg_advisory_xact_lock(hashtext('edgesort'))")
            exists = db.execute("SELECT to_regclass('edgesort')").fetchone()[0]
        else:
            self._db = db = sqlite3.connect(self.name, timeout=30, check_same_thread=False)
            db.execute("PRAGMA synchronous = FULL")  # the broker forgets what is acknowledged
            db.execute(f"BEGIN {'IMMEDIATE' * self._create}")
            exists = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'edgesort'").fetchone()
        if not exists and not self._create:
            raise EdgesortError(f"{self.name}: not a collector's database")
        summaries = [RUNS_TABLE, f"INSERT INTO runs SELECT * FROM ({RUNS_IN_ITEMS}) AS found"]
        summaries += [MINUTES_TABLE, ADD_MINUTES.replace("$items", "items")] * self._postgres
        for statement in [] if exists else TABLES + summaries:
            db.execute(statement)
        if (found := db.execute("SELECT format FROM edgesort").fetchone()[0]) not in (1, FORMAT):
            raise EdgesortError(f"{self.name}: format {found} is not this release's {FORMAT}; upgrade edgesort")
        if found == 1 and self._create:  # to read it needs no change
            for statement in UPGRADE_FROM_1 + summaries:
                db.execute(statement)
        db.commit()
        if self._create and self._postgres:
            db.execute("CREATE TEMPORARY TABLE arrivals (LIKE items) ON COMMIT DELETE ROWS")
        elif self._create:
            with suppress(sqlite3.OperationalError):  # another collector is doing so
                db.execute("PRAGMA journal_mode = WAL")


def _run(place: tuple[str, str], message: Any) -> Run:
    return *place, message["journal"], message["seq"], message["seq"] + len(message["items"]) - 1


def _rows(place: tuple[str, str], kind: str, message: Any) -> Iterator[tuple[Any, ...]]:
    journal, lot = message["journal"], message.get("lot")
    for seq, record in enumerate(message[kind], message["seq"]):
        if kind == "items":
            measures = json.dumps(record["measures"]) if "measures" in record else None
            yield *place, journal, seq, lot, record.get("replay", False), measures, *map(record.get, FIELDS)
        elif kind == "corrections":
            yield *place, journal, seq, *map(record.get, CORRECTED)
        elif kind == "alarms":
            yield *place, journal, seq, *map(record.get, ("time", "code", "message", "active", "fault"))
        else:
            yield *place, *map(record.get, ("id", "revision", "name", "started")), json.dumps(record)
