"""Which belt was inspected."""

import math
from typing import NamedTuple

# Unseen belt is forgiven at this share of the belt seen since, so that many short gaps count as a long one.
FORGIVEN = 0.25
SLIVER_MM = 1e-3


class Gap(NamedTuple):
    start_mm: float
    end_mm: float
    short: bool  # so that blowing it clear is enough


class Coverage:
    """Follows one camera. Every millimetre of belt is either seen or in exactly one gap."""

    def __init__(self, start_mm: float, max_unseen_mm: float) -> None:
        self.settled_mm = start_mm
        self.open_gap: Gap | None = None  # the latest, while nothing has been seen since
        self._max_unseen_mm = max_unseen_mm
        self._unseen_mm = 0.0

    def resume(self, start_mm: float) -> None:
        """Belt before `start_mm` is nobody's to see: it stood, or it ran empty."""
        self.settled_mm = start_mm if math.inf in (start_mm, self.settled_mm) else max(start_mm, self.settled_mm)

    def saw(self, start_mm: float, end_mm: float) -> Gap | None:
        """Returns the belt that was skipped to get here."""
        gap = self.give_up(start_mm)
        if end_mm > self.settled_mm:
            forgiven_mm = FORGIVEN * (end_mm - self.settled_mm)
            self._unseen_mm = max(0, min(self._unseen_mm, self._max_unseen_mm) - forgiven_mm)
            self.settled_mm, self.open_gap = end_mm, None
        return gap

    def give_up(self, until_mm: float) -> Gap | None:
        """Returns the belt up to `until_mm` that has not been seen, and now never will be."""
        if until_mm <= self.settled_mm + SLIVER_MM:
            return None
        self._unseen_mm += until_mm - self.settled_mm
        self.open_gap = Gap(self.settled_mm, until_mm, self._unseen_mm <= self._max_unseen_mm)
        self.settled_mm = until_mm
        return self.open_gap
