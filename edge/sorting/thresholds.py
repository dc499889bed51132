"""A threshold for each defect, or group of defects, in place of "the best label wins"."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..errors import EdgesortError
from ..strict import suggest
from .item import Item
from .rules import Rules

TOTAL = "total"
Scores = NDArray[np.float32]
Flags = NDArray[np.bool_]


class DefectGroups:
    """Named groups of the rejects' labels: one label, several joined by `+`, or `total` for all."""

    def __init__(self, names: Iterable[str], labels: list[str], rejects: Flags, place: str) -> None:
        self.names, self.labels, self.rejects = list(names), labels, rejects
        if rejects.all() or not rejects.any():
            raise EdgesortError(f"{place}: needs a label that is kept and one that goes the rejects' way")
        self.members: Flags = np.array([self._members(name, place) for name in self.names])
        self.covered: Flags = self.members.sum(0) > 0

    def scores_of(self, scores: Scores) -> Scores:
        """Each item's score for each group."""
        return np.minimum(scores @ self.members.T, 1)

    def settled(self, scores: Scores, thresholds: NDArray[np.floating]) -> Scores:
        """Scores that lead to the thresholds' decisions.

        Above a threshold, all of an item's score goes to that defect. Under every one, the defects' goes to its best
        good label. So what is not the product stays unsure, and a defect with no threshold is rejected as ever.
        """
        tripped = (self.scores_of(scores) > thresholds) @ self.members
        fails = tripped.any(1, keepdims=True)
        target = np.where(np.where(fails, tripped, ~self.rejects), scores, -1).argmax(1)
        moved = (fails | self.covered) & ~(self.rejects & ~self.covered)[scores.argmax(1), None]
        settled = scores * ~moved
        settled[np.arange(len(scores)), target] += (scores * moved).sum(1)
        return settled

    def _members(self, name: str, place: str) -> Flags:
        if name == TOTAL and name not in self.labels:
            return self.rejects
        parts = [name] if name in self.labels else [part.strip() for part in name.split("+")]
        known = [label for label, reject in zip(self.labels, self.rejects, strict=True) if reject]
        for part in parts:
            if part in self.labels and part not in known:
                raise EdgesortError(f"{place}: {part!r} does not go the rejects' way; name a defect that does")
            if part not in known:
                raise EdgesortError(f"{place}: the pack has no label {part!r}; {suggest(part, [*known, TOTAL])}")
        return np.isin(self.labels, parts)


def rejects_of(rules: Rules) -> Flags:
    return np.array([rules.routes.rejects(way) for way in rules.routes.ways.values()])


class Thresholds:
    """Decides in the place of `rules`, and through them. An item keeps its best label, whichever way it goes."""

    def __init__(self, rules: Rules, groups: DefectGroups, thresholds: Sequence[float]) -> None:
        self._rules, self.groups, self.thresholds = rules, groups, np.array(thresholds, float)

    def decide(self, items: list[Item], scores: Scores, min_score: float) -> None:
        self._rules.decide(items, self.groups.settled(scores, self.thresholds), min_score)
        rejects, tops = self.groups.rejects.tolist(), np.nan_to_num(scores.max(1)).tolist()
        for item, best, score in zip(items, scores.argmax(1).tolist(), tops, strict=True):
            item.label, item.score = self.groups.labels[best], score
            if item.reason == "label" and item.reject != rejects[best]:
                item.reason = "threshold" if item.reject else "tolerated"
