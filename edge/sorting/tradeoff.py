"""The trade between defects left in and good product lost, worked out from a sample of labelled items.

The sample says how each class scores. How the scores of unlabelled items are spread then says how much of each class
is among them, so nothing here takes a score for a probability. Every figure is worked out again on many reweightings
of the sample (a Bayesian bootstrap), and their spread is its uncertainty.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import EdgesortError
from .sureness import is_sure
from .thresholds import DefectGroups, Scores

Values = NDArray[np.float64]

THRESHOLDS = np.append((1 / (1 + np.exp(-np.linspace(-7, 7, 113)))).round(4), 1)  # at 1, none is rejected
OPEN = len(THRESHOLDS) - 1
DRAWS = 60  # reweightings; the sample as it is comes before them
CONFIDENCE, SIGMAS = 0.9, 1.282
CHECKED_ITEMS = 2000  # a buyer counts the defects in about this many, so chance has a part in what is found
IS_PRODUCT = 0.2  # scores that sum to less say nothing of the classes
MIN_PER_CLASS = 10
UNSEEN_MISSES = 0.5  # defects that look perfect, which the sample may lack by chance: Jeffreys' prior
LEVELS = 6  # of the defects' score; in the upper half, items are also told apart by their likeliest defect
UNSEEN_LOOKS = 0.1  # items of each class that may score anyhow
LEAST_ITEMS = 0.03  # of each class, so that one which was absent can come back
ROUNDS = 4  # over the groups, each of which also rejects some of the others' defects


class LabelledScores(NamedTuple):
    scores: Scores
    truth: NDArray[np.intp]


class Outlook(NamedTuple):
    """What some thresholds do. `left` and `at_most` are each group's share of the items that are kept."""

    thresholds: Values
    left: Values
    at_most: Values
    good_lost: float
    rejected: float


