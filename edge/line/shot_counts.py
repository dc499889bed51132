"""How often each valve has opened, kept across restarts, since valves are rated and replaced by their cycles."""

import logging
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..background import Background
from ..clock import utc_text
from ..errors import EdgesortError
from ..journal.events import Listener, Stats
from ..sorting.valves import Pulse

log = logging.getLogger(__name__)

FORMAT = 1
SAVE_EVERY_S = 10


class ShotCounts:
    """By pin, in capitals. It is SQLite so that a count can be reset while the line adds to the others."""

    def __init__(self, home: Path) -> None:
        self.path = home / "valves.db"

    def read(self) -> dict[str, tuple[int, str]]:
        """Each count, and the time of its first shot or its reset."""
        if not self.path.exists():
            return {}
        with self._opened() as db:
            return {pin: (shots, since) for pin, shots, since in db.execute("SELECT pin, shots, since FROM valves")}

    def add(self, shots: Counter[str]) -> None:
        with self._opened() as db:
            db.executemany(
                "INSERT INTO valves VALUES (?, ?, ?) ON CONFLICT (pin) DO UPDATE SET shots = shots + excluded.shots",
                [(pin.upper(), count, utc_text(time.time())) for pin, count in shots.items()],
            )

    def reset(self, pins: list[str]) -> None:
        with self._opened() as db:
            db.executemany("REPLACE INTO valves VALUES (?, 0, ?)", [(p.upper(), utc_text(time.time())) for p in pins])

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        try:
            with closing(sqlite3.connect(self.path)) as db, db:
                if (found := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                    raise EdgesortError(f"{self.path}: format {found} is newer than this release's; upgrade edgesort")
                if not found:
                    db.execute("CREATE TABLE IF NOT EXISTS valves (pin TEXT PRIMARY KEY, shots INTEGER, since TEXT)")
                    db.execute(f"PRAGMA user_version = {FORMAT}")
                yield db
        except sqlite3.Error as error:
            raise EdgesortError(f"{self.path}: {error}; if it is damaged, remove it to count from 0") from error


class ShotCounter(Listener):
    """Shots that can't be saved are kept for the next try."""

    def __init__(self, counts: ShotCounts) -> None:
        self._counts, self._writer = counts, Background("shot counts", 2)
        self._unsaved, self._lock = Counter[str](), threading.Lock()
        self._saved_s, self._failing = time.monotonic(), False

    def on_pulses(self, pulses: list[Pulse]) -> None:
        with self._lock:
            self._unsaved.update(pulse.pin for pulse in pulses)

    def on_stats(self, stats: Stats) -> None:
        if time.monotonic() - self._saved_s > SAVE_EVERY_S:
            self._saved_s = time.monotonic()
            self._writer.do(self._save)

    def close(self) -> None:
        self._writer.close()
        self._save()

    def _save(self) -> None:
        with self._lock:
            shots = self._unsaved.copy()
        try:
            if shots:
                self._counts.add(shots)
        except (EdgesortError, OSError) as error:
            if not self._failing:
                log.warning("the valves' shot counts can't be saved: %s", error)
            self._failing = True
        else:
            with self._lock:
                self._unsaved -= shots
            self._failing = False
