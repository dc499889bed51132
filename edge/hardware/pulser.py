"""The line's side of the pins: in real time through the pulse process, or on a virtual clock."""

import math
import subprocess
import sys
import threading
from collections import deque
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from ..clock import Clock, VirtualClock
from ..errors import EdgesortError
from ..sorting.belt import Belt
from ..sorting.valves import Air, Shot, Tally
from .actuator import Wiring
from .drivers import MOCK
from .switchboard import Orders, PulseReport, Switchboard, switch_off
from .will import Will

ORDERS_EVERY_S = 0.01
VIRTUAL_REPORTS_EVERY_S = 0.05  # many small reports cost more than a few large ones
ANSWER_S = 0.25  # a pulse process that takes longer is stuck, perhaps with a valve open
START_S = 30.0
RETRY_S = 0.5
STOPPING_S = 0.05  # systemd signals both processes at once, and that is no fault
NOTHING = Tally()
DIED = "the pulse process died or stuck; its pins were switched off"
FAILED = "the valves can't be switched"


class DriverFailure(OSError):
    """The pulse process has switched everything off, and is ending."""


class Pulser:
    """Takes shots and the `ready` level, and leaves `reports` and `faults` for the line to collect."""

    real_time_priority = False

    def __init__(self, wiring: Wiring) -> None:
        self.ready = False
        self.faults: deque[tuple[str, str]] = deque()  # an alarm's code and message
        self.reports: deque[PulseReport] = deque()
        self._wiring = wiring
        self._shots: deque[Shot] = deque()
        self._air: deque[Air] = deque()
        self._known_mm = -math.inf

    def start(self, clock: Clock, belt: Belt) -> None:
        self._clock, self._belt = clock, belt

    def fire(self, shots: list[Shot]) -> None:
        self._shots.extend(shots)

    def take_air(self) -> tuple[list[Air], float]:
        """The air given since the last call, and the travel up to which all of it has now been told."""
        known_mm = self._known_mm  # read first, since another thread moves it on
        return [self._air.popleft() for _ in range(len(self._air))], known_mm

    @property
    def idle(self) -> bool:
        raise NotImplementedError

    def close(self) -> None:
        """Switch everything off at once. Shots that are still planned are counted as cancelled."""
        raise NotImplementedError

    def _orders(self) -> Orders:
        shots = [self._shots.popleft() for _ in range(len(self._shots))]
        return Orders(self._belt.position(self._clock.now_s()), shots, self.ready)

    def _closed(self, report: PulseReport) -> None:
        report.tally.cancelled += report.pending + len(self._shots)
        self._heard(report)

    def _heard(self, report: PulseReport) -> None:
        if report.pulses or report.tally != NOTHING:
            self.reports.append(report)
        self._air.extend(report.air)
        self._known_mm = report.known_mm


class VirtualPulser(Pulser):
    """Runs the same schedule on mock pins, as a virtual clock moves on."""

    def __init__(self, wiring: Wiring, clock: VirtualClock) -> None:
        super().__init__(wiring._replace(driver=MOCK))
        self._time, clock.on_wait = clock, self._run_until
        self._board = Switchboard(self._wiring, clock.now_s)
        self._report_s = 0.0

    def _run_until(self, until_s: float) -> None:
        board = self._board
        board.obey(self._orders())
        while (due_s := board.schedule.next_s()) <= until_s:
            self._time.time_s = max(self._time.time_s, due_s)
            board.advance()
        self._time.time_s = until_s
        if until_s >= self._report_s:
            self._report_s = until_s + VIRTUAL_REPORTS_EVERY_S
            self._heard(board.report())

    @property
    def idle(self) -> bool:
        return not self._shots and not self._board.schedule.pending

    def close(self) -> None:
        self._board.close()
        self._closed(self._board.report())


