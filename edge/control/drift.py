"""Warnings that the product, or the line's judgement of it, has left its recent range."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from ..journal.events import ItemRecord, Listener, State, Stats
from .ranges import LogLength, RecentRange, Share, Shift, Sums

CODES = ("drift_rejects", "drift_unsure", "drift_size")


class Drift(Listener):
    def __init__(
        self, ejectors: Sequence[str], report: Callable[[str, str | None], None], judge: Callable[[], Hashable]
    ) -> None:
        """`judge` gives what decides the items. When that is changed on purpose, the range is learnt afresh."""
        self._ejectors, self._report, self._judge = ejectors, report, judge
        self._said: dict[str, str | None] = dict.fromkeys(CODES)
        self._running = True
        self._begin()

    def on_state(self, state: State) -> None:
        self._running = state != "fault"  # which has an alarm of its own, and must not become the range

    def on_decided(self, records: list[ItemRecord]) -> None:
        if self._running:
            sure = [record for record in records if not record["unsure"]]
            self._items += len(records)
            self._lengths_mm += [record["length_mm"] for record in sure]
            self._taken.update([record["ejector"] if self._ejectors else record["label"] for record in sure])

    def on_stats(self, stats: Stats) -> None:
        if self._judge() != self._judged_by:
            self._begin()
        # Logarithms make a change a percentage, and keep one long item from counting for much.
        sizes = [math.log(max(length_mm, 0.1)) for length_mm in self._lengths_mm]
        sure, unsure = len(sizes), self._items - len(sizes)
        self._unsure.add(Sums(self._items, unsure, unsure))
        self._size.add(Sums(sure, sum(sizes), sum(size * size for size in sizes)))
        for way in {*self._ejectors, *self._ways, *filter(None, self._taken)}:
            self._ways[way].add(Sums(sure, self._taken[way], self._taken[way]))
        self._empty()
        for code, message in zip(CODES, self._messages(), strict=True):
            if message != self._said[code]:
                self._said[code] = message
                self._report(code, message)

    def _begin(self) -> None:
        self._judged_by = self._judge()
        self._unsure, self._size = RecentRange(Share()), RecentRange(LogLength())
        self._ways: defaultdict[str, RecentRange] = defaultdict(lambda: RecentRange(Share()))
        self._empty()

    def _empty(self) -> None:
        self._items = 0
        self._lengths_mm: list[float] = []
        self._taken: Counter[str | None] = Counter()

    def _messages(self) -> tuple[str | None, ...]:
        verb = "go to" if self._ejectors else "are"
        ways = [_shares(track.shift, f"{verb} {way!r}") for way, track in sorted(self._ways.items()) if track.shift]
        unsure, size = self._unsure.shift, self._size.shift
        return (
            f"{'; '.join(ways)}; check the product, and what is being ejected" if ways else None,
            unsure and f"{_shares(unsure, 'are unsure')}; check the product, the lamp and the lens",
            size
            and f"items are {math.exp(size.now):.1f} mm long, against {math.exp(size.before):.1f} mm before; "
            "check the product, and that the camera has not moved",
        )


def _shares(shift: Shift, what: str) -> str:
    return f"{shift.now:.1%} of items {what}, against {shift.before:.1%} before"
