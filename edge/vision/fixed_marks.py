"""The marks that stay put while the belt moves, which would otherwise say that it stands."""

from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray

from .shift import Marks, repeats

LEARN_EVERY = 8  # pairs, while there are none
MATTERS = 0.05  # of the marks; fewer are items that happened to fall where others were
PATTERN_SHARE = 0.08  # of the picture: fixed parts seldom mark more


class FixedMarks:
    def __init__(self) -> None:
        self._pairs: deque[tuple[Marks, Marks]] = deque(maxlen=2)  # two, since in one an item may hide some
        self._mask: NDArray[np.uint8] | None = None
        self._count = 0

    def removed_from(self, marks: Marks) -> Marks:
        return marks.without(self._mask)

    def add(self, before: Marks, after: Marks) -> None:
        """Two pictures between which the belt has moved."""
        self._pairs.append((before, after))
        if self._mask is not None or not self._count % LEARN_EVERY:
            self.learn(after)
        self._count += 1

    def learn(self, latest: Marks) -> None:
        """Call it when `latest` can't be matched: what did not matter among many items may be all that is left."""
        if not self._pairs:
            return
        mask = np.bitwise_or.reduce([before.shared_with(after) for before, after in self._pairs])
        matters = latest.without(mask).amount < (1 - MATTERS) * latest.amount
        # A belt's own pattern also falls on itself.
        patterned = matters and cv2.countNonZero(mask) > PATTERN_SHARE * mask.size and repeats(latest)
        self._mask = mask if matters and not patterned else None
