"""From a decision to the nozzles that carry it out."""

import math

from .item import Item
from .settings import Ejector
from .valves import Shot

SPREAD = 0.1  # nozzles within this share of an item's width from its centre fire, so a border can't be missed
ALL_OF_IT, WIDE_SPREAD = ("pile", "oversize"), 0.35  # these may be several items, with no centre to aim at


class Aim:
    """Valves are numbered through all the ejectors, in the order of the settings."""

    def __init__(self, ejectors: list[Ejector], width_mm: float) -> None:
        self._width_mm = width_mm
        self._ejectors = {}
        first = 0
        for ejector in ejectors:
            self._ejectors[ejector.name] = ejector, first
            first += len(ejector.pins)
        self._in_turn = sorted(self._ejectors.values(), key=lambda each: each[0].distance_mm)

    def at(self, item: Item) -> list[Shot]:
        """Also notes on the item which other ejectors' nozzles it passes first."""
        item.passes = []
        for ejector, first in self._in_turn:
            if ejector.name == item.ejector:
                break
            nozzle = self._nozzle(item.across_mm, len(ejector.pins))
            item.passes.append((item.along_mm + ejector.distance_mm, first + nozzle, ejector.name))
        if item.ejector is None:
            return []
        ejector, first = self._ejectors[item.ejector]
        several = item.reason in ALL_OF_IT
        count, spread_mm = len(ejector.pins), (WIDE_SPREAD if several else SPREAD) * item.span_across_mm
        left, right = (self._nozzle(item.across_mm + side * spread_mm, count) for side in (-1, 1))
        stated = item.pulse or ejector
        limits_s = stated.min_pulse_ms / 1000, stated.max_pulse_ms / 1000
        centre_mm, half_mm = item.along_mm + ejector.distance_mm, max(stated.cover, several) * item.span_along_mm / 2
        return [Shot(centre_mm - half_mm, centre_mm + half_mm, first + i, *limits_s) for i in range(left, right + 1)]

    def across(self, name: str, start_mm: float, end_mm: float, speed_mm_s: float) -> list[Shot]:
        """Every nozzle of an ejector, over a stretch of belt."""
        ejector, first = self._ejectors[name]
        pieces = math.ceil((end_mm - start_mm) / (max(speed_mm_s, 1) * ejector.max_pulse_ms / 1000))
        marks = [ejector.distance_mm + start_mm + (end_mm - start_mm) * i / pieces for i in range(pieces + 1)]
        return [Shot(marks[i], marks[i + 1], first + n) for i in range(pieces) for n in range(len(ejector.pins))]

    def _nozzle(self, across_mm: float, count: int) -> int:
        return min(count - 1, max(0, int(across_mm / self._width_mm * count)))
