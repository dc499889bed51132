"""What a line did in its last minute."""

from collections import Counter, deque

from typing_extensions import TypedDict

from ..journal.events import Stats

RECENT_S = 60


class Rates(TypedDict):
    """Counts in the last `seconds`, which are fewer than a minute at first."""

    seconds: float
    items: int
    unsure: int
    labels: dict[str, int]
    ejected: dict[str, int]
    outcomes: dict[str, int]


class LastMinute:
    def __init__(self, since: Stats | None = None) -> None:
        """`since` is for a listener that joins a line which has been running."""
        self.rates = Rates(seconds=0, items=0, unsure=0, labels={}, ejected={}, outcomes={})  # replaced whole
        self._totals = deque([self.rates])  # since the start
        if since:
            self.add(since)
            self.rates = self._totals.popleft()

    def add(self, stats: Stats) -> None:
        now = Rates(
            seconds=stats["running_s"],
            items=stats["items"],
            unsure=stats["unsure"],
            labels=stats["labels"],
            ejected=stats["ejected"],
            outcomes=stats.get("outcomes", {}),
        )
        self._totals.append(now)
        while now["seconds"] - self._totals[1]["seconds"] >= RECENT_S:
            self._totals.popleft()
        then = self._totals[0]
        self.rates = Rates(
            seconds=round(now["seconds"] - then["seconds"], 3),
            items=now["items"] - then["items"],
            unsure=now["unsure"] - then["unsure"],
            labels=dict(Counter(now["labels"]) - Counter(then["labels"])),
            ejected=dict(Counter(now["ejected"]) - Counter(then["ejected"])),
            outcomes=dict(Counter(now["outcomes"]) - Counter(then["outcomes"])),
        )
