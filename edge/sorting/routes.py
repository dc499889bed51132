"""Which way each label goes, and which way is the rejects'.

One ejector that takes one label may remove the bad or gather the good. Only the settings can say which, so a name
counts only where it has one meaning, and a line that leaves it open is refused.
"""

import re
from typing import NamedTuple

from ..errors import EdgesortError
from ..strict import suggest
from .settings import RIDE_ON, Ejector, Robot, Rule

ROBOT = "robot"
REJECT_NAME = re.compile(r"reject.*|(bad|waste|scrap|discard|defect|defective|trash|cull|foreign)s?[-_ ]?\d*", re.I)
GOOD_LABEL = re.compile(r"good|normal|intact|sound|ok", re.I)


class Way(NamedTuple):
    ejector: str | None = None
    picked_as: str | None = None  # a robot tells each label apart


END = Way()


def ejector_named(name: str) -> str | None:
    return None if name == RIDE_ON else name


def check_labels(named: list[str] | None, known: list[str], place: str) -> list[str]:
    for label in named or []:
        if label not in known:
            raise EdgesortError(f"{place}: the pack has no label {label!r}; {suggest(label, known)}")
    return named or []


class Routes:
    def __init__(
        self,
        labels: list[str],
        known: list[str],
        ejectors: list[Ejector],
        rules: list[Rule],
        robot: Robot | None,
        unsure: str | None,
        reject: str | None,
    ) -> None:
        """`known` are the labels that the settings may name. `unsure` and `reject` are the settings of those names."""
        takers: dict[str, str] = {}
        for i, ejector in enumerate(ejectors, 1):
            for label in check_labels(ejector.takes, known, f"ejector[{i}].takes"):
                if (first := takers.setdefault(label, ejector.name)) != ejector.name:
                    raise EdgesortError(f"ejector[{i}].takes: {first!r} takes {label!r} already; list it only once")
        picked = check_labels(robot.takes or labels, known, "robot.takes") if robot else []
        self.ways = {label: Way(takers.get(label), label if label in picked else None) for label in labels}
        self.untaken = [label for label, way in self.ways.items() if way == END]
        self._names = [ejector.name for ejector in ejectors]
        self._only_counts = not ejectors and not robot  # all rides off the end, and none of it is rejected
        choices = [*self._names, RIDE_ON, *([ROBOT] if robot else [])]
        if reject and reject not in choices:
            raise EdgesortError(f"product.reject: there is no ejector {reject!r}; {suggest(reject, choices)}")

        route = reject or self._evident_reject(rules)
        if not reject and unsure and unsure != RIDE_ON and route in (None, RIDE_ON, ROBOT):
            route = unsure
        if not route and not unsure:
            raise EdgesortError(self.question)
        self.reject_known = route is not None
        self.robot_rejects = route == ROBOT and ROBOT not in self._names
        self.reject = None if not route or self.robot_rejects else ejector_named(route)
        self.unsure = ejector_named(unsure) if unsure else self.reject
        self.robot_takes_unsure = self.robot_rejects and not unsure

    @property
    def question(self) -> str:
        names = " or ".join(f'"{name}"' for name in self._names)
        return (
            "product.reject: missing, and the settings don't show which way is the rejects', so unsure items could "
            f'pass as good; set it to the ejector that removes them ({names}), or to "{RIDE_ON}" if they ride off '
            "the belt's end"
        )

    def rejects(self, way: Way) -> bool:
        if self._only_counts:
            return False
        if way.ejector:
            return way.ejector == self.reject or bool(REJECT_NAME.fullmatch(way.ejector))
        return self.robot_rejects if way.picked_as else self.reject_known and not (self.reject or self.robot_rejects)

    def labels_of(self, rule: Rule, place: str) -> list[str]:
        """Those to which a rule applies. One that lists none must not be able to rescue a reject."""
        target = Way(ejector_named(rule.ejector))
        if rule.labels is not None or self.rejects(target):
            return list(self.ways) if rule.labels is None else rule.labels
        kept = {label: way for label, way in self.ways.items() if not self.rejects(way)}
        moved = [label for label, way in kept.items() if way != target]
        one_product = self.reject_known and len({way.ejector for way in kept.values()}) < 2
        kinds = all(way.ejector == label and not GOOD_LABEL.fullmatch(label) for label, way in kept.items())
        if not (_all_good(moved) or one_product or kinds):
            raise EdgesortError(
                f"{place}.labels: missing, so the rule would send {', '.join(moved)} to {rule.ejector!r} alike, "
                "though some may be rejects; list the labels to which it applies"
            )
        return list(kept)

    def _evident_reject(self, rules: list[Rule]) -> str | None:
        named = [name for name in self._names if REJECT_NAME.fullmatch(name)]
        if named:
            return min(named, key=lambda name: not name.lower().startswith("reject"))
        if not self.untaken:  # no product rides off the end, unless a rule sends more than the undersize there
            to_end = [rule for rule in rules if rule.ejector == RIDE_ON]
            return RIDE_ON if all(rule.below and not rule.above for rule in to_end) or not self._names else None
        taken = [label for label in self.ways if label not in self.untaken]
        takers = {self.ways[label].ejector or ROBOT for label in taken} | set(self._names)
        if len(takers) == 1 and _all_good(self.untaken) and not _any_good(taken):
            return takers.pop()
        if not self._names or (len(takers) == 1 and taken and _all_good(taken) and not _any_good(self.untaken)):
            return RIDE_ON
        return None


def _all_good(labels: list[str]) -> bool:
    return all(map(GOOD_LABEL.fullmatch, labels))


def _any_good(labels: list[str]) -> bool:
    return any(map(GOOD_LABEL.fullmatch, labels))
