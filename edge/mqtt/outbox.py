"""Sending the journal to the broker, in order, on a connection that nothing urgent shares."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import paho.mqtt.client as paho
from paho.mqtt.reasoncodes import ReasonCode

from ..journal.journal import Journal, JournalError
from ..journal.store import Batch
from .link import Link

WINDOW = 8  # messages on their way
BYTES_PER_S = 30e6  # a backlog must leave the cores to the line, and not outrun a collector
SETTLE_S = 2  # a restarted Mosquitto has forgotten shared subscriptions, so collectors get a head start
RETRY_S = 5  # after the broker refuses one


class Outbox:
    def __init__(self, journal: Journal, link: Link, topic: Callable[[str], str]) -> None:
        self.link = link
        self.refusal: str | None = None
        self._journal, self._topic = journal, topic
        self._client: paho.Client | None = None
        self._flying: dict[int, Batch] = {}  # by message id, oldest first
        self._taken: set[int] = set()
        self._retry_s = 0.0
        self._finishing, self._done = False, threading.Event()
        # The callbacks only post here: paho deadlocks if they take a lock that is held around `publish`.
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        link.on_connect = lambda client: self._wake()
        link.on_ack = lambda *answer: self._inbox.put(partial(self._answered, *answer))
        journal.on_written = self._wake
        self._thread = threading.Thread(target=self._work, name="outbox", daemon=True)
        self._thread.start()
        link.start()

    def resend(self, kind: str, seq: int) -> None:
        """Send everything again from that record on, as far as the journal still holds it."""
        self._inbox.put(partial(self._rewind, kind, seq))

    def close(self, deadline_s: float) -> None:
        """Give a connected broker until that monotonic time to take what is left."""
        self._inbox.put(partial(setattr, self, "_finishing", True))
        while not self._done.wait(0.05) and time.monotonic() < deadline_s:
            self._wake()
        self._done.set()
        self._wake()
        self._thread.join()
        self.link.close()

    def _wake(self) -> None:
        self._inbox.put(lambda: None)

    def _work(self) -> None:
        while not self._done.is_set():
            with suppress(JournalError):  # the journal raises its own alarm
                self._inbox.get()()
                self._send()
            settling = time.monotonic() < self._retry_s and not self.refusal
            if self._finishing and not (self.link.client and (self._flying or settling)):
                self._done.set()

    def _send(self) -> None:
        if (client := self.link.client) is not self._client:
            self._rewind()
            self._client = client
            self._retry_s = time.monotonic() + SETTLE_S * (self.link.failures > 0)
        while client and len(self._flying) < (1 if self.refusal else WINDOW) and time.monotonic() >= self._retry_s:
            with self._journal.store() as store:
                batch = store.next_batch()
            if not batch:
                return
            self._flying[client.publish(self._topic(batch.kind), batch.payload, qos=1).mid] = batch
            time.sleep(len(batch.payload) / BYTES_PER_S)

    def _rewind(self, kind: str | None = None, seq: int = 0) -> None:
        self._flying, self._taken = {}, set()
        with self._journal.store() as store:
            store.rewind(kind, seq)

    def _answered(self, client: paho.Client, mid: int, reason: ReasonCode) -> None:
        if client is not self._client or mid not in self._flying:
            return
        if reason.is_failure:
            self.refusal = f"the broker refuses {self._topic(self._flying[mid].kind)}: {reason}"
            self._retry_s = time.monotonic() + RETRY_S
            self._rewind()
            return
        self._taken.add(mid)
        while (first := next(iter(self._flying), None)) in self._taken:
            assert first is not None
            self._taken.remove(first)
            self.refusal = None
            with self._journal.store() as store:
                store.acknowledge(self._flying.pop(first))
                self._journal.backlog = store.backlog()
