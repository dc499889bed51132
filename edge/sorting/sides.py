"""Making one item of what two cameras saw of it."""

from collections.abc import Callable

from .item import Item, pair_up

OFFSET_ERROR_MM = 3.0  # how far apart the two cameras may place an item along the belt


class TwoSides:
    def __init__(self, worse: Callable[[Item, Item], Item], max_length_mm: float) -> None:
        """`worse` gives the side that decides an item."""
        self._choose, self._max_length_mm = worse, max_length_mm
        self._waiting: tuple[list[Item], list[Item]] = ([], [])

    def add(self, camera: int, items: list[Item]) -> None:
        self._waiting[camera].extend(items)

    def take(self, seen_to_mm: float, nozzles_mm: float) -> list[Item]:
        """The items that both cameras have reported, and those that one has missed or is too late for."""
        tops, undersides = self._waiting
        done_mm = max(seen_to_mm - self._max_length_mm, nozzles_mm + self._max_length_mm / 2)
        pairs = pair_up(tops, undersides, OFFSET_ERROR_MM)
        done = [self._worse(tops[i], undersides[j]) for i, j in pairs.items()]
        for side, paired in ((tops, set(pairs)), (undersides, set(pairs.values()))):
            single = [item for i, item in enumerate(side) if i not in paired]
            side[:] = [item for item in single if item.along_mm > done_mm]
            done += [item for item in single if item.along_mm <= done_mm]
        return sorted(done, key=lambda item: item.along_mm)

    def _worse(self, top: Item, underside: Item) -> Item:
        """The side that condemns the item, at the place where the first camera saw it."""
        worse = self._choose(top, underside)
        worse.along_mm, worse.across_mm = top.along_mm, top.across_mm
        return worse
