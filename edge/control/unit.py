"""What can be asked of any unit. MQTT, the page and Modbus call this, and never a line or a station."""

import logging
import math
import platform
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from .. import __version__
from ..clock import utc_text
from ..errors import Report
from ..journal.alarm_history import PastAlarm
from ..journal.events import Alarm, BeltReading, ItemRecord, Listener, Pick, Record, State, Stats, alarm_of
from ..journal.home import JOURNAL, InUse, Role, claim, unit_folder
from ..journal.journal import Journal
from ..journal.lots import Lot
from ..journal.messages import About, StatusMessage
from ..journal.production import RUNNING
from ..unit_settings import UnitSettings

log = logging.getLogger(__name__)


class Interface(Listener):
    """A way in. It hears the unit's states, alarms, statistics, picks and belt, on threads that must not wait."""

    def start(self) -> None: ...


class Unit(Listener):
    """A unit's state, alarms and lots. Make it, `join` its interfaces, `start` it, feed it from any thread."""

    has_robot = False
    journal_counts_lots = True
    cut_short: str | None = None  # the id of a command that a restart interrupted

    def __init__(
        self, settings: UnitSettings, *, role: Role, replay: bool = False, report: Report | None = None
    ) -> None:
        """`report` raises alarms, and must bring them back to `on_alarm`."""
        self.settings, self.role, self.replay, self.report = settings, role, replay, report or self._report_alone
        self.state: State = "starting"
        self.home: Path | None = unit_folder(settings, role)  # None if nothing is kept
        self.interfaces: list[Interface] = []
        self._alarms: dict[str, Alarm] = {}
        self._belt_stands = False
        self._early: list[Alarm] | None = []  # raised while the journal was being opened
        with ExitStack() as stack:
            if settings.mqtt:
                stack.enter_context(claim(settings, self.home.parent / "topics.lock"))
            try:
                stack.enter_context(claim(settings, self.home / "lock"))
            except InUse:
                if settings.mqtt or not replay:
                    raise
                log.info("%s is already running here, so this replay is not journalled", settings.unit)
                self.home = None
            kept = settings.journal if self.home else settings.journal.model_copy(update={"max_mb": 1})
            path = self.home and self.home / JOURNAL
            self.journal = Journal(
                path, kept, self.report, outgoing=bool(settings.mqtt), replay=replay, own_lots=self.journal_counts_lots
            )
            stack.callback(self._close_journal)
            early, self._early = self._early, None
            for alarm in early:
                self.journal.add_alarm(alarm)
            self._stack = stack.pop_all()

    def join(self, interface: Interface) -> None:
        self.interfaces.append(interface)

    def start(self) -> None:
        """Interfaces are closed after the journal's last write, which they may still send."""
        self.on_state(self.state)
        self.journal.start()
        try:
            for interface in self.interfaces:
                interface.start()
                self._stack.callback(interface.close)
        finally:
            self._stack.callback(self.journal.finish)

    def close(self) -> None:
        self.on_state("stopped")
        self._stack.close()

    @property
    def alarms(self) -> list[Alarm]:
        """Those that stand."""
        return list(self._alarms.values())

    @property
    def lot(self) -> Lot | None:
        return self.journal.lot

    @property
    def lot_name(self) -> str | None:
        return self.journal.lot_name

    def alarm_history(self, limit: int | None = None) -> list[PastAlarm]:
        """Newest first, those that stand included."""
        return self.journal.alarm_history()[:limit]

    def acknowledge(self, alarm_id: str | None = None) -> None:
        """One alarm of the history, or all. It clears none: a fault stands for as long as its cause."""
        self.journal.acknowledge(alarm_id)

    def about(self) -> About:
        return About()

    def status(self) -> StatusMessage:
        return {
            "schema": 1,
            "time": utc_text(time.time()),
            "state": self.state,
            "versions": {"edgesort": __version__, "python": platform.python_version(), "kernel": platform.release()},
            **self.about(),
            "lot": self.lot_name,
            "alarms": self.alarms,
            "replay": self.replay,
        }

    def lots(self) -> list[Lot]:
        return self.journal.lots()

    def start_lot(self, name: str, lot_id: str | None = None) -> Lot:
        """This, `end_lot` and `lots` wait for the disk. With `lot_id`, each may safely be asked twice."""
        lot = self.journal.start_lot(name, lot_id)
        if self.state in ("paused", "fault") and not lot["ended"]:
            self.journal.mark_uninspected()
        self._tell_state()
        return now if (now := self.lot) and now["id"] == lot["id"] else lot

    def end_lot(self, lot_id: str | None = None) -> Lot:
        lot = self.journal.end_lot(lot_id)
        self._tell_state()
        return lot

    def on_state(self, state: State) -> None:
        self.state = state
        self._spend()
        self.journal.sorting = self.role == "line" and state != "stopped"
        if state in ("paused", "fault"):
            self.journal.mark_uninspected()
        self._tell_state()

    def on_decided(self, records: list[ItemRecord]) -> None:
        self.journal.add_waiting(records)

    def on_items(self, records: Sequence[Record]) -> None:
        self.journal.add_items(records)

    def on_pick(self, pick: Pick, due_monotonic_s: float) -> bool:
        return True in [interface.on_pick(pick, due_monotonic_s) for interface in self.interfaces]

    def on_belt(self, reading: BeltReading) -> None:
        for interface in self.interfaces:
            interface.on_belt(reading)

    def on_stats(self, stats: Stats) -> None:
        self._belt_stands = not stats["speed_mm_s"]
        self._spend()
        for interface in self.interfaces:
            interface.on_stats(stats)

    def on_alarm(self, alarm: Alarm) -> None:
        if alarm["active"]:
            self._alarms[alarm["code"]] = alarm
        else:
            self._alarms.pop(alarm["code"], None)
        if self._early is None:
            self.journal.add_alarm(alarm)
            if alarm["fault"] and self.role == "line":  # one that is found as the line stops changes no state
                self.journal.mark_uninspected()
        else:
            self._early.append(alarm)
        for interface in self.interfaces:
            interface.on_alarm(alarm)

    def on_uninspected(self, length_mm: float, cause: str) -> None:
        self.journal.mark_uninspected(length_mm, cause)

    def _spend(self) -> None:
        """A line's downtime goes to its oldest fault."""
        if self.role == "line":
            faults = (alarm["code"] for alarm in self.alarms if alarm["fault"])
            running = "belt_standing" if self._belt_stands else RUNNING
            self.journal.spend(
                {"running": running, "fault": next(faults, "fault"), "stopped": None}.get(self.state, self.state)
            )

    def _tell_state(self) -> None:
        for interface in self.interfaces:
            interface.on_state(self.state)

    def _close_journal(self) -> None:
        self.journal.close()
        if self.journal.failure and self.role != "line":  # `run` ends with it as its error
            log.error("%s", self.journal.failure)

    def _report_alone(self, code: str, message: str | None, *, fault: bool = False, hold_s: float = math.inf) -> None:
        standing, now = self._alarms.get(code), utc_text(time.time())
        if message and not standing:
            log.warning("alarm [%s] %s", code, message)
            self.on_alarm(alarm_of(now, code, message, True, fault))
            if math.isfinite(hold_s):
                (lapse := threading.Timer(hold_s, self._report_alone, [code, None])).daemon = True
                lapse.start()
        elif standing and not message:
            self.on_alarm(alarm_of(now, code, standing["message"], False, False))
