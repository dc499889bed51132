"""Whether a new pack keeps up with the belt."""

from collections.abc import Collection

from ..journal.events import Stats

LATE_PULSES = 3  # a few late pulses are the scheduler's doing, not a pack's
LATE_SHARE = 0.01


class PaceTrial:
    """Only seconds in which items were sorted count, since an empty belt asks nothing of a classifier."""

    def __init__(self, needed_s: float, before: Stats | None) -> None:
        self._left_s = needed_s
        self._first = self._last = before

    @property
    def passed(self) -> bool:
        return self._left_s <= 0

    def failure(self, stats: Stats | None, alarms: Collection[str]) -> str | None:
        """Takes the line's latest statistics, and the codes of the alarms raised since the switch."""
        if "inference" in alarms:
            return "inference failed or fell behind the belt"
        if not stats:
            return None
        first, last = self._first or stats, self._last or stats
        self._first, self._last = first, stats
        if stats["items"] > last["items"]:
            self._left_s -= stats["running_s"] - last["running_s"]
        if stats["dropped_views"] > first["dropped_views"]:
            return "the line fell behind the belt"
        late, pulses = stats["late_pulses"] - first["late_pulses"], stats["pulses"] - first["pulses"]
        if late >= max(LATE_PULSES, LATE_SHARE * pulses):
            return f"{late} pulses came late"
        return None
