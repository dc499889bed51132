"""Work on other threads."""

import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

log = logging.getLogger(__name__)


T = TypeVar("T")


class Worker:
    """An executor with one thread, which unlike the standard one lets the process end while a job hangs."""

    def __init__(self, name: str) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    def submit(self, job: Callable[[], T]) -> Future[T]:
        if not self._thread.ident:
            self._thread.start()
        self._jobs.put((job, future := Future[T]()))
        return future

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for job, future in iter(self._jobs.get, None):
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
            del job, future  # they may hold a large picture


class Background:
    """Does jobs that the line must never wait for, in order. Those that don't fit or that fail count as `lost`."""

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
