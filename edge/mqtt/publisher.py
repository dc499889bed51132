"""Everything that a unit sends to its broker."""

import hashlib
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import paho.mqtt.client as paho

from ..control.actions import Resend
from ..control.answer import Answer
from ..control.unit import Interface, Unit
from ..errors import EdgesortError
from ..journal.events import Alarm, BeltReading, Pick, State, Stats
from ..journal.messages import STATUS_EVERY_S, encoded, topic
from .commands import Commands
from .endpoint import Endpoint
from .handlers import handlers_for
from .link import Link
from .outbox import Outbox
from .picks import Picks

TICK_S = 0.5
GRACE_S = 3  # an outage shorter than this raises no alarm
EXIT_WAIT_S = 3
MAX_REPLIES = 100
THERMAL = Path("/sys/class/thermal")


class Publisher(Interface):
    def __init__(self, unit: Unit, folder: Path) -> None:
        """`folder` holds the settings file."""
        settings, home = unit.settings, unit.home
        assert settings.mqtt and home
        self._endpoint = Endpoint(settings.mqtt, folder)
        self.topic = partial(topic, settings.site, settings.unit)
        handlers = handlers_for(unit) | {Resend: self._resend}
        self.commands = Commands(settings, home.parent / "commands.json", handlers, self._reply)
        self.picks: Picks | None = None
        self._unit, self._journal, self._status, self._report = unit, unit.journal, unit.status, unit.report
        # The same after a restart, so that the broker ends the old connection, and sends its will, first.
        self._id = hashlib.sha256(f"{socket.gethostname()} {home.absolute()}".encode(errors="replace")).hexdigest()[:12]
        self._stats: Stats | None = None
        self._replies: deque[bytes] = deque(maxlen=MAX_REPLIES)  # they wait out an outage
        self._changed, self._closing = threading.Event(), False
        self._live = self._link("s")
        self._live.will = lambda: (self.topic("status"), encoded(self._status(), {"state": "offline"}))
        self._live.on_connect = self._connected
        self._live.on_message = lambda _, message: self.commands.receive(bytes(message.payload), message.retain)
        self._said: tuple[paho.Client | None, Any, float] = (None, None, 0)
        self._last_said: paho.MQTTMessageInfo | None = None
        self._well_s, self._alarmed, self._picks_dropped = time.monotonic(), False, 0
        self._thread = threading.Thread(target=self._work, name="status", daemon=True)

    def start(self) -> None:
        if self._unit.cut_short:
            self.commands.answer(self._unit.cut_short)("failed", "the unit restarted, and kept its pack")
        self.outbox = Outbox(self._journal, self._link("j"), self.topic)
        self._live.start()
        self.picks = Picks(self._link("p"), self.topic, self._unit.replay) if self._unit.has_robot else None
        self._thread.start()

    def on_state(self, state: State) -> None:
        self._changed.set()

    def on_alarm(self, alarm: Alarm) -> None:
        self._changed.set()

    def on_pick(self, pick: Pick, due_monotonic_s: float) -> bool:
        return self.picks is not None and self.picks.send_pick(pick, due_monotonic_s)

    def on_belt(self, reading: BeltReading) -> None:
        if self.picks:
            self.picks.send_belt(reading)

    def on_stats(self, stats: Stats) -> None:
        self._stats = stats
        self._changed.set()

    def close(self) -> None:
        """Waits a few seconds at most, and not at all for a broker that is known to be missing."""
        deadline_s = time.monotonic() + EXIT_WAIT_S
        self.commands.close()
        self._closing = True
        self._changed.set()
        self._thread.join()
        for link in (self._live, self.outbox.link):  # a short run can end before its first connection is up
            link.tried.wait(max(0, deadline_s - EXIT_WAIT_S / 2 - time.monotonic()))
        self._speak()
        self.outbox.close(deadline_s)
        if self._last_said and self._live.client:
            with suppress(RuntimeError, ValueError):
                self._last_said.wait_for_publish(max(0.1, deadline_s - time.monotonic()))
        self._live.close()
        if self.picks:
            self.picks.link.close()

    def _link(self, purpose: str) -> Link:
        return Link(self._endpoint, f"edgesort{self._id}{purpose}", eager=purpose == "p")

    def _connected(self, client: paho.Client) -> None:
        self._live.subscribe(self.topic("command"), keep_retain_flag=True)
        self._changed.set()

    def _reply(self, payload: bytes) -> None:
        self._replies.append(payload)
        self._changed.set()

    def _resend(self, action: Resend, answer: Answer) -> None:
        with self._journal.store() as store:
            if action.journal != store.marks.journal:
                raise EdgesortError(f"this unit no longer has journal {action.journal}")
        self.outbox.resend("items", action.seq)
        answer("done", f"sending again what the journal holds from item {action.seq} on")

    def _work(self) -> None:
        while not self._closing:
            self._changed.wait(TICK_S)
            self._changed.clear()
            self._speak()
            self._watch()

    def _speak(self) -> None:
        if not (client := self._live.client):
            return
        # Taken first, so that the status that is sent before a reply shows what the command did.
        replies = [self._replies.popleft() for _ in range(len(self._replies))]
        status, now_s = self._status(), time.monotonic()
        said = (client, {**status, "time": None})
        if said != self._said[:2] or now_s - self._said[2] >= STATUS_EVERY_S:
            self._said = (*said, now_s)
            self._last_said = client.publish(self.topic("status"), encoded(status), qos=1, retain=True)
        for reply in replies:
            self._last_said = client.publish(self.topic("reply"), reply, qos=1)
        stats, self._stats = self._stats, None
        if stats:
            extra = {"temperature_c": temperature_c(), "backlog": self._journal.backlog}
            client.publish(self.topic("stats"), encoded(stats, extra))

    def _watch(self) -> None:
        problem = self._live.problem or self.outbox.link.problem or self.outbox.refusal
        if not problem:
            self._well_s = time.monotonic()
        if (alarmed := bool(problem) and time.monotonic() - self._well_s > GRACE_S) != self._alarmed:
            self._alarmed = alarmed
            self._report("broker", f"{problem}; results wait in the journal" if alarmed else None)
        if self.picks and self.picks.dropped > self._picks_dropped:
            self._picks_dropped = self.picks.dropped
            self._report("picks", "picks could not be sent in time, so the robot missed items", hold_s=5)


def temperature_c() -> float | None:
    """Of the board's hottest sensor."""
    readings = []
    for path in THERMAL.glob("thermal_zone*/temp"):
        with suppress(OSError, ValueError, TypeError):  # the sensor of a block that is powered down has no value
            readings.append(int(path.read_bytes()) / 1000)
    return round(max(readings), 1) if readings else None
