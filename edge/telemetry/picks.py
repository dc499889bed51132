"""Picks and the belt's position, for robots. They have a connection of their own, and are never queued."""

import math
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import paho.mqtt.client as paho

from .events import BeltFix, Pick
from .link import Link
from .messages import encoded

LONGEST_STALL_S = 1.0


class Picks:
    """QoS 0 and not retained, so that neither paho nor a broker keeps one for later."""

    def __init__(self, link: Link, topic: Callable[[str], str], replay: bool) -> None:
        self.link = link
        self.dropped = 0
        self._topic, self._marks = topic, {"replay": True} if replay else {}
        self._leads: deque[tuple[float, float]] = deque()  # of the picks still due: rising lead, and time due
        link.start()

    def send_pick(self, pick: Pick, due_monotonic_s: float) -> None:
        client, now_s = self.link.client, time.monotonic()
        if not client or due_monotonic_s <= now_s:
            self.dropped += 1
            return
        lead_s = min(due_monotonic_s - now_s, LONGEST_STALL_S)
        while self._leads and self._leads[-1][0] >= lead_s:
            self._leads.pop()
        self._leads.append((lead_s, now_s + lead_s))
        self._limit_stall(client, now_s)
        client.publish(self._topic("picks"), encoded(pick))

    def send_belt(self, fix: BeltFix) -> None:
        if client := self.link.client:
            self._limit_stall(client, time.monotonic())
            client.publish(self._topic("belt"), encoded(fix, self._marks))

    def _limit_stall(self, client: paho.Client, now_s: float) -> None:
        """TCP would go on resending a pick through an outage; have it drop the connection before one falls due."""
        while self._leads and self._leads[0][1] <= now_s:
            self._leads.popleft()
        stall_s = self._leads[0][0] if self._leads else LONGEST_STALL_S
        if isinstance(stream := client.socket(), socket.socket) and hasattr(socket, "TCP_USER_TIMEOUT"):
            with suppress(OSError):  # it has just closed
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, math.ceil(1000 * stall_s))
