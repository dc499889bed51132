"""When each valve opens and closes. Standard library only: the pulse process imports this."""

import math
from bisect import insort
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import iadd
from typing import NamedTuple

from .belt import Position

DUTY_WINDOW_S = 5.0
MAX_SHOTS = 100_000


class Shot(NamedTuple):
    """Air is wanted from a valve while the belt's travel is between these marks."""

    start_mm: float
    end_mm: float
    valve: int
    min_s: float = 0  # a recipe's limits, within the valve's own
    max_s: float = math.inf


class Air(NamedTuple):
    """A nozzle really blew while the belt's travel was between these marks."""

    start_mm: float
    end_mm: float
    valve: int


class Pulse(NamedTuple):
    """When a pin really switched."""

    pin: str
    on_s: float
    off_s: float


@dataclass
class Valve:
    pin: str
    active_low: bool
    delay_s: float
    min_s: float
    max_s: float
    max_duty: float
    on_since_s: float | None = None
    wanted_until_s: float = -math.inf
    rests_until_s: float = -math.inf
    heat_s: float = 0.0  # open time beyond the duty's share, as of `off_s`
    off_s: float = 0.0

    def window(self, shot: Shot, position: Position) -> tuple[float, float]:
        """When the pin should be on, so that the air is centred on the shot."""
        passing_s = (shot.end_mm - shot.start_mm) / position.speed_mm_s
        half_s = min(self.max_s, shot.max_s, max(self.min_s, shot.min_s, passing_s)) / 2
        centre_s = position.time_at((shot.start_mm + shot.end_mm) / 2) - self.delay_s
        return centre_s - half_s, centre_s + half_s

    def heat_at(self, now_s: float) -> float:
        return max(0.0, self.heat_s - self.max_duty * (now_s - self.off_s))

    def closes_s(self) -> float:
        assert self.on_since_s is not None
        return min(max(self.wanted_until_s, self.on_since_s + self.min_s), self.on_since_s + self.max_s)


@dataclass
class Tally:
    """Counts of shots. `late` ones had no air by the time that their centre passed; `missed` ones had none at all."""

    fired: int = 0
    late: int = 0
    missed: int = 0
    limited: int = 0  # refused or cut short by a valve's longest pulse or its duty
    cancelled: int = 0  # still planned when the line stopped
    lateness_us: Counter[int] = field(default_factory=Counter)  # pin edges, by two significant digits

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, iadd(getattr(self, name), value))

    def lateness_ms(self, share: float) -> float:
        left = share * self.lateness_us.total()
        for value_us, count in sorted(self.lateness_us.items()):
            if (left := left - count) <= 0:
                return value_us / 1000
        return 0.0


class Schedule:
    """Shots stay in belt millimetres until they fire, so that aim follows a belt that slows or stops."""

    def __init__(self, valves: list[Valve]) -> None:
        self.valves = valves
        self.position = Position(0, 0, 0)
        self.tally = Tally()
        self._shots: list[Shot] = []
        self._busy: set[int] = set()
        self._lead_s = max((valve.delay_s + valve.min_s / 2 for valve in valves), default=0)

    @property
    def pending(self) -> int:
        return len(self._shots) + len(self._busy)

    def add(self, shots: Iterable[Shot]) -> None:
        for shot in shots:
            if len(self._shots) < MAX_SHOTS:
                insort(self._shots, shot)
                self._lead_s = max(self._lead_s, self.valves[shot.valve].delay_s + shot.min_s / 2)
            else:
                self.tally.late += 1
                self.tally.missed += 1

    def next_s(self) -> float:
        """When `advance` next has something to do."""
        busy = (self.valves[index] for index in self._busy)
        soonest = min((v.rests_until_s if v.on_since_s is None else v.closes_s() for v in busy), default=math.inf)
        for shot in self._shots:
            if self.position.time_at(shot.start_mm) - self._lead_s >= soonest:
                break
            soonest = min(soonest, self.valves[shot.valve].window(shot, self.position)[0])
        return soonest

    def advance(self, now_s: float) -> list[tuple[int, bool, float]]:
        """The pins to switch now: valve, on or off, and when that was due."""
        due_s = self._fire(now_s)
        edges = []
        for index in sorted(self._busy):
            valve = self.valves[index]
            if valve.on_since_s is not None and now_s >= (closes_s := valve.closes_s()):
                self._close(valve, now_s)
                edges.append((index, False, closes_s))
                if valve.wanted_until_s - closes_s > valve.min_s:
                    self.tally.limited += 1
                    valve.rests_until_s = now_s + valve.min_s
                else:
                    valve.wanted_until_s = -math.inf
            if valve.on_since_s is None and now_s >= valve.rests_until_s:
                if valve.wanted_until_s <= now_s:
                    self._busy.remove(index)
                elif valve.heat_at(now_s) > DUTY_WINDOW_S * valve.max_duty * (1 - valve.max_duty):
                    self.tally.limited += 1
                    valve.wanted_until_s = -math.inf
                    self._busy.remove(index)
                else:
                    valve.on_since_s = now_s
                    edges.append((index, True, due_s.get(index, now_s)))
        return edges

    def close_all(self, now_s: float) -> list[tuple[int, bool, float]]:
        """Close what is open. Shots that are still ahead stay planned."""
        edges = []
        for index in sorted(self._busy):
            valve = self.valves[index]
            valve.wanted_until_s = -math.inf
            if valve.on_since_s is not None:
                self._close(valve, now_s)
                edges.append((index, False, now_s))
        self._busy.clear()
        return edges

    def _fire(self, now_s: float) -> dict[int, float]:
        due_s: dict[int, float] = {}
        at = 0
        while (
            at < len(self._shots) and self.position.time_at((shot := self._shots[at]).start_mm) - self._lead_s <= now_s
        ):
            valve = self.valves[shot.valve]
            on_s, off_s = valve.window(shot, self.position)
            if on_s > now_s:
                at += 1
                continue
            del self._shots[at]
            self.tally.late += now_s > (on_s + off_s) / 2
            if now_s >= off_s:  # air now would only hit whatever follows
                self.tally.missed += 1
                continue
            self.tally.fired += 1
            valve.wanted_until_s = max(valve.wanted_until_s, off_s)
            self._busy.add(shot.valve)
            due_s.setdefault(shot.valve, on_s)
        return due_s

    @staticmethod
    def _close(valve: Valve, now_s: float) -> None:
        assert valve.on_since_s is not None
        valve.heat_s = valve.heat_at(valve.on_since_s) + (now_s - valve.on_since_s) * (1 - valve.max_duty)
        valve.on_since_s, valve.off_s = None, now_s
