"""Sorting to grade: moving the thresholds as the product changes, so that what is kept stays just within tolerance."""

import math
from itertools import cycle

import numpy as np

from ..errors import Cause
from .item import Item
from .rules import Rules
from .thresholds import Scores, Thresholds
from .tolerance_state import ToleranceState
from .tradeoff import Outlook, TradeOff, is_held

# In items. The last is sorted by, and gives way to a shorter one that differs from it by so many standard deviations.
MEMORIES, RISES, FALLS = np.array([40, 150, 600]), (2.3, 1.8), (math.inf, 2)
EVERY_ITEMS, EVERY_MM = 20, 100  # both must pass before the thresholds are chosen again
STEPS = 20  # of each estimate, which starts from the last
AT_START, START_ITEMS = 0.25, 30  # a run begins as if it had seen that many items, with that share defective
SETTLED_ITEMS = 200  # before which nothing is reported
MAX_GOOD_LOST_PCT = 30  # by default


def shortfall(name: str, state: ToleranceState, limit: str = "product.max_good_lost_pct") -> Cause:
    left, at_most, lost = (round(each, 1) for each in (state["left_pct"], state["at_most_pct"], state["good_lost_pct"]))
    message = (
        f"{name} can't be held to {state['tolerance_pct']:g}%: about {left}% of what is kept is that, and "
        f"up to {at_most}%, with {lost}% of the good product lost; sort it twice, "
        f"raise {limit}, or tune on a larger sample"
    )
    return Cause("tolerance", message, name=name, tolerance=state["tolerance_pct"], left=left, most=at_most, lost=lost)


def states_of(tolerance_pct: dict[str, float], outlook: Outlook) -> dict[str, ToleranceState]:
    return {
        name: ToleranceState(
            tolerance_pct=percent,
            left_pct=round(100 * float(outlook.left[i]), 2),
            at_most_pct=round(100 * float(outlook.at_most[i]), 2),
            good_lost_pct=round(100 * float(outlook.good_lost), 2),
            threshold=float(outlook.thresholds[i]),
            held=bool(is_held(percent / 100, outlook.left[i], outlook.at_most[i])),
        )
        for i, (name, percent) in enumerate(tolerance_pct.items())
    }


class Tolerances(Thresholds):
    def __init__(
        self, rules: Rules, trade: TradeOff, tolerance_pct: dict[str, float], max_good_lost_pct: float
    ) -> None:
        super().__init__(rules, trade.groups, [])
        self._percents, self._max_lost = tolerance_pct, max_good_lost_pct / 100
        self._tolerances = [percent / 100 for percent in tolerance_pct.values()]
        self._turns = cycle(range(len(tolerance_pct)))
        self.states: dict[str, ToleranceState] = {}  # replaced whole, so any thread may read it
        self._begin(trade)

    def _begin(self, trade: TradeOff) -> None:
        self._trade, start = trade, trade.mixed(AT_START)
        self._shares = start
        self._counts = np.array([START_ITEMS * trade.count_of(start)] * len(MEMORIES))
        self._waiting, self._seen, self._chosen_mm = np.zeros(self._counts.shape[1]), 0.0, -math.inf
        self._steps = trade.choose(self._tolerances, start, self._max_lost)
        self._choose()

    def decide(self, items: list[Item], scores: Scores, min_score: float) -> None:
        if min_score != self._trade.min_score:
            self._begin(TradeOff(self._trade.sample, self.groups, min_score))
        self._waiting += self._trade.count(scores[[not item.unsure for item in items]])
        if items and self._waiting.sum() >= EVERY_ITEMS and abs(items[0].along_mm - self._chosen_mm) >= EVERY_MM:
            added, self._chosen_mm = self._waiting.sum(), items[0].along_mm
            self._counts = self._counts * np.exp(-added / MEMORIES)[:, None] + self._waiting
            self._follow_changes()
            self._shares = self._trade.shares_in(self._counts[-1], self._shares, STEPS)
            self._seen, self._waiting[:] = self._seen + added, 0
            self._choose()
        super().decide(items, scores, min_score)

    def _follow_changes(self) -> None:
        """A long memory is exact while the quality is steady, and wrong for long after it has changed."""
        for index in reversed(range(len(MEMORIES) - 1)):
            recent, older = self._counts[index], self._counts[-1]
            seen, usual = self._trade.telling @ recent, self._trade.telling @ older * recent.sum() / older.sum()
            sigmas = (seen - usual) / np.sqrt(usual / 2 + 0.5)  # fading halves the variance of a count
            if sigmas.max() > RISES[index] or sigmas[0] < -FALLS[index]:
                self._counts[index + 1 :] = recent

    def _choose(self) -> None:
        outlook = self._trade.adjust(self._steps, next(self._turns), self._tolerances, self._shares, self._max_lost)
        self.thresholds = outlook.thresholds
        self.states = states_of(self._percents, outlook) if self._seen >= SETTLED_ITEMS else {}
