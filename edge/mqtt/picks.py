"""Picks and the belt's position, for robots. They have a connection of their own, and are never queued."""

import fcntl
import math
import socket
import struct
import sys
import termios
import time
from collections.abc import Callable
from contextlib import suppress

import paho.mqtt.client as paho

from ..journal.events import BeltReading, Pick
from ..journal.messages import encoded
from .link import Link

LOOK_AHEAD_S = 0.12  # to the belt's next reading


class Picks:
    """QoS 0 and not retained, so that neither paho nor a broker keeps one for later."""

    def __init__(self, link: Link, topic: Callable[[str], str], replay: bool) -> None:
        self.link = link
        self.dropped = 0
        self._topic, self._marks = topic, {"replay": True} if replay else {}
        self._client: paho.Client | None = None
        self._due_s = math.inf  # the soonest of the picks since the last reading
        self._unconfirmed: list[tuple[float, float]] = []  # when due, and the bytes that TCP must have delivered
        link.start()

    def send_pick(self, pick: Pick, due_monotonic_s: float) -> bool:
        if (client := self._connection()) and due_monotonic_s > time.monotonic():
            self._due_s = min(self._due_s, due_monotonic_s)
            client.publish(self._topic("picks"), encoded(pick))
            return True
        self.dropped += 1
        return False

    def send_belt(self, reading: BeltReading) -> None:
        if client := self._connection():
            if sys.platform == "linux" and isinstance(stream := client.socket(), socket.socket):
                with suppress(OSError, ValueError, struct.error):  # it has just closed, or the kernel is too old
                    self._end_if_stalled(stream, all_written=not client.want_write())
            client.publish(self._topic("belt"), encoded(reading, self._marks))

    def _connection(self) -> paho.Client | None:
        if (client := self.link.client) is not self._client:
            self._client, self._due_s, self._unconfirmed = client, math.inf, []
        return client

    def _end_if_stalled(self, stream: socket.socket, all_written: bool) -> None:
        """TCP would deliver a pick after any outage, however late. Only a reset makes it forget."""
        (waiting,) = struct.unpack("i", fcntl.ioctl(stream, termios.TIOCOUTQ, bytes(4)))
        (delivered,) = struct.unpack_from("Q", stream.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 128), 120)
        end = delivered + waiting if all_written else math.inf
        picks = [(due_s, min(mark, end)) for due_s, mark in self._unconfirmed if min(mark, end) > delivered]
        if any(due_s < time.monotonic() + LOOK_AHEAD_S for due_s, _ in picks):
            self.dropped += 1
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.socket.shutdown(stream, socket.SHUT_RD)  # paho then closes it; TLS's own method would unwrap it
        self._unconfirmed = picks + [(self._due_s, end)] * math.isfinite(self._due_s)
        self._due_s = math.inf
