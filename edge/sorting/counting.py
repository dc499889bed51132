"""Counting each item once, however many views show it."""

import math

import numpy as np
from numpy.typing import NDArray

from .geometry import Geometry
from .item import Item, pair_up
from .trouble import Trouble

SLIP = 0.06  # how wrong the belt's speed may be before an item in two views is counted twice


class ItemCounter:
    """Remembers the items of one camera that a later view may show again."""

    trouble: Trouble | None = None

    def __init__(self, geometry: Geometry) -> None:
        self._edge_mm, self._step_mm, self._overlap_mm = geometry.edge_mm, geometry.step_mm, geometry.overlap_mm
        self._known: list[Item] = []
        self._whole_to_mm = -math.inf

    def claim(self, sightings: list[Item], start_mm: float, end_mm: float, *, last: bool = False) -> list[int]:
        """Which of a view's sightings are new and can be decided now. `last` says that no view follows on."""
        slip_mm = SLIP * self._step_mm
        open_ = []
        for i, item in enumerate(sightings):
            head_mm, tail_mm = item.along_mm - item.span_along_mm / 2, item.along_mm + item.span_along_mm / 2
            leaving, entering = head_mm < start_mm + self._edge_mm, tail_mm > end_mm - self._edge_mm
            if leaving and tail_mm < self._whole_to_mm:
                continue  # the last view had all of it
            if entering and not last and head_mm >= end_mm - self._overlap_mm:
                continue  # the next view will have more of it
            item.cut = leaving or entering
            open_.append(i)
        self._known = [item for item in self._known if item.along_mm + item.span_along_mm / 2 > start_mm]
        again = pair_up([sightings[i] for i in open_], self._known, slip_mm)
        for at, known in again.items():
            self._known[known] = sightings[open_[at]]  # follow it, so that slip does not add up
        new = [i for at, i in enumerate(open_) if at not in again]
        self._known += [sightings[i] for i in new]
        self._whole_to_mm = end_mm - self._edge_mm
        return sorted(new, key=lambda i: sightings[i].along_mm)

    def is_new(self, item: Item) -> bool:
        """Of those that `claim` has just given."""
        return True

    def settle(
        self, items: list[Item], scores: NDArray[np.float32], judge: object, any_view: NDArray[np.bool_]
    ) -> tuple[list[Item], NDArray[np.float32]]:
        """Given what `judge` made of the claimed sightings, the items to decide now. One look at each is enough."""
        return items, scores
