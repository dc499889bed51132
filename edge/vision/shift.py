"""How far the belt has moved between two pictures."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..images import Image
from .backdrop import Floats

# A smoothed slope along the belt: grooves, vignetting and the lamp's level drop out, and its peaks can be interpolated.
SLOPE = np.array([[-0.03], [-0.11], [-0.16], [0], [0.16], [0.11], [0.03]], np.float32)
RIM = len(SLOPE) // 2
NOISE_FLOOR = (1.5, 8.0)  # grey levels a row: the least and the most that is taken for noise
ENOUGH = 150.0  # about what one end of a faint item gives
MIN_OVERLAP = 0.12  # of the rows
HASTE = 0.9  # the belt may have gathered speed
NEAR_ROWS, CUT_ROWS = 2, 4
SURE, GOOD, FAIR, SAME, PATTERN = 0.85, 0.65, 0.5, 0.98, 0.35  # correlations
# So that a repeating belt is not misread, a match loses this for not being the expected one, and for each picture's
# length from it.
ASTRAY, AWAY = 0.04, 0.3
GROW = np.ones((5, 1), np.uint8)


class Marks:
    """What could be seen to move in a picture whose items move towards row 0."""

    def __init__(self, slopes: Floats) -> None:
        self.slopes = slopes
        self.energy = np.concatenate([[0], np.einsum("ij,ij->i", slopes, slopes).cumsum(dtype=float)])  # above a row

    @classmethod
    def of(cls, small: Image) -> "Marks":
        slopes = cv2.filter2D(small.reshape(len(small), -1), cv2.CV_32F, SLOPE)[RIM:-RIM]
        sample = np.abs(slopes.ravel()[::61])
        sample.partition(len(sample) // 2)
        floor = min(max(6 * float(sample[len(sample) // 2]), NOISE_FLOOR[0]), NOISE_FLOOR[1])
        return cls(slopes - slopes.clip(-floor, floor))

    @property
    def amount(self) -> float:
        """At least 1 if there is enough to follow."""
        return float(self.energy[-1]) / ENOUGH

    @property
    def lasts_rows(self) -> int:
        """How far the belt can move with enough of this still in the picture."""
        rows = int(self.energy.searchsorted(self.energy[-1] - min(8 * ENOUGH, 0.7 * self.energy[-1])))
        return min(int(HASTE * rows) - CUT_ROWS, int((1 - 1.3 * MIN_OVERLAP) * len(self.slopes)))

    def reach(self, rows: float) -> bool:
        """Whether there is enough to follow further than `rows` from the end at which items come in."""
        return bool(self.energy[max(0, len(self.slopes) - math.ceil(abs(rows)))] >= ENOUGH)

    def lanes_above(self, row: float) -> int:
        """How many columns of the picture have marks before `row`."""
        slopes = self.slopes[: int(row)]
        return int(np.count_nonzero((slopes * slopes).reshape(len(slopes), -1, 3).sum((0, 2)) > ENOUGH))

    def without(self, cells: NDArray[np.uint8] | None) -> "Marks":
        return self if cells is None else Marks(cv2.copyTo(self.slopes, cv2.bitwise_not(cells)))

    def changed_share(self, other: "Marks") -> float:
        """Of the picture, whatever the light."""
        change, size = cv2.absdiff(self.slopes, other.slopes), np.abs(self.slopes + other.slopes)
        return np.count_nonzero(change > 0.7 * size + NOISE_FLOOR[1]) / change.size

    def shared_with(self, other: "Marks") -> NDArray[np.uint8]:
        """A mask of the marks that are in the same place in both, though the light may differ."""
        change, size = cv2.absdiff(self.slopes, other.slopes), np.abs(self.slopes + other.slopes)
        return cv2.dilate(cv2.compare(4 * change, size, cv2.CMP_LT), GROW)


class Match(NamedTuple):
    rows: float
    score: float


def find_shift(before: Marks, after: Marks, expected_rows: float, reach_rows: float) -> float | None:
    """How many rows the belt moved, at most `reach_rows` from what is expected. None if the pictures don't show it."""
    near = _best(before, after, expected_rows, NEAR_ROWS)
    if near and near.score > (SURE if abs(near.rows) > NEAR_ROWS else SAME) and not math.isinf(reach_rows):
        return near.rows
    found = _best(before, after, expected_rows, reach_rows)
    if found and found.score > (SURE if abs(found.rows) > NEAR_ROWS else SAME):
        return found.rows
    # What shows through a belt's holes stays put, and so favours whichever repeat of them is nearest to standing.
    moved = not math.isinf(reach_rows) and _correlation(before, after, 0) < SURE
    if moved and near and near.score > FAIR and abs(near.rows) > NEAR_ROWS and repeats(after):
        return near.rows
    # Bolts on a rail or a stain on the glass may outweigh the few items that move.
    still = before.shared_with(after)
    moving = _best(before.without(still), after.without(still), expected_rows, reach_rows)
    if moving and moving.score > GOOD and abs(moving.rows) > NEAR_ROWS:
        return found.rows if found and abs(found.rows - moving.rows) < 1 else moving.rows
    return found.rows if found and found.score > GOOD else None


