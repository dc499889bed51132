"""What became of each item, judged by the air that the valves really gave."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from .item import Item
from .valves import Air, Shot

T = TypeVar("T")

KEPT_MM = 1000  # of air behind the nozzles: more than any item is long
TIE_MM = 1e-6  # places lie on the pixels' grid, so air often ends exactly at a centre
RECENT_S = 5.0
RECENT_ITEMS = 20  # on a slow line, `RECENT_S` holds too few to judge by
MANY_SHARE = 0.1
USUAL_SHARE = 0.02  # a line that misses no more than this must not be stopped by a run of bad luck,
EVIDENCE = 14.0  # whose chance is under e to the minus this


class InFlight(Generic[T]):
    """Items on their way to the nozzles.

    One is hit if its nozzle blows as its centre passes, or for half of the time that its middle half does.
    Late, limited, cancelled and lost shots need no rules of their own: they leave no such air.
    """

    def __init__(self) -> None:
        self._items: list[tuple[float, int, Item, list[Shot], T]] = []  # a heap, by when each is past its nozzles
        self._air: defaultdict[int, deque[Air]] = defaultdict(deque)
        self._order = count()

    def add(self, record: T, item: Item, shots: list[Shot]) -> None:
        last_mm = _centre_mm(shots[0]) if shots else item.passes[-1][0]
        heappush(self._items, (last_mm + item.span_along_mm / 4, next(self._order), item, shots, record))

    def settle(self, air: Iterable[Air], known_mm: float) -> list[tuple[T, str | None]]:
        """The items that have passed, and which ejector hit each. With `air`, all air up to `known_mm` is told."""
        valves = set()
        for each in air:
            self._air[each.valve].append(each)
            valves.add(each.valve)
        settled = []
        while self._items and self._items[0][0] <= known_mm:
            _, _, item, shots, record = heappop(self._items)
            settled.append((record, self._hit_by(item, shots)))
        for valve in valves:
            kept = self._air[valve]
            while kept and kept[0].end_mm < known_mm - KEPT_MM:
                kept.popleft()
        return settled

    def _hit_by(self, item: Item, shots: list[Shot]) -> str | None:
        reach_mm = item.span_along_mm / 4
        for centre_mm, valve, ejector in item.passes:
            if self._met(valve, centre_mm, reach_mm):
                return ejector
        return item.ejector if any(self._met(shot.valve, _centre_mm(shot), reach_mm) for shot in shots) else None

    def _met(self, valve: int, centre_mm: float, reach_mm: float) -> bool:
        met_mm = 0.0
        for start_mm, end_mm, _ in reversed(self._air[valve]):
            if start_mm - TIE_MM <= centre_mm <= end_mm + TIE_MM:
                return True
            if max(start_mm, end_mm) < centre_mm - reach_mm:
                break
            met_mm += max(0, min(end_mm, centre_mm + reach_mm) - max(start_mm, centre_mm - reach_mm))
        return met_mm + TIE_MM >= reach_mm > 0


def _centre_mm(shot: Shot) -> float:
    return (shot.start_mm + shot.end_mm) / 2


class Misses:
    """Of the latest items that should have left the belt, how many stayed on it."""

    def __init__(self) -> None:
        self.items = self.missed = 0
        self._batches: deque[tuple[float, int, int]] = deque()

    @property
    def many(self) -> bool:
        if self.missed <= MANY_SHARE * self.items:
            return False
        counts = (self.missed, USUAL_SHARE), (self.items - self.missed, 1 - USUAL_SHARE)
        return sum(n * math.log(n / self.items / usual) for n, usual in counts if n) >= EVIDENCE  # Chernoff's bound

    def add(self, now_s: float, items: int, missed: int) -> None:
        self._batches.append((now_s, items, missed))
        self.items, self.missed = self.items + items, self.missed + missed
        while self._batches[0][0] < now_s - RECENT_S and self.items - self._batches[0][1] >= RECENT_ITEMS:
            _, items, missed = self._batches.popleft()
            self.items, self.missed = self.items - items, self.missed - missed
