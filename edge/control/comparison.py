"""Whether a new pack decides about as the old one does, judged on the same items."""

import math
from collections import Counter
from typing import NamedTuple

from ..sorting.item import Item, pair_up

RIDES_ON = "off the belt's end"
SAME_PLACE_MM = 1.0
MIN_ITEMS = 20
SIGMAS = 3.0  # of chance, beyond which a difference is believed
MAX_UNSURE = 0.5  # of the new pack's items, however many the old one doubts
MORE_UNSURE = 0.1  # of the items, on top of those that the old pack doubts
MAX_CHANGED = 0.25  # of the items, sent another way or not found
MAX_RATIO = 2.0  # between the packs' counts for one way,
LEAST_GAP = 0.005  # if they differ by this share of the items


class Objection(NamedTuple):
    text: str
    sigmas: float


def _beyond(count: int, total: int, share: float) -> float:
    return (count - share * total) / math.sqrt(total * share * (1 - share))


class Comparison:
    """Items that the old pack was unsure of say nothing against the new one, which may well know them better."""

    def __init__(self, old_least_mm: float, new_least_mm: float) -> None:
        self._least_mm = max(old_least_mm, new_least_mm)  # anything shorter is a crumb to one of them
        self.old_items = self.old_unsure = self.new_items = self.new_unsure = 0
        self._both: Counter[tuple[str, str]] = Counter()  # by the old pack's way, and the new one's
        self._extra: Counter[str] = Counter()
        self._lost = 0

    def add(self, old: list[tuple[Item, str]], new: list[tuple[Item, str]]) -> None:
        """One view's items, each with its way in words. Where an item is not found, it rides on."""
        pairs = pair_up([item for item, _ in old], [item for item, _ in new], SAME_PLACE_MM)
        for i, (item, way) in enumerate(old):
            if item.cut:
                continue
            self.old_items += 1
            self.old_unsure += item.unsure
            if item.unsure:
                continue
            if i in pairs:
                self._both[way, new[pairs[i]][1]] += 1
            elif item.length_mm >= self._least_mm:
                self._both[way, RIDES_ON] += 1
                self._lost += way == RIDES_ON  # the others count as changed already
        paired = set(pairs.values())
        for j, (item, way) in enumerate(new):
            if item.cut:
                continue
            self.new_items += 1
            self.new_unsure += item.unsure
            if j not in paired and item.length_mm >= self._least_mm:
                self._extra[way] += 1

    @property
    def agreed(self) -> bool:
        """Not while anything looks wrong: more items will show whether it is chance."""
        return self.new_items >= MIN_ITEMS and not self._objections()

    @property
    def failure(self) -> str | None:
        if max(self.old_items, self.new_items) < MIN_ITEMS:
            return None
        return next((each.text for each in self._objections() if each.sigmas >= SIGMAS), None)

    def summary(self) -> str:
        total = self._both.total()
        if not total:
            return f"it was sure of {self.new_items - self.new_unsure} of {self.new_items} items in shadow"
        return f"in shadow it sent {total - self._changed()} of {total} items the same way"

    def _changed(self) -> int:
        return self._lost + sum(count for (old, new), count in self._both.items() if old != new)

    def _objections(self) -> list[Objection]:
        found = []
        if not self.new_items:
            return [Objection(f"it found none of {self.old_items} items", math.inf)]
        was = self.old_unsure / max(1, self.old_items)
        if self.new_unsure > (most := min(MAX_UNSURE, was + MORE_UNSURE)) * self.new_items:
            text = f"it was unsure of {self.new_unsure / self.new_items:.0%} of items, and the old pack of {was:.0%}"
            found.append(Objection(text, _beyond(self.new_unsure, self.new_items, most)))
        moves, total = self._both.copy(), self._both.total()
        if total >= max(MIN_ITEMS, self._extra.total() / 4):  # else the old pack is not for what is on the belt
            moves.update({(RIDES_ON, way): count for way, count in self._extra.items() if way != RIDES_ON})
        found += self._lopsided(moves)
        if (changed := self._changed()) > MAX_CHANGED * total and total >= MIN_ITEMS:
            text = f"it missed {changed / total:.0%} of items or sent them another way than the old pack"
            found.append(Objection(text, _beyond(changed, total, MAX_CHANGED)))
        return found

    def _lopsided(self, moves: Counter[tuple[str, str]]) -> list[Objection]:
        found, total = [], moves.total()
        for way in sorted({way for move in moves for way in move}, key=lambda way: (way == RIDES_ON, way)):
            old, new = (sum(count for move, count in moves.items() if move[side] == way) for side in (0, 1))
            if max(old, new) > MAX_RATIO * min(old, new) and abs(old - new) > LEAST_GAP * total:
                text = f"it sent {new / total:.1%} of items {way}, and the old pack {old / total:.1%}"
                # McNemar's test: only items on which the packs differ are evidence.
                found.append(Objection(text, abs(old - new) / math.sqrt(old + new - 2 * moves[way, way])))
        return found
