"""The terminal's view of a running line: a live table or, when piped, plain lines."""

import logging
import sys
from collections.abc import Iterable
from functools import partial

from ..background import Background
from ..journal.events import UNSORTED, Alarm, Listener, Stats
from ..journal.lots import Lot

log = logging.getLogger(__name__)

LOG_EVERY_S = (5, 600)  # at first, and in the end: a service's log wears its SD card


class PlainLines(Listener):
    def __init__(self) -> None:
        self._writer = Background("terminal", 100)  # a terminal or a pipe can block
        self._next_s = 0.0

    def on_stats(self, stats: Stats) -> None:
        if stats["running_s"] >= self._next_s and stats["state"] != "stopped":
            self._next_s = stats["running_s"] + min(max(LOG_EVERY_S[0], stats["running_s"] / 4), LOG_EVERY_S[1])
            self._writer.do(partial(log.info, "%s", f"{_headline(stats)}; {_counts(stats['labels'])}"))

    def on_alarm(self, alarm: Alarm) -> None:
        self._writer.do(partial(log.warning, "%s", _alarm_text(alarm)))

    def close(self) -> None:
        self._writer.close()


class LiveTable(PlainLines):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__()
        self._live = Live(console=Console(stderr=True, markup=False, emoji=False), auto_refresh=False, transient=True)
        self._live.start()

    def on_stats(self, stats: Stats) -> None:
        self._writer.do(partial(self._draw, stats))

    def on_alarm(self, alarm: Alarm) -> None:
        self._writer.do(partial(self._live.console.print, _alarm_text(alarm), style="red" if alarm["active"] else None))

    def close(self) -> None:
        super().close()
        self._live.stop()

    def _draw(self, stats: Stats) -> None:
        from rich.console import Group
        from rich.table import Column, Table

        table = Table("label", Column("items", justify="right"), Column("share", justify="right"))
        for label, count in sorted(stats["labels"].items()):
            table.add_row(label, f"{count:,}", f"{count / stats['items']:.1%}")
        self._live.update(Group(_headline(stats), table), refresh=True)


def open_terminal() -> Listener:
    return LiveTable() if sys.stderr.isatty() else PlainLines()


def summary(stats: Stats) -> str:
    lines = [
        f"{stats['items']} items in {stats['running_s']:.1f} s of belt" + (" (a replay)" if stats["replay"] else ""),
        f"labels: {_counts(stats['labels'])}; {stats['unsure']} unsure",
        f"ejected: {_counts(stats['ejected'])}",
        f"outcomes: {_counts(stats['outcomes'])}",
        f"pulses: {stats['pulses']} fired, {stats['late_pulses']} late ({stats['missed_pulses']} of them missed), "
        f"{stats['limited_pulses']} limited, {stats['cancelled_pulses']} cancelled; "
        f"p99 lateness {stats['pulse_lateness_p99_ms']:g} ms",
        f"unseen belt: {stats['unseen_mm']:g} mm; {stats['bad_frames']} bad frames",
    ]
    lines += [
        f"left lately of {name}: about {each['left_pct']:.1f}%, at most {each['at_most_pct']:.1f}%, "
        f"for a tolerance of {each['tolerance_pct']:g}%"
        for name, each in stats.get("tolerances", {}).items()
    ]
    return "\n".join(lines)


def shortfalls(stats: Stats, uninspected_mm: float, standing: Iterable[Alarm], lot: Lot | None) -> list[str]:
    """A line for each thing that the run can't vouch for."""
    lines = []
    if unsorted := sum(stats["outcomes"].get(outcome, 0) for outcome in UNSORTED):
        lines.append(f"NOT SORTED: {unsorted} items that should have left the belt stayed on it")
    if uninspected_mm:
        lines.append(f"NOT SORTED: {uninspected_mm:.0f} mm of belt passed without being sorted or blown clear")
    if lot and not lot["fully_inspected"]:
        lines.append(f"NOT SORTED: lot {lot['name']!r} is marked as not fully inspected")
    return lines + [f"ENDED IN A {_alarm_text(alarm)}" for alarm in standing if alarm["fault"]]


def _headline(stats: Stats) -> str:
    return (
        f"{stats['running_s']:.0f} s, {stats['state']}: {stats['items_per_s']:.0f} items/s, {stats['items']} items, "
        f"{sum(stats['ejected'].values())} ejected, {stats['late_pulses']} late pulses"
    )


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items())) or "none"


def _alarm_text(alarm: Alarm) -> str:
    kind = "cleared" if not alarm["active"] else "FAULT" if alarm["fault"] else "alarm"
    return f"{kind} [{alarm['code']}] {alarm['message']}"
