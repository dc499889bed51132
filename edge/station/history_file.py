"""The history's SQLite file. One thread at a time may use it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ..journal.store import move_damaged

TABLES = {
    "lots": "place INTEGER PRIMARY KEY, id TEXT UNIQUE, open INTEGER, started TEXT, ended TEXT, words TEXT, lot TEXT, "
    "limits TEXT",
    "entries": "place INTEGER PRIMARY KEY, id TEXT UNIQUE, lot TEXT, request TEXT UNIQUE, digest TEXT, unsure INTEGER, "
    "corrected INTEGER, entry TEXT",
    "departures": "lot TEXT, entry TEXT, PRIMARY KEY (lot, entry)",  # photos that were moved out of a lot
    "choices": "name TEXT PRIMARY KEY, value TEXT",
    "outbox": "place INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, lot TEXT, records TEXT",  # for the journal
}
INDEXES = {
    "open_lots": "lots (open)",
    "by_lot": "entries (lot)",
    "by_digest": "entries (digest) WHERE digest IS NOT NULL",
    "unsure": "entries (place) WHERE unsure > 0",
    "corrected": "entries (place) WHERE corrected > 0",
}


def is_damage(error: sqlite3.Error) -> bool:
    """A full or failing disk raises a subclass."""
    return type(error) is sqlite3.DatabaseError


def connect(path: Path) -> sqlite3.Connection:
    """Writes nothing to a file that has its tables, so that a unit starts on a full disk."""
    db = sqlite3.connect(path, check_same_thread=False, timeout=1)
    try:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # which needs no file of shared memory
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")  # what a phone was told is counted outlives a power cut
        for name, columns in TABLES.items():
            db.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
        for name, columns in INDEXES.items():
            db.execute(f"CREATE INDEX IF NOT EXISTS {name} ON {columns}")
    except BaseException:
        db.close()
        raise
    return db


def set_aside(path: Path) -> Path:
    """Keep a damaged file under another name, and start a new one with every row that can still be reached."""
    aside = move_damaged(path)
    with closing(connect(path)) as new, closing(sqlite3.connect(aside)) as old, new:
        for name in TABLES:
            for order in ("ASC", "DESC"):  # up to the damage from each end
                with suppress(sqlite3.Error):
                    old.execute("PRAGMA writable_schema = ON")  # or a file that was cut short is refused whole
                    for row in old.execute(f"SELECT * FROM {name} ORDER BY rowid {order}"):
                        new.execute(f"INSERT OR IGNORE INTO {name} VALUES ({', '.join('?' * len(row))})", row)
    return aside
