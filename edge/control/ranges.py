"""Whether the mean of some measure of the items has left its recent range.

Each second, the latest 1, 2, 4... blocks of items are set against the hour before them. A change must be beyond
chance, by a two-sample likelihood-ratio test; beyond the product's own ups and downs, by which that test is scaled;
and large enough to matter, since at thousands of items a second almost anything is beyond chance.
"""

import math
from itertools import pairwise
from typing import NamedTuple

MIN_BLOCK_ITEMS = 5  # a block is a second's items, or more seconds' on a slow line
WINDOWS = [2**power for power in range(10)]  # in blocks
MIN_HISTORY, MAX_HISTORY = 10, 3600  # blocks
MIN_STRETCHES = 8  # from which to judge the ups and downs
CLUMP = 16  # blocks: slow ups and downs show only between stretches this long
EVIDENCE = 32.0  # chi-squared with one degree of freedom: chance gives it about once in 60 million tries
YOUNG, MOST_CAUTION = 400, 5  # blocks: a shorter history has not shown its slow swings, so a change must be larger
SETTLED = 900  # blocks, after which a change is the new range


class Sums(NamedTuple):
    items: int = 0
    total: float = 0
    squares: float = 0

    def plus(self, other: "Sums") -> "Sums":
        return Sums(self.items + other.items, self.total + other.total, self.squares + other.squares)

    def minus(self, other: "Sums") -> "Sums":
        return Sums(self.items - other.items, self.total - other.total, self.squares - other.squares)

    @property
    def mean(self) -> float:
        return self.total / self.items

    @property
    def variance(self) -> float:
        return max(self.squares / self.items - self.mean**2, 1e-9)


class Shift(NamedTuple):
    before: float
    now: float


class Share:
    """Of items that are 1, among those that are 0."""

    LEAST_RATIO, LEAST_GAP = 1.3, 0.005  # of the odds; of the items

    def matters(self, before: float, now: float, times: float = 1) -> bool:
        """Whether the change is that many times the least that does."""
        low, high = sorted((before, now))
        return high - low >= self.LEAST_GAP and high * (1 - low) >= self.LEAST_RATIO**times * low * (1 - high)

    def evidence(self, before: Sums, now: Sums) -> float:
        """The G-test, which unlike the normal approximation holds for rare events."""
        return 2 * (self._fit(before) + self._fit(now) - self._fit(before.plus(now)))

    def _fit(self, sums: Sums) -> float:
        return sum(count * math.log(count / sums.items) for count in (sums.total, sums.items - sums.total) if count)


class LogLength:
    """Of the logarithms of lengths."""

    LEAST_GAP, MIN_ITEMS = 0.03, 20

    def matters(self, before: float, now: float, times: float = 1) -> bool:
        return abs(now - before) >= times * self.LEAST_GAP

    def evidence(self, before: Sums, now: Sums) -> float:
        if now.items < self.MIN_ITEMS:  # a few odd items are far likelier than a normal curve says
            return 0
        variance = max(before.plus(now).variance, now.variance)
        return (now.mean - before.mean) ** 2 / (variance / now.items + variance / before.items)


class RecentRange:
    def __init__(self, measure: Share | LogLength) -> None:
        self.shift: Shift | None = None  # while the measure is out of its range
        self._measure = measure
        self._open = Sums()
        self._sums = [Sums()]  # of the blocks so far, so that any run of them is one subtraction
        self._left_at = self._window = 0  # the block at which it left its range, and how many show that
        self._first_gap = 0.0

    def add(self, second: Sums) -> None:
        self._open = self._open.plus(second)
        if self._open.items < MIN_BLOCK_ITEMS:
            return
        self._sums.append(self._sums[-1].plus(self._open))
        self._open = Sums()
        if self.shift:
            self._follow(self.shift.before)
        else:
            del self._sums[:-MAX_HISTORY]
            self._test()

    def _test(self) -> None:
        sums, measure = self._sums, self._measure
        for window in WINDOWS:
            if (start := len(sums) - 1 - window) < max(MIN_HISTORY, window):
                return
            before, now = sums[start].minus(sums[0]), sums[-1].minus(sums[start])
            if not measure.matters(before.mean, now.mean, min(MOST_CAUTION, max(1, (YOUNG / start) ** 2))):
                continue
            if (evidence := measure.evidence(before, now)) < EVIDENCE:
                continue
            if all(evidence >= EVIDENCE * self._unrest(start, each, before.variance) for each in (window, CLUMP)):
                self.shift, self._first_gap = Shift(before.mean, now.mean), now.mean - before.mean
                self._left_at, self._window = start, max(2 * window, MIN_HISTORY)
                return

    def _unrest(self, end: int, window: int, variance: float) -> float:
        """How many times more the history varies than chance alone would make it, as when defects come in clumps.

        It is taken from the steps between neighbouring stretches, so that a slow trend does not hide itself.
        """
        length = min(window, end // MIN_STRETCHES)
        stretches = [later.minus(earlier) for later, earlier in pairwise(self._sums[end::-length][:201])]
        steps = [(a.mean - b.mean) ** 2 / (1 / a.items + 1 / b.items) for a, b in pairwise(stretches)]
        unrest = sum(steps) / len(steps) / variance
        doubt = 1 + 4 / math.sqrt(len(steps))  # so few steps give only a rough figure
        return 1 if unrest < doubt else unrest * doubt

    def _follow(self, before: float) -> None:
        sums, blocks = self._sums, len(self._sums) - 1 - self._left_at
        now = sums[-1].minus(sums[-1 - min(blocks, self._window)]).mean
        if (
            blocks >= self._window
            and (now - before) / self._first_gap < 0.25
            and not self._measure.matters(before, now)
        ):
            self.shift = None
            del sums[self._left_at + 1 :]  # what was out of range is no part of it
        elif blocks >= SETTLED + self._window:
            self.shift = None
            del sums[: -SETTLED // 2]
        else:
            self.shift = Shift(before, now)
