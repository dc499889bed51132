"""Where each item goes."""

import numpy as np
from numpy.typing import NDArray

from ..errors import EdgesortError
from ..outputs.settings import Ejector
from ..strict import suggest
from .item import Item
from .settings import RIDE_ON, Robot, Rule


class Rules:
    def __init__(
        self,
        labels: list[str],
        ejectors: list[Ejector],
        rules: list[Rule],
        robot: Robot | None = None,
        unsure: str | None = None,
    ) -> None:
        self._labels, self._rules, self._robot = labels, rules, robot
        self._distances_mm = {ejector.name: ejector.distance_mm for ejector in ejectors}
        self._takers: dict[str, str] = {}
        for i, ejector in enumerate(ejectors, 1):
            for label in self._known(ejector.takes, f"ejector[{i}].takes"):
                if (first := self._takers.setdefault(label, ejector.name)) != ejector.name:
                    raise EdgesortError(f"ejector[{i}].takes: {first!r} takes {label!r} already; list it only once")
        for i, rule in enumerate(rules, 1):
            self._known(rule.labels, f"rule[{i}].labels")
        picked = self._known(robot.takes or labels, "robot.takes") if robot else []
        self.untaken = [label for label in labels if label not in self._takers and label not in picked]
        self.reject = _ejector(unsure) if unsure else self._default_reject(ejectors)
        # Doubt between labels that go the same way is no doubt about what to do. A robot tells each apart.
        ways = [(self._takers.get(label), label if label in picked else None) for label in labels]
        self._same_way = np.array([[a == b for a in ways] for b in ways], np.float32)

    def decide(self, items: list[Item], scores: NDArray[np.float32], min_score: float) -> None:
        """Fill in each item's label and ejector. One that is unsure already, by its size say, stays so."""
        best = scores.argmax(1)
        sure = (scores * self._same_way[best]).sum(1) >= min_score  # false for NaN, too
        for item, index, score, is_sure in zip(
            items, best.tolist(), np.nan_to_num(scores.max(1)).tolist(), sure.tolist(), strict=True
        ):
            item.label, item.score, item.unsure = self._labels[index], score, item.unsure or not is_sure
            item.ejector = self.reject if item.unsure else self._takers.get(item.label)
            if not item.unsure and (rule := next((rule for rule in self._rules if _holds(rule, item)), None)):
                item.ejector, item.rule = _ejector(rule.ejector), rule.name

    def for_robot(self, item: Item) -> bool:
        robot = self._robot
        if not robot or item.unsure or (robot.takes and item.label not in robot.takes):
            return False
        return item.ejector is None or self._distances_mm[item.ejector] > robot.distance_mm

    def _known(self, labels: list[str] | None, place: str) -> list[str]:
        for label in labels or []:
            if label not in self._labels:
                raise EdgesortError(f"{place}: the pack has no label {label!r}; {suggest(label, self._labels)}")
        return labels or []

    def _default_reject(self, ejectors: list[Ejector]) -> str | None:
        for ejector in ejectors:
            if ejector.name.lower().startswith("reject"):
                return ejector.name
        others = [ejector for ejector in ejectors if ejector.takes != [ejector.name]]  # the rest are product bins
        if not others or len(self._takers) == len(self._labels):
            return None
        return max(others, key=lambda ejector: len(ejector.takes)).name


def _ejector(name: str) -> str | None:
    return None if name == RIDE_ON else name


def _holds(rule: Rule, item: Item) -> bool:
    return (
        (rule.labels is None or item.label in rule.labels)
        and all(getattr(item, measure) < limit for measure, limit in rule.below.items())
        and all(getattr(item, measure) > limit for measure, limit in rule.above.items())
    )
