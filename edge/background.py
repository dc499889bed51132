"""Work that the line must never wait for: files, the terminal."""

import logging
import queue
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)


class Background:
    """Does jobs in order on a thread of its own. Jobs that don't fit or that fail are counted in `lost`."""

    def __init__(self, name: str, limit: int, *, wait: bool = False) -> None:
        """`wait` is for a virtual clock, where waiting for room harms nothing."""
        self.name, self.lost = name, 0
        self.cause = ""  # of the latest loss
        self.failing = False  # the latest job failed
        self._wait = wait
        self._jobs: queue.Queue[Callable[[], object] | None] = queue.Queue(limit)
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    def do(self, job: Callable[[], object]) -> None:
        try:
            self._jobs.put(job, self._wait)
        except queue.Full:
            self.cause = self.cause if self.failing else "the disk is too slow"
            self.lost += 1

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                job()
                self.failing = False
            except BaseException as error:  # without this thread, the queue would fill and `close` would hang
                log.debug("%s failed", self.name, exc_info=True)
                self.cause, self.failing = getattr(error, "strerror", None) or repr(error), True
                self.lost += 1
