"""Where each item goes, and why."""

from collections.abc import Sequence
from functools import cache
from typing import cast

import numpy as np
from numpy.typing import NDArray

from .item import Item
from .routes import Routes, Way, check_labels, ejector_named
from .settings import Ejector, Robot, Rule
from .sureness import is_sure


class Rules:
    def __init__(
        self,
        labels: list[str],
        ejectors: list[Ejector],
        rules: list[Rule],
        robot: Robot | None = None,
        unsure: str | None = None,
        reject: str | None = None,
        optional_labels: Sequence[str] = (),
    ) -> None:
        self._labels, self._robot, known = labels, robot, [*labels, *optional_labels]
        self.recipe: str | None = None  # to write on each item
        self._ejectors = {ejector.name: ejector for ejector in ejectors}
        self.routes = routes = Routes(labels, known, ejectors, rules, robot, unsure, reject)
        self.untaken, self.reject, self.unsure = routes.untaken, routes.reject, routes.unsure
        # Whether unseen belt can be made to go where rejects go.
        self.clears_gaps = routes.reject_known and not routes.robot_rejects
        self._rejects = cache(lambda ejector, picked_as: routes.rejects(Way(ejector, picked_as)))
        self._rules: list[tuple[Rule, NDArray[np.bool_]]] = []  # each with the labels to which it applies
        for i, rule in enumerate(rules, 1):
            check_labels(rule.labels, known, f"rule[{i}].labels")
            self._rules.append((rule, np.isin(labels, routes.labels_of(rule, f"rule[{i}]"))))
        self._ways = list(routes.ways.values())
        self._same_way = np.array([[a == b for a in self._ways] for b in self._ways])

    def decide(self, items: list[Item], scores: NDArray[np.float32], min_score: float) -> None:
        """Fill in each item's label, ejector and reason. One that is unsure already stays so, for its own reason."""
        best = scores.argmax(1)
        sure = is_sure(scores, min_score, self._same_way)
        top = np.fmax(scores.max(1), 0)  # not NaN
        for i, (item, index, score, certain) in enumerate(
            zip(items, best.tolist(), top.tolist(), sure.tolist(), strict=True)
        ):
            item.label, item.score, item.recipe = self._labels[index], score, self.recipe
            if item.unsure or not certain:
                self._doubt(item, (item.unsure and item.reason) or "low_score")
                continue
            item.ejector, item.reason = self._ways[index].ejector, "label"
            for rule, applies in self._rules:
                if applies[index] and _holds(rule, item):
                    ejector = ejector_named(rule.ejector)
                    # It is sure to be some kind of reject, but to be let off it must be sure to be the rule's kind.
                    if scores[i, applies].sum() >= min_score or self.routes.rejects(Way(ejector)):
                        item.ejector, item.rule, item.reason = ejector, rule.name, "rule"
                        break
            self._sign(item)

    def for_robot(self, item: Item) -> bool:
        if item.decided_by not in (None, self):
            return bool(item.decided_by.for_robot(item))
        robot = self._robot
        if not robot:
            return False
        if not (self.routes.robot_takes_unsure if item.unsure else not robot.takes or item.label in robot.takes):
            return False
        return item.ejector is None or self._ejectors[item.ejector].distance_mm > robot.distance_mm

    def worse(self, one: Item, other: Item) -> Item:
        """Of two sides of an item, the one that decides it. If each calls for another product's way, it is unsure."""
        if one.decided_by is not other.decided_by:  # what one says of a side means nothing under the other
            self._doubt(latest := one if one.decided_by is self else other, "changeover")
            return latest
        if one.decided_by not in (None, self):
            return cast(Item, one.decided_by.worse(one, other))
        worse = max(one, other, key=lambda side: (self._condemns(side), side.unsure, bool(side.rule), side.score))
        if worse.unsure or self._condemns(worse):
            return worse
        if self.routes.ways.get(one.label) != self.routes.ways.get(other.label):
            self._doubt(worse, "sides")
        return worse

    def _condemns(self, side: Item) -> bool:
        return not side.unsure and self._goes_with_rejects(side)

    def _goes_with_rejects(self, item: Item) -> bool:
        return self._rejects(item.ejector, item.label if self.for_robot(item) else None)

    def _sign(self, item: Item) -> None:
        item.decided_by, item.pulse = self, self._ejectors.get(item.ejector or "")
        item.reject = self._goes_with_rejects(item)

    def _doubt(self, item: Item, reason: str) -> None:
        item.unsure, item.reason, item.ejector, item.rule = True, reason, self.unsure, None
        self._sign(item)


def _holds(rule: Rule, item: Item) -> bool:
    below = all(getattr(item, measure) < limit for measure, limit in rule.below.items())
    return below and all(getattr(item, measure) > limit for measure, limit in rule.above.items())