class TradeOff:
    """`shares` are always [1 + DRAWS, labels]: the mix of classes, as each reweighting has it."""

    def __init__(self, sample: LabelledScores, groups: DefectGroups, min_score: float) -> None:
        self.sample, self.groups, self.min_score = sample, groups, min_score
        scores, truth = (each[sample.scores.sum(1) >= IS_PRODUCT] for each in sample)
        self.sizes = np.bincount(truth, minlength=len(groups.labels))
        self._check_sizes()
        rng, classes = np.random.default_rng(0), len(groups.labels)
        self._truth, self._weights = truth, np.ones((len(truth), 1 + DRAWS))
        self._weights[:, 1:] = rng.exponential(size=(len(truth), DRAWS))
        self._misses = rng.gamma(UNSEEN_MISSES / groups.covered.sum(), size=(classes, 1 + DRAWS))
        self._misses[:, 0] = self._misses[~groups.covered] = 0
        self._totals = np.maximum(self._summed(np.zeros_like(truth), 1)[0] + self._misses, 1e-9)
        self._steps = np.searchsorted(THRESHOLDS, groups.scores_of(scores))  # the least threshold that each passes
        settled = groups.settled(scores, np.ones(len(groups.names)))
        alike = groups.rejects[:, None] == groups.rejects
        self._keepable = is_sure(settled, min_score, alike) & ~groups.rejects[settled.argmax(1)]
        self._kept = lru_cache(32)(self._kept_by_class)

        bad, is_bad = scores @ groups.rejects, groups.rejects[truth]
        balanced = np.concatenate([np.quantile(bad[kind], np.linspace(0, 1, 101)) for kind in (is_bad, ~is_bad)])
        self._cuts = np.quantile(balanced, np.arange(1, LEVELS) / LEVELS)
        looks = self._summed(self._looks(scores), count := LEVELS * classes) + UNSEEN_LOOKS / count
        self._chances = (looks / looks.sum(0) * (self.sizes > 0)[:, None]).T  # [draws, labels, looks]
        levels, likeliest = np.divmod(np.arange(count), classes)
        # The looks that tell of any defect, and then those that tell of each group's.
        self.telling = np.vstack([groups.rejects, groups.members])[:, likeliest] & (levels >= LEVELS // 2)

    def count(self, scores: Scores) -> Values:
        """How many of these items have each look. What is not the product is left out."""
        looks = self._looks(scores[scores.sum(1) >= IS_PRODUCT])
        return np.bincount(looks, minlength=self._chances.shape[2]).astype(float)

    def count_of(self, shares: Values) -> Values:
        """What `count` gives on average for one item."""
        return shares[0] @ self._chances[0]

    def mixed(self, defective: float) -> Values:
        """That share of defects, with the kinds of each side as common as in the sample."""
        bad = self.groups.rejects
        shares = self.sizes * np.where(bad, defective / self.sizes[bad].sum(), (1 - defective) / self.sizes[~bad].sum())
        return np.tile(shares, (1 + DRAWS, 1))

    def shares_in(self, counts: Values, start: Values, steps: int) -> Values:
        """The mix of classes that best explains `counts`, by expectation maximisation."""
        shares = start[:, None]
        for _ in range(steps):
            shares = shares * ((counts / (shares @ self._chances)) @ self._chances.swapaxes(1, 2))
            shares += LEAST_ITEMS * (self.sizes > 0)
            shares /= shares.sum(-1, keepdims=True)
        return shares[:, 0]

    def outlook(self, steps: Sequence[int], shares: Values, moving: int = 0) -> Outlook:
        """`steps` are indices into THRESHOLDS. Calls that differ only in the group `moving` share their work."""
        kept = self._passing(moving, steps)[steps[moving], None]
        left = np.array([self._left(kept, shares, members) for members in self.groups.members])[..., 0]
        rejected = max(0, 1 - kept[0, 0] @ shares[0])
        return Outlook(THRESHOLDS[list(steps)], left[:, 0], left[:, 1], self._lost(kept, shares)[0], float(rejected))

    def choose(self, tolerances: Sequence[float], shares: Values, max_lost: float) -> list[int]:
        """The highest thresholds that hold the tolerances. Any that can't be held share the rest of `max_lost`."""
        steps, groups = [OPEN] * len(tolerances), range(len(tolerances))
        for turn in range(2 * ROUNDS):
            before, unmet = list(steps), []
            for group in groups:
                if (step := self._holding(group, steps, tolerances[group], shares, max_lost)) is None:
                    unmet.append(group)
                elif step < steps[group] or turn < ROUNDS:
                    steps[group] = step
            if steps == before:
                break
        for index, group in enumerate(unmet):
            spent = self.outlook(steps, shares, group).good_lost
            steps[group] = self._best(group, steps, shares, spent + max(0, max_lost - spent) / (len(unmet) - index))
        return steps

    def adjust(
        self, steps: list[int], group: int, tolerances: Sequence[float], shares: Values, max_lost: float
    ) -> Outlook:
        """Choose one group's step again, in place, and then any that is not held: a line has no time for `choose`."""
        waiting = set(range(len(steps)))
        while True:
            step = self._holding(group, steps, tolerances[group], shares, max_lost)
            steps[group] = self._best(group, steps, shares, max_lost) if step is None else step
            outlook = self.outlook(steps, shares, group)
            waiting.remove(group)
            if not (unmet := [i for i in waiting if not is_held(tolerances[i], outlook.left[i], outlook.at_most[i])]):
                return outlook
            group = min(unmet)

    def _holding(self, group: int, steps: list[int], tolerance: float, shares: Values, max_lost: float) -> int | None:
        kept = self._passing(group, steps)
        holds = is_held(tolerance, *self._left(kept, shares, self.groups.members[group]))
        return max(np.flatnonzero(holds & self._affordable(kept, shares, max_lost)).tolist(), default=None)

    def _best(self, group: int, steps: list[int], shares: Values, max_lost: float) -> int:
        """The highest step that leaves the least."""
        kept = self._passing(group, steps)
        left = self._left(kept, shares, self.groups.members[group])[0]
        return OPEN - int(np.where(self._affordable(kept, shares, max_lost), left, np.inf)[::-1].argmin())

    def _check_sizes(self) -> None:
        groups = self.groups
        needed = {label: size for label, size, on in zip(groups.labels, self.sizes, groups.covered, strict=True) if on}
        needed["good product"] = self.sizes[~groups.rejects].sum()
        if few := [f"{size} of {name}" for name, size in needed.items() if size < MIN_PER_CLASS]:
            raise EdgesortError(
                f"the sample has too few items: {', '.join(few)}; each needs {MIN_PER_CLASS}, and 200 are better"
            )

    def _looks(self, scores: Scores) -> NDArray[np.intp]:
        level = np.searchsorted(self._cuts, scores @ self.groups.rejects)
        return level * scores.shape[1] + (scores * self.groups.rejects).argmax(1) * (level >= LEVELS // 2)

    def _summed(self, rows: NDArray[np.intp], count: int, only: Any = slice(None)) -> Values:
        """[count, labels, draws]: the sample's weight, with each item in its row."""
        shape = count, len(self.sizes), 1 + DRAWS
        cells = (rows * shape[1] + self._truth)[only, None] * shape[2] + np.arange(shape[2])
        return np.asarray(np.bincount(cells.ravel(), self._weights[only].ravel(), np.prod(shape)), float).reshape(shape)

    def _passing(self, group: int, steps: Sequence[int]) -> Values:
        """[thresholds, draws, labels]: the share of each class that is kept as one group's threshold moves."""
        return self._kept(group, tuple(OPEN if index == group else step for index, step in enumerate(steps)))

    def _kept_by_class(self, group: int, steps: tuple[int, ...]) -> Values:
        passing = self._summed(self._steps[:, group], OPEN + 1, self._keepable & (self._steps <= steps).all(1))
        return ((passing.cumsum(0) + self._misses) / self._totals).swapaxes(1, 2).copy()

    def _left(self, kept: Values, shares: Values, members: NDArray[np.bool_]) -> Values:
        """For each threshold: a group's share of what is kept, and the most that a check is likely to find."""
        bad, every = (kept.swapaxes(0, 1) @ np.stack([shares * members, shares], 2)).T
        left = bad / np.maximum(every, 1e-9)
        likely, ranked = left[:, 0], np.sort(left[:, 1:])
        doubt = ranked[:, round(CONFIDENCE * DRAWS) - 1] - ranked[:, DRAWS // 2]
        luck = SIGMAS * np.sqrt(likely / CHECKED_ITEMS)
        return np.array([likely, likely + np.hypot(doubt, luck)])

    def _lost(self, kept: Values, shares: Values) -> Values:
        good = shares[0] * ~self.groups.rejects
        return np.maximum(0, 1 - kept[:, 0] @ good / good.sum())

    def _affordable(self, kept: Values, shares: Values, max_lost: float) -> NDArray[np.bool_]:
        lost = self._lost(kept, shares)
        return lost <= max(max_lost, lost[OPEN]) + 1e-9


def is_held(tolerance: float, left: Any, at_most: Any) -> Any:
    """No sample can show that nothing is left, so a tolerance of none is held if none of the sample's would be."""
    return (at_most if tolerance else left) <= tolerance
