"""Passing the history's items, corrections and lots to the journal, which publishes them."""

import threading
from contextlib import suppress

from ..journal.journal import Journal, JournalError
from .entry import recounted
from .history import History

RETRY_S = 1
GATHER_S = 0.2  # so that the disk is first left to the phone that is waiting for its answer and its photo


class JournalRelay:
    """A row leaves the history's outbox only once the journal has written it, so a crash loses none."""

    def __init__(self, history: History, journal: Journal) -> None:
        self._history, self._journal = history, journal
        self._handed = self._cleared = 0
        self._closing = threading.Event()
        with suppress(JournalError):  # a journal that was damaged or deleted gets its lots back
            revisions = {lot["id"]: lot["revision"] for lot in journal.lots()}
            for lot in history.lots():
                if lot["revision"] > revisions.get(lot["id"], 0):
                    journal.keep_lot(lot)
        self._thread = threading.Thread(target=self._work, name="relay", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Open lots are published at exit, as on a line."""
        self._closing.set()
        self._history.written.set()
        self._thread.join()
        with suppress(JournalError), self._history.writing():
            for lot_id in self._history.open_lots:
                self._history.keep_lot(recounted(self._history.lot(lot_id)), announce=True)
        self._relay()

    def _work(self) -> None:
        while not self._closing.wait(GATHER_S):
            self._history.written.clear()
            self._relay()
            self._history.written.wait(0 if self._closing.is_set() else RETRY_S)

    def _relay(self) -> None:
        history, journal = self._history, self._journal
        history.save()
        with suppress(JournalError):  # its alarm stands, and the next round tries again
            # No more is handed over until the last is written, since a journal that is failing drops what piles up.
            while self._settled() and (rows := history.outbox(self._handed)):
                for self._handed, kind, lot_id, records in rows:
                    journal.relay(kind, records, lot_id if kind == "items" else None)
                for lot_id in {lot_id for _, _, lot_id, _ in rows if lot_id}:
                    if lot := history.find_lot(lot_id):
                        journal.keep_lot(lot)

    def _settled(self) -> bool:
        if self._handed > self._cleared and self._journal.flush():
            self._history.clear_outbox(self._handed)
            self._cleared = self._handed
        return self._handed == self._cleared