class ProcessPulser(Pulser):
    """Keeps a pulse process running, and starts another if it dies or sticks."""

    def __init__(self, wiring: Wiring, log_path: Path | None = None, will: Will | None = None) -> None:
        """Claims the pins. If the line is killed, its last pulses still reach `log_path`, and `will` is carried out."""
        super().__init__(wiring)
        self._log_path, self._will = log_path, will
        self._sent: list[Shot] = []  # and still ahead: a new process needs them again
        self._pending = 0
        self._wake, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name="pulser", daemon=True)
        self._spawn()

    def start(self, clock: Clock, belt: Belt) -> None:
        super().start(clock, belt)
        self._thread.start()

    def fire(self, shots: list[Shot]) -> None:
        super().fire(shots)
        self._wake.set()

    @property
    def idle(self) -> bool:
        return not self._shots and not self._pending

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        if self._thread.ident:
            self._thread.join()
        self._link.close()
        try:
            self.process.wait(1)
        except subprocess.TimeoutExpired:
            self._kill()

    def _spawn(self) -> None:
        self._link, theirs = Pipe()
        with theirs:
            # In a session of its own, Ctrl-C and Ctrl-Z reach only the parent, and this one can still make safe.
            self.process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.pulse_process", str(theirs.fileno())],
                cwd=Path(__file__).parents[2],
                pass_fds=[theirs.fileno(), *([self._will.fd] if self._will else [])],
                start_new_session=True,
            )
        try:
            answer = self._ask((self._wiring, self._log_path, self._will), START_S)
        except (OSError, EOFError) as error:
            self.process.kill()
            answer = EdgesortError(f"the pulse process did not start: {error!r}")
        if isinstance(answer, EdgesortError):
            self._link.close()
            self.process.wait()
            raise answer
        self.real_time_priority = answer

    def _ask(self, message: object, timeout_s: float = ANSWER_S) -> Any:
        self._link.send(message)
        # Asked twice, since the time may have passed with this process itself stopped.
        if not self._link.poll(timeout_s / 2) and not self._link.poll(timeout_s / 2):
            raise TimeoutError
        return self._link.recv()

    def _keep_up(self) -> None:
        while not self._closing.is_set():
            try:
                if self._link.closed:
                    self._spawn()
                return self._talk()
            except EdgesortError as error:
                self._fault("pulse_process", f"{FAILED}: {error}")
                self._heard(self._no_report())
                self._closing.wait(RETRY_S)
            except (OSError, EOFError) as error:
                self._kill()
                if not self._closing.wait(STOPPING_S):
                    self._fault("pulse_process", f"{FAILED}: {error}" if isinstance(error, DriverFailure) else DIED)
                self._shots.extend(self._sent)
                self._sent = []
        self._closed(self._no_report())

    def _no_report(self) -> PulseReport:
        """With no pulse process, the belt goes by without air."""
        return PulseReport([], Tally(), 0, [], self._belt.position(self._clock.now_s()).travel_mm)

    def _talk(self) -> None:
        self._link.send(self._clock.origin_s)
        while not self._closing.is_set():
            self._pending += bool(self._shots)  # never idle with shots on their way
            orders = self._orders()
            self._sent = [shot for shot in self._sent if shot.start_mm > orders.position.travel_mm] + orders.shots
            report = self._ask(orders)
            if report.stalled:
                self._fault("stalled", "the line's process stood still, so its pins were switched off")
            self._heard(report)
            if report.failure:
                raise DriverFailure(report.failure)
            self._pending = report.pending
            self._wake.wait(ORDERS_EVERY_S)
            self._wake.clear()
        self._closed(self._ask(None))

    def _fault(self, code: str, message: str) -> None:
        self.faults.append((code, message))
        self.ready = False

    def _kill(self) -> None:
        """A pin's level is undefined once its process has gone, so claim each again to switch it off."""
        self.process.kill()
        self.process.wait()
        self._link.close()
        list(switch_off(self._wiring))  # the restart reports any error
