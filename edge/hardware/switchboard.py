"""A line's outputs, worked by its schedule."""

import csv
import io
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import NamedTuple

from ..errors import EdgesortError
from ..sorting.belt import Position
from ..sorting.valves import Air, Pulse, Schedule, Shot, Tally
from .actuator import Wiring
from .drivers import actuator_class
from .pins import open_output

HEARTBEAT_HZ = 5


class Orders(NamedTuple):
    position: Position
    shots: list[Shot]
    ready: bool


class PulseReport(NamedTuple):
    """What has happened since the last report."""

    pulses: list[Pulse]
    tally: Tally
    pending: int
    air: list[Air]
    known_mm: float  # no later report has air before this travel
    stalled: bool = False  # the line went quiet, and everything was switched off
    failure: str = ""  # why the valves can no longer be switched


def pulses_csv(pulses: list[Pulse]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows((pin, f"{on:.6f}", f"{off:.6f}") for pin, on, off in pulses)
    return text.getvalue()


class Switchboard:
    def __init__(self, wiring: Wiring, clock: Callable[[], float]) -> None:
        """Claims every output, switched off."""
        self.schedule = Schedule(wiring.valves)
        self._clock = clock
        self._on_s: dict[int, float] = {}
        self._pulses: list[Pulse] = []
        self._air: list[Air] = []
        self._air_from_mm: dict[int, float] = {}  # of the open valves
        with ExitStack() as claimed:
            self.actuator = claimed.enter_context(closing(actuator_class(wiring.driver)(wiring)))
            self._ready, self._heartbeat = (
                claimed.enter_context(open_output(wiring.driver, pin)) if pin else None
                for pin in (wiring.ready, wiring.heartbeat)
            )
            self._claimed = claimed.pop_all()
        self._signals = (False, False)
        self._refresh_s = self.actuator.refresh_s  # the clock starts at 0

    def obey(self, orders: Orders) -> None:
        self.schedule.position = orders.position
        self.schedule.add(orders.shots)
        # The heartbeat is switched only here, so it stops with either process.
        self._signal(orders.ready, orders.ready and self._clock() * HEARTBEAT_HZ % 1 < 0.5)

    def next_s(self) -> float:
        """When `advance` is next due."""
        return min(self.schedule.next_s() - self.actuator.lead_s, self._refresh_s)

    def advance(self, due_s: float = -math.inf) -> None:
        """Only this refreshes the valves, so they are held open only while their limits are being kept.

        Called a moment before `due_s`, it plans first and then spins, so that only the write comes after that time.
        """
        planned_s = max(self._clock(), due_s) + self.actuator.lead_s
        edges = self.schedule.advance(planned_s)
        while self._clock() < due_s:
            pass
        self._switch(edges, planned_s)

    def make_safe(self) -> None:
        planned_s = self._clock() + self.actuator.lead_s
        self._switch(self.schedule.close_all(planned_s), planned_s)
        self._signal(False, False)

    def report(self) -> PulseReport:
        now_s = self._clock()
        for index, from_mm in self._air_from_mm.items():  # told as it goes, so that a crash loses little of it
            self._air_from_mm[index] = to_mm = self._travel_mm(now_s + self.schedule.valves[index].delay_s)
            self._air.append(Air(from_mm, to_mm, index))
        report = PulseReport(
            self._pulses, self.schedule.tally, self.schedule.pending, self._air, self._travel_mm(now_s)
        )
        self._pulses, self._air, self.schedule.tally = [], [], Tally()
        return report

    def close(self) -> None:
        """A driver that has failed is closed all the same. Whoever claims it next hears why."""
        with suppress(EdgesortError, OSError), self._claimed:
            self.make_safe()
        for index in list(self._on_s):
            self._closed(index, self._clock())

    def _travel_mm(self, at_s: float) -> float:
        position = self.schedule.position
        return position.travel_mm + position.speed_mm_s * (at_s - position.at_s)

    def _signal(self, *levels: bool) -> None:
        for output, level, was in zip((self._ready, self._heartbeat), levels, self._signals, strict=True):
            if output and level != was:
                output.value = level
        self._signals = (levels[0], levels[1])

    def _switch(self, edges: list[tuple[int, bool, float]], planned_s: float) -> None:
        self.actuator.switch([(index, on) for index, on, _ in edges])
        at_s, tally = self._clock(), self.schedule.tally
        self._refresh_s = at_s + self.actuator.refresh_s
        for index, on, due_s in edges:
            valve = self.schedule.valves[index]
            if on:
                self._on_s[index], self._air_from_mm[index] = at_s, self._travel_mm(at_s + valve.delay_s)
                tally.lateness_us[_two_digits((at_s - due_s) * 1e6)] += 1
                tally.late += planned_s <= (due_s + valve.wanted_until_s) / 2 < at_s  # by the write's own time
            elif index in self._on_s:  # or the write that was to open it failed
                self._closed(index, at_s)

    def _closed(self, index: int, at_s: float) -> None:
        valve = self.schedule.valves[index]
        self._pulses.append(Pulse(valve.pin, self._on_s.pop(index), at_s))
        self._air.append(Air(self._air_from_mm.pop(index), self._travel_mm(at_s + valve.delay_s), index))


def switch_off(wiring: Wiring) -> Iterator[tuple[int, str | None]]:
    """Claim and release the outputs, which a killed process leaves as they were. Yields a count, and any error."""
    kind = actuator_class(wiring.driver)
    groups = [[valve] for valve in wiring.valves] if kind.on_gpio else [wiring.valves]
    claims = [(len(valves), partial(kind, wiring._replace(valves=valves))) for valves in groups]
    signals = [(1, partial(open_output, wiring.driver, pin)) for pin in (wiring.ready, wiring.heartbeat) if pin]
    for count, claim in claims + signals:
        try:
            claim().close()
            yield count, None
        except (EdgesortError, OSError) as error:  # the others must still close
            yield count, str(error)


def _two_digits(value: float) -> int:
    """Rounded up, so that a histogram stays small and never flatters."""
    unit = 10 ** max(0, len(str(int(value))) - 2)
    return max(0, math.ceil(value / unit) * unit)
