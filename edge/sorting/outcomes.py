"""What became of each item that was aimed at, judged by the air that the valves really gave."""

from collections import defaultdict, deque
from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from .valves import Air, Shot

T = TypeVar("T")

KEPT_MM = 1000  # of air behind the nozzles: more than any item is long
RECENT_S = 5.0
RECENT_ITEMS = 20  # on a slow line, `RECENT_S` holds too few to judge by
MANY_MISSED = 5
MANY_SHARE = 0.1


class InFlight(Generic[T]):
    """Items on their way to the nozzles.

    One is hit if a nozzle aimed at it blows as its centre passes, or for half of the time that its middle half does.
    Late, limited, cancelled and lost shots need no rules of their own: they leave no such air.
    """

    def __init__(self) -> None:
        self._items: list[tuple[float, int, float, list[Shot], T]] = []  # a heap, by the end of the middle half
        self._air: defaultdict[int, deque[Air]] = defaultdict(deque)
        self._order = count()

    def add(self, item: T, shots: list[Shot], span_mm: float) -> None:
        centre_mm = (shots[0].start_mm + shots[0].end_mm) / 2
        heappush(self._items, (centre_mm + span_mm / 4, next(self._order), centre_mm, shots, item))

    def settle(self, air: Iterable[Air], known_mm: float) -> list[tuple[T, bool]]:
        """The items that have passed, and whether each was hit. With `air`, all air up to `known_mm` has been told."""
        valves = set()
        for each in air:
            self._air[each.valve].append(each)
            valves.add(each.valve)
        settled = []
        while self._items and self._items[0][0] <= known_mm:
            end_mm, _, centre_mm, shots, item = heappop(self._items)
            settled.append((item, any(self._met(shot.valve, centre_mm, end_mm - centre_mm) for shot in shots)))
        for valve in valves:
            kept = self._air[valve]
            while kept and kept[0].end_mm < known_mm - KEPT_MM:
                kept.popleft()
        return settled

    def _met(self, valve: int, centre_mm: float, reach_mm: float) -> bool:
        met_mm = 0.0
        for start_mm, end_mm, _ in reversed(self._air[valve]):
            if start_mm <= centre_mm <= end_mm:
                return True
            if max(start_mm, end_mm) < centre_mm - reach_mm:
                break
            met_mm += max(0, min(end_mm, centre_mm + reach_mm) - max(start_mm, centre_mm - reach_mm))
        return met_mm >= reach_mm > 0


class Misses:
    """Of the latest items that should have left the belt, how many stayed on it."""

    def __init__(self) -> None:
        self.items = self.missed = 0
        self._batches: deque[tuple[float, int, int]] = deque()

    @property
    def many(self) -> bool:
        return self.missed >= max(MANY_MISSED, MANY_SHARE * self.items)

    def add(self, now_s: float, items: int, missed: int) -> None:
        self._batches.append((now_s, items, missed))
        self.items, self.missed = self.items + items, self.missed + missed
        while self._batches[0][0] < now_s - RECENT_S and self.items - self._batches[0][1] >= RECENT_ITEMS:
            _, items, missed = self._batches.popleft()
            self.items, self.missed = self.items - items, self.missed - missed
