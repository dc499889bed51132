"""A unit's journal, lots and MQTT as one listener, with or without a line."""

import logging
import math
import platform
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from .. import __version__
from ..clock import utc_text
from ..journal.events import Alarm, BeltFix, ItemRecord, Listener, Pick, Record, State, Stats
from ..journal.home import JOURNAL, InUse, Role, claim, unit_folder
from ..journal.journal import Journal, Report
from ..journal.lots import Lot
from ..journal.messages import About, StatusMessage
from ..journal.settings import UnitSettings
from ..mqtt.commands import Answer
from .actions import EndLot, StartLot

if TYPE_CHECKING:
    from ..mqtt.publisher import Publisher

log = logging.getLogger(__name__)


class Telemetry(Listener):
    """Make it, `start` it, feed it as a listener from any thread, and `close` it.

    Without a line:

        telemetry = Telemetry(settings, folder, role="field")
        telemetry.start()
        telemetry.on_state("running")
        telemetry.start_lot("Stall 4")
        telemetry.on_items([GradeRecord(...)])
        lots_csv(telemetry.lots())
    """

    def __init__(
        self, settings: UnitSettings, folder: Path, *, role: Role, replay: bool = False, report: Report | None = None
    ) -> None:
        """`folder` holds the settings file. `report` raises alarms, and must bring them back to `on_alarm`."""
        self.about: Callable[[], About] = About  # for the status
        self.state: State = "starting"
        self.publisher: Publisher | None = None
        self.home: Path | None = unit_folder(settings, role)  # None if nothing is kept
        self._role, self._replay, self.report = role, replay, report or self._report_alone
        self._alarms: dict[str, tuple[Alarm, float]] = {}  # each with the monotonic time at which it lapses
        self._early: list[Alarm] | None = []  # raised while the journal was being opened
        with ExitStack() as stack:
            if settings.mqtt:
                from ..mqtt import publisher
                from ..mqtt.access import Access

                access = Access(settings.mqtt, folder)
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
            self.journal = Journal(path, kept, self.report, outgoing=bool(settings.mqtt), replay=replay)
            stack.callback(self._close_journal)
            early, self._early = self._early, None
            for alarm in early:
                self.journal.add_alarm(alarm)
            if settings.mqtt and self.home:
                self.publisher = publisher.Publisher(
                    settings, access, self.home, self.journal, self._status, self.report
                )
                self.publisher.commands.handlers |= {StartLot: self._obey_lot, EndLot: self._obey_lot}
            self._stack = stack.pop_all()

    def start(self, *, picks: bool = False) -> None:
        self.on_state(self.state)
        self.journal.start()
        if self.publisher:
            self.publisher.start(picks=picks, replay=self._replay)
            self._stack.callback(self.publisher.close)
        self._stack.callback(self.journal.finish)

    def close(self) -> None:
        self.on_state("stopped")
        self._stack.close()

    @property
    def alarms(self) -> list[Alarm]:
        """Those that stand."""
        return [alarm for alarm, until_s in list(self._alarms.values()) if until_s > time.monotonic()]

    @property
    def lot(self) -> Lot | None:
        return self.journal.lot

    def lots(self) -> list[Lot]:
        return self.journal.lots()

    def start_lot(self, name: str) -> Lot:
        """This, `end_lot` and `lots` wait for the disk, and raise EdgesortError with a line for the user."""
        lot = self.journal.start_lot(name)
        self.on_state(self.state)
        return self.lot or lot

    def end_lot(self) -> Lot:
        return self.journal.end_lot()

    def on_state(self, state: State) -> None:
        self.state = state
        self.journal.sorting = self._role == "line" and state != "stopped"
        if state in ("paused", "fault"):
            self.journal.mark_uninspected()
        if self.publisher:
            self.publisher.status_changed()

    def on_decided(self, records: list[ItemRecord]) -> None:
        self.journal.add_waiting([record for record in records if record["outcome"] == "unknown"])

    def on_items(self, records: Sequence[Record]) -> None:
        self.journal.add_items(records)

    def on_pick(self, pick: Pick, due_monotonic_s: float) -> bool:
        picks = self.publisher.picks if self.publisher else None
        return picks is not None and picks.send_pick(pick, due_monotonic_s)

    def on_belt(self, fix: BeltFix) -> None:
        if self.publisher and self.publisher.picks:
            self.publisher.picks.send_belt(fix)

    def on_stats(self, stats: Stats) -> None:
        if self.publisher:
            self.publisher.send_stats(stats)

    def on_alarm(self, alarm: Alarm, hold_s: float = math.inf) -> None:
        if alarm["active"]:
            self._alarms[alarm["code"]] = alarm, time.monotonic() + hold_s
        else:
            self._alarms.pop(alarm["code"], None)
        if self._early is None:
            self.journal.add_alarm(alarm)
        else:
            self._early.append(alarm)
        if self.publisher:
            self.publisher.status_changed()

    def on_uninspected(self, length_mm: float) -> None:
        self.journal.mark_uninspected(length_mm)

    def _close_journal(self) -> None:
        self.journal.close()
        if self.journal.failure and self._role != "line":  # `run` ends with it as its error
            log.error("%s", self.journal.failure)

    def _obey_lot(self, action: StartLot | EndLot, answer: Answer) -> None:
        lot = self.start_lot(action.name) if isinstance(action, StartLot) else self.end_lot()
        ending = f"ended with {lot['items']} items" if lot["ended"] else "started"
        answer("done", f"lot {lot['name']!r} {ending}", lot=lot)

    def _report_alone(self, code: str, message: str | None, *, fault: bool = False, hold_s: float = math.inf) -> None:
        standing = next((alarm for alarm in self.alarms if alarm["code"] == code), None)
        now = utc_text(time.time())
        if message and not standing:
            log.warning("alarm [%s] %s", code, message)
            self.on_alarm(Alarm(time=now, code=code, message=message, active=True, fault=fault), hold_s)
        elif standing and not message:
            self.on_alarm(Alarm(time=now, code=code, message=standing["message"], active=False, fault=False))

    def _status(self) -> StatusMessage:
        return {
            "schema": 1,
            "time": utc_text(time.time()),
            "state": self.state,
            "versions": {"edgesort": __version__, "python": platform.python_version(), "kernel": platform.release()},
            **self.about(),
            "lot": self.journal.lot_name,
            "alarms": self.alarms,
            "replay": self._replay,
        }