def repeats(marks: Marks) -> bool:
    """Whether the picture has a pattern along the belt, such as slats or rows of holes."""
    return period_of(marks) is not None


def period_of(marks: Marks) -> float | None:
    """In rows."""
    rows = len(marks.slopes)
    found = _best(marks, marks, (rows / 2 + len(SLOPE)) / 2, (rows / 2 - len(SLOPE)) / 2)
    if not found or found.score <= PATTERN:
        return None
    for parts in range(int(found.rows / len(SLOPE)), 1, -1):  # the best may be several repeats
        if (near := _best(marks, marks, found.rows / parts, 1)) and near.score > 0.8 * found.score:
            return near.rows
    return found.rows


def _best(before: Marks, after: Marks, expected_rows: float, reach_rows: float) -> Match | None:
    rows = len(before.slopes)
    limit = int((1 - MIN_OVERLAP) * rows)
    first, last = (round(min(max(expected_rows + side * (reach_rows + 1), -limit), limit)) for side in (-1, 1))
    scores = [_correlation(before, after, shift) for shift in range(first, last + 1)]
    peaks = [i for i in range(1, len(scores) - 1) if 0 != scores[i - 1] < scores[i] >= scores[i + 1] != 0]
    if not peaks:
        return None
    matches = [_peak(first + i, *scores[i - 1 : i + 2]) for i in peaks]

    def merit(match: Match) -> float:
        off_rows = abs(match.rows - expected_rows)
        return match.score - ASTRAY * (off_rows > NEAR_ROWS) - AWAY * off_rows / rows

    return max(matches, key=merit)


def _peak(shift: int, left: float, top: float, right: float) -> Match:
    offset = (left - right) / (2 * (left - 2 * top + right))
    # A plain parabola pulls towards whole rows, and at a steady speed that error would add up.
    offset *= 1 + 0.4 * (1 - max(0, min(left, right))) * (1 - 4 * offset**2)
    return Match(shift + offset, top - (left - right) * offset / 4)


def _correlation(before: Marks, after: Marks, shift: int) -> float:
    if shift < 0:
        return _correlation(after, before, -shift)
    overlap = len(before.slopes) - shift
    energies = float(before.energy[-1] - before.energy[shift]), float(after.energy[overlap])
    # A mark that an end of the picture cuts is not where it seems, so it is not enough by itself.
    if min(before.energy[-CUT_ROWS] - before.energy[shift], after.energy[overlap] - after.energy[CUT_ROWS]) < ENOUGH:
        return 0
    # Not BLAS, which would wake its threads for each of these.
    product = np.einsum("i,i", before.slopes[shift:].ravel(), after.slopes[:overlap].ravel())
    return float(product) / math.sqrt(energies[0] * energies[1])
