"""One connection to a broker, made again whenever it fails."""

import itertools
import logging
import random
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from .endpoint import Endpoint

log = logging.getLogger(__name__)

KEEPALIVE_S = 10
ANSWER_S = 5
RETRY_S = (0.25, 8.0)  # the first wait, and the longest
MAX_INCOMING_BYTES = 16 << 20
SESSION_S = 30 * 86_400
TOO_NEW = "Unsupported protocol version"


class Link:
    """Each connection has a new paho client, since an old one would send its stale messages first.

    A broker is first asked for MQTT 5, since only there does it say when it refuses a message.
    Set the callbacks before `start`. They run on the network's thread.
    """

    def __init__(self, endpoint: Endpoint, client_id: str, *, durable: bool = False, eager: bool = False) -> None:
        """The broker keeps messages for a `durable` link while it is away, and until each is acknowledged.

        An `eager` link tries again about every second, however long the outage.
        """
        self.client: paho.Client | None = None  # while connected
        self.problem: str | None = None  # why it is not
        self.failures = 0
        self.resumed = False  # the broker still had this link's session when it last connected
        self.kept_s = SESSION_S  # how long it will keep it, as far as it says
        self.tried = threading.Event()  # the first attempt has ended, one way or the other
        self.on_connect: Callable[[paho.Client], object] = lambda client: None
        self.on_message: Callable[[paho.Client, paho.MQTTMessage], object] = lambda client, message: None
        self.on_ack: Callable[[paho.Client, int, ReasonCode], object] = lambda client, mid, reason: None
        self.will: Callable[[], tuple[str, bytes]] | None = None  # its topic and payload; it is retained
        self._endpoint, self._client_id, self._durable = endpoint, client_id, durable
        self._eager = eager
        self._has_5 = False  # once it has spoken MQTT 5, silence is no reason to settle for less
        self._closing, self._ended = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name="mqtt", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def publish(self, topic: str, payload: bytes, **options: Any) -> paho.MQTTMessageInfo | None:
        """Never waits. With no connection, the message is dropped."""
        return client.publish(topic, payload, **options) if (client := self.client) else None

    def subscribe(self, topic: str, *, qos: int = 1, keep_retain_flag: bool = False) -> None:
        """Call it from `on_connect`."""
        if (client := self.client) and client.protocol == paho.MQTTv5:
            client.subscribe(topic, options=paho.SubscribeOptions(qos, retainAsPublished=keep_retain_flag))
        elif client:
            client.subscribe(topic, qos)

    def close(self) -> None:
        self._closing.set()
        self._ended.set()
        if self.client:  # an attempt to connect is left to time out alone
            self._thread.join(0.5)

    def _keep_up(self) -> None:
        wait_s = RETRY_S[0]
        while not self._closing.is_set():
            try:
                answer = self._converse_in_the_best()
                if answer is None:
                    cause = "it hung up without an answer; check its port, TLS and the client certificate"
                elif answer.is_failure:
                    cause = f"it refused: {answer}"
                else:
                    cause, wait_s = "the connection was lost", RETRY_S[0]
            except (OSError, ValueError) as error:
                cause = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or str(error)
                if isinstance(error, ssl.SSLCertVerificationError):
                    cause = f"its certificate is not trusted: {cause}"
                elif self._endpoint.tls and isinstance(error, ssl.SSLError | ConnectionResetError):
                    cause += "; if it has no TLS, set tls = false"
            self.problem = f"no connection to the broker at {self._endpoint}: {cause}"
            self.failures += 1
            self.tried.set()
            self._closing.wait(wait_s * random.uniform(0.75, 1.25))  # a fleet should not return in step
            wait_s = min(2 * wait_s, RETRY_S[1] / (8 if self._eager else 1))

    def _converse_in_the_best(self) -> ReasonCode | None:
        if self._has_5 or self._endpoint.guarded or not self._refuses_5():
            answer = self._converse(paho.MQTTv5)
            if answer is not None:
                self._has_5 = answer != TOO_NEW
            if self._has_5 or self._closing.is_set():
                return answer
        return self._converse(paho.MQTTv311)

    def _refuses_5(self) -> bool:
        """Asks with the barest greeting: some brokers that lack MQTT 5 hang on one with a will or properties."""
        answers: list[ReasonCode] = []
        client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, f"{self._client_id}v", protocol=paho.MQTTv5, reconnect_on_failure=False
        )
        client.on_connect = lambda _, __, ___, reason, ____: answers.append(reason)
        client.connect(self._endpoint.host, self._endpoint.port, KEEPALIVE_S)
        until_s = time.monotonic() + ANSWER_S
        with suppress(Exception):  # whatever paho makes of a malformed answer, the real greeting will tell
            while not answers and time.monotonic() < until_s and not self._closing.is_set() and not client.loop(0.1):
                pass
        client.disconnect()
        return answers == [TOO_NEW]

    def _converse(self, protocol: paho.MQTTProtocolVersion) -> ReasonCode | None:
        """Connect, and return when the connection ends, with the broker's answer if it gave one."""
        answers: list[ReasonCode] = []
        self._ended = ended = threading.Event()

        def connected(client: paho.Client, _: Any, flags: paho.ConnectFlags, reason: ReasonCode, told: Any) -> None:
            answers.append(reason)
            if not reason.is_failure and not self._closing.is_set():
                self.resumed, self.kept_s = flags.session_present, getattr(told, "SessionExpiryInterval", SESSION_S)
                self.client, self.problem = client, None
                _guarded(self.on_connect, client)
                self.tried.set()

        client = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            self._client_id,
            clean_session=None if protocol == paho.MQTTv5 else not self._durable,
            protocol=protocol,
            reconnect_on_failure=False,
            manual_ack=self._durable,
        )
        self._endpoint.apply(client)
        if self.will:
            client.will_set(*self.will(), qos=1, retain=True)
        client.on_connect = connected
        client.on_disconnect = lambda *_: ended.set()
        client.on_message = lambda client, _, message: _guarded(self.on_message, client, message)
        client.on_publish = lambda client, _, mid, reason, __: _guarded(self.on_ack, client, mid, reason)
        client.connect(self._endpoint.host, self._endpoint.port, KEEPALIVE_S, **self._session(protocol))
        try:
            if isinstance(stream := client.socket(), socket.socket):
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.loop_start()
            # paho's thread can also die of a malformed packet, without a word.
            for waited_s in itertools.count(1):
                if self._closing.is_set() or ended.wait(1) or not client._thread:
                    break
                if not answers and waited_s >= ANSWER_S:
                    break
        finally:
            client.disconnect()
            with suppress(AttributeError):  # paho's thread clears the attribute that this joins
                client.loop_stop()
            self.client = None
        return answers[0] if answers else None

    def _session(self, protocol: paho.MQTTProtocolVersion) -> dict[str, Any]:
        if protocol != paho.MQTTv5:
            return {}
        properties = Properties(PacketTypes.CONNECT)
        properties.MaximumPacketSize = MAX_INCOMING_BYTES
        properties.SessionExpiryInterval = SESSION_S if self._durable else 0
        return {"clean_start": not self._durable, "properties": properties}


def _guarded(callback: Callable[..., object], *args: Any) -> None:
    """An exception would end paho's thread, and leave it claiming to be connected."""
    try:
        callback(*args)
    except Exception:
        log.exception("an MQTT callback failed")
