"""Listening to a broker."""

import logging
import queue
import secrets
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

import paho.mqtt.client as paho
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import ValidationError

from edge.control.answer import printable
from edge.errors import EdgesortError
from edge.journal.messages import ROOT
from edge.mqtt.endpoint import Endpoint
from edge.mqtt.link import ANSWER_S, Link

from .schemas import adapter

log = logging.getLogger(__name__)

MAX_WAITING = 10_000


class Heard(NamedTuple):
    client: paho.Client
    message: paho.MQTTMessage

    @property
    def place(self) -> tuple[str, str]:
        """The site and the unit."""
        _, site, unit, _ = self.message.topic.split("/")
        return site, unit

    @property
    def kind(self) -> str:
        return self.message.topic.rpartition("/")[2]

    def parsed(self) -> Any:
        """None, with a warning, if the message does not fit its topic's schema."""
        try:
            return adapter(self.kind).validate_json(self.message.payload, strict=True)
        except ValidationError as error:
            if self.message.payload:
                first = error.errors()[0]
                place = ".".join(map(str, first["loc"]))
                log.warning("%s", printable(f"skipped a message on {self.message.topic}: {place}: {first['msg']}"))
            return None


class Subscription:
    """Subscribes again after every outage. Without a session, a broker that is missing at first is an error."""

    def __init__(self, endpoint: Endpoint, topics: Iterable[tuple[str, int]], *, session: str | None = None) -> None:
        """Each topic comes with its QoS. The broker keeps a `session`'s messages until each is acknowledged."""
        self.link = link = Link(
            endpoint, session or f"edgesort{secrets.token_hex(7)}", durable=bool(session), eager=True
        )
        self.refusal: str | None = None  # of a message that was sent
        self.caught_up = threading.Event()  # the retained messages are in
        self.topics = list(topics)
        self._heard: queue.Queue[Heard] = queue.Queue(MAX_WAITING)
        link.on_connect = self._subscribe
        link.on_message = lambda client, message: self._heard.put(Heard(client, message))
        link.on_ack = self._answered
        link.start()
        link.tried.wait(4 * ANSWER_S)
        if not link.client and not session:
            link.close()
            problem = link.problem or f"no answer from the broker at {endpoint}"
            raise EdgesortError(f"{problem}{'. Start it, or name another with --broker' * problem.endswith('refused')}")

    def take(self, wait_s: float, most: int = 1000) -> list[Heard]:
        """What has arrived, after waiting so long for the first of it."""
        if self.refusal:
            raise EdgesortError(self.refusal)
        try:
            heard = [self._heard.get(timeout=max(0, wait_s))]
        except queue.Empty:
            return []
        return heard + [self._heard.get() for _ in range(min(most - 1, self._heard.qsize()))]

    def close(self) -> None:
        self.link.close()

    def _subscribe(self, client: paho.Client) -> None:
        self._unanswered = len(self.topics)
        client.on_subscribe, client.on_unsubscribe = self._subscribed, lambda *_: self.caught_up.set()
        for topic, qos in self.topics:
            self.link.subscribe(topic, qos=qos)

    def _subscribed(self, client: paho.Client, _: Any, mid: int, reasons: list[ReasonCode], __: Any) -> None:
        if reasons[0].is_failure:
            self.refusal = f"the broker refused a subscription: {reasons[0]}"
        self._unanswered -= 1
        if not self._unanswered:  # MQTT marks no end to retained messages, but this is answered after them
            client.unsubscribe(ROOT)

    def _answered(self, _: paho.Client, mid: int, reason: ReasonCode) -> None:
        if reason.is_failure:
            self.refusal = f"the broker refused the command: {reason}"
