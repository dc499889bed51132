"""Belt position. Times are seconds, and travel is millimetres, since the first capture."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

SPEED_WINDOW_S = 0.015  # long enough to average an encoder's jitter, short enough to follow a ramp
MAX_SAMPLES = 40_000


class Position(NamedTuple):
    """Where the belt is and how fast it moves, at one moment."""

    at_s: float
    travel_mm: float
    speed_mm_s: float

    def time_at(self, travel_mm: float) -> float:
        """When the belt reaches `travel_mm` at this speed: never, if it stands."""
        return self.at_s + (travel_mm - self.travel_mm) / self.speed_mm_s if self.speed_mm_s > 0 else math.inf

    def later(self, at_s: float) -> "Position":
        """If the speed holds."""
        return Position(at_s, self.travel_mm + self.speed_mm_s * (at_s - self.at_s), self.speed_mm_s)


class Belt(Protocol):
    def position(self, at_s: float) -> Position: ...


class SteadyBelt(NamedTuple):
    speed_mm_s: float

    def position(self, at_s: float) -> Position:
        return Position(at_s, at_s * self.speed_mm_s, self.speed_mm_s)


class TrackedBelt:
    """A belt followed by an encoder. A position uses only the samples up to its time, so that a replay is faithful."""

    def __init__(self, samples: Iterable[tuple[float, float]] = (), *, known_to_s: float = math.inf) -> None:
        """`samples` are (time, travel) at encoder edges. After `known_to_s` none has been read, so the speed holds."""
        self._samples = list(samples)
        self.known_to_s = known_to_s

    def extend(self, samples: Iterable[tuple[float, float]]) -> None:
        """May be called while other threads ask for positions."""
        if len(self._samples) > MAX_SAMPLES:
            self._samples = self._samples[MAX_SAMPLES // 2 :]
        self._samples.extend(samples)

    def position(self, at_s: float) -> Position:
        return self._measured(min(at_s, self.known_to_s)).later(at_s)

    def _measured(self, at_s: float) -> Position:
        samples = self._samples
        last = bisect_right(samples, (at_s, math.inf)) - 1
        if last < 1:
            return Position(at_s, samples[0][1] if samples else 0.0, 0.0)
        last_s, last_mm = samples[last]
        first_s, first_mm = samples[max(0, bisect_right(samples, (last_s - SPEED_WINDOW_S, math.inf)) - 1)]
        speed = max(0.0, (last_mm - first_mm) / max(last_s - first_s, 1e-9))
        # With no new sample, the belt can't have gone much further than it did between the last two.
        reach_mm = abs(last_mm - samples[last - 1][1]) + speed * SPEED_WINDOW_S
        ahead_mm = speed * (at_s - last_s)
        return Position(at_s, last_mm + ahead_mm, speed) if ahead_mm <= reach_mm else Position(at_s, last_mm, 0.0)


class FollowedBelt:
    """A belt followed in the pictures. It answers from what was known at the time, so that a replay is faithful."""

    def __init__(self, speed_mm_s: float, measured: Iterable[tuple[float, Position]] = ()) -> None:
        """It runs at `speed_mm_s` until it is measured. Each of `measured` follows the time that it was known."""
        self._measured = [(-math.inf, Position(0, 0, speed_mm_s)), *measured]
        self._on_add: Callable[[float, Position], None] | None = None

    def tell_all(self, listener: Callable[[float, Position], None]) -> None:
        """Of each measurement, past and to come."""
        self._on_add = listener
        for entry in self._measured:
            listener(*entry)

    def add(self, known_s: float, position: Position) -> None:
        """May be called while other threads ask for positions."""
        if len(self._measured) > MAX_SAMPLES:
            self._measured = self._measured[MAX_SAMPLES // 2 :]
        self._measured.append((known_s, position))
        if self._on_add:
            self._on_add(known_s, position)

    def position(self, at_s: float) -> Position:
        measured = self._measured
        return measured[max(0, bisect_left(measured, (at_s,)) - 1)][1].later(at_s)
