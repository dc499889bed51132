"""The units that a broker knows of, and their table."""

import logging
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase

from rich.table import Column, Table
from rich.text import Text

from edge.control.answer import printable
from edge.errors import EdgesortError
from edge.journal.messages import STATUS_EVERY_S, StatsMessage, StatusMessage, topic
from edge.unit_settings import topic_name

from .feed import MAX_WAITING, Heard, Subscription

log = logging.getLogger(__name__)

# QoS 0, since a broker holds back all but a few retained messages at a time of QoS 1.
TOPICS = [(topic("+", "+", "status"), 0), (topic("+", "+", "stats"), 0)]
SILENT_S = 2.5 * STATUS_EVERY_S
CATCH_UP_S = 20
QUIET_S = 0.3  # without a new unit, for brokers that fetch retained messages at leisure
ROUND_S = 1.25 * STATUS_EVERY_S  # in which every unit that is alive speaks
FIGURES_S = 1.0  # after QUIET_S, by when every line has sent them
MAX_NAMED = 40  # AWS IoT allows a connection 50 subscriptions
GONE = ("offline", "silent", "stopped")
COLOURS = {"running": "green", "fault": "bold red", "offline": "bold red", "silent": "bold red", "paused": "yellow"}
Place = tuple[str, str]


@dataclass
class KnownUnit:
    status: StatusMessage
    heard_s: float
    stats: StatsMessage | None = None

    @property
    def state(self) -> str:
        state = self.status["state"]
        return "silent" if state not in GONE and time.monotonic() - self.heard_s > SILENT_S else state

    @property
    def owes_figures(self) -> bool:
        return not self.stats and "pack" in self.status and self.state not in (*GONE, "starting")


class Roster:
    def __init__(self, feed: Subscription) -> None:
        """`feed` subscribes to TOPICS or `status_topics`. Returns once the statuses are in."""
        self.units: dict[Place, KnownUnit] = {}
        self._feed, self._has_retained = feed, False
        deadline_s = time.monotonic() + CATCH_UP_S
        while not feed.caught_up.is_set() and time.monotonic() < deadline_s:
            self.hear(feed.take(0.01))
        self.hear(feed.take(0, MAX_WAITING))
        named = {name for name, _ in feed.topics if name.endswith("/status")}
        deadline_s = time.monotonic() + QUIET_S
        while (left_s := deadline_s - time.monotonic()) > 0 and named - {topic(*at, "status") for at in self.units}:
            known = len(self.units)
            self.hear(feed.take(left_s))
            if len(self.units) > known:
                deadline_s = time.monotonic() + QUIET_S
        if TOPICS[0] in feed.topics and not self._has_retained:  # AWS IoT gives none to a wildcard
            log.warning("the broker gave no stored status: listening for %.0f s, for units that are alive", ROUND_S)
            self.listen(ROUND_S)

    def listen(self, seconds: float) -> None:
        deadline_s = time.monotonic() + seconds
        while (left_s := deadline_s - time.monotonic()) > 0:
            self.hear(self._feed.take(left_s))

    def await_figures(self) -> None:
        """They are not retained, so a table that is printed at once would lack them."""
        deadline_s = time.monotonic() + FIGURES_S
        while (left_s := deadline_s - time.monotonic()) > 0 and any(unit.owes_figures for unit in self.units.values()):
            self.hear(self._feed.take(left_s))

    def hear(self, messages: list[Heard]) -> None:
        for heard in messages:
            self._has_retained |= heard.message.retain
            if heard.kind == "status" and not heard.message.payload:
                self.units.pop(heard.place, None)
            elif heard.kind == "status" and (status := heard.parsed()):
                before = self.units.get(heard.place)
                stats = before.stats if before and status["state"] not in GONE else None
                self.units[heard.place] = KnownUnit(status, time.monotonic(), stats)
            elif heard.kind == "stats" and heard.place in self.units:
                self.units[heard.place].stats = heard.parsed()

    def matching(self, patterns: list[str]) -> list[Place]:
        """A pattern is SITE/UNIT, in which * stands for anything, or a UNIT at the default site."""
        chosen: list[Place] = []
        for pattern in patterns:
            site, unit = _parts(pattern)
            found = [
                place
                for place in sorted(self.units)
                if all(fnmatchcase(name, _literal(part)) for name, part in zip(place, (site, unit), strict=True))
            ]
            if not found:
                raise EdgesortError(f"the broker knows no unit {site}/{unit}; `edgesort fleet units` lists them")
            chosen += found
        return list(dict.fromkeys(chosen))

    def in_order(self) -> list[tuple[Place, KnownUnit]]:
        """Units in trouble come first, since a screen may not hold them all."""
        return sorted(self.units.items(), key=lambda entry: (_is_well(entry[1]), entry[0]))

    def table(self) -> Table:
        numbers = [Column(name, justify="right", no_wrap=True) for name in ("items/s", "late", "backlog", "°C")]
        table = Table(
            "unit", "state", "pack", "on", "lot", *numbers, "alarms", box=None, pad_edge=False, collapse_padding=True
        )
        for column in table.columns:
            column.overflow = "fold"
        for place, unit in self.in_order():
            status, stats = unit.status, unit.stats
            pack = f"{status.get('pack', '')} {status.get('pack_sha256', '')[:6]}"
            cells = ["/".join(place), unit.state + " (replay)" * status["replay"]]
            cells += [
                pack + " on trial" * status.get("on_trial", False),
                status.get("backend", ""),
                status["lot"] or "",
            ]
            figures = (
                [stats["items_per_s"], stats["late_pulses"], stats["backlog"], stats["temperature_c"]] if stats else []
            )
            cells += ["" if figure is None else f"{figure:,.0f}" for figure in figures] or [""] * len(numbers)
            texts = [Text(printable(cell)) for cell in (*cells, " ".join(each["code"] for each in status["alarms"]))]
            texts[1].stylize(COLOURS.get(unit.state, "dim"))
            table.add_row(*texts)
        return table

    def headline(self) -> str:
        states = [unit.state for unit in self.units.values()]
        return f"{len(states)} unit{'s' * (len(states) != 1)}" + "".join(
            f", {states.count(each)} {each}" for each in sorted(set(states))
        )


def status_topics(patterns: list[str]) -> list[tuple[str, int]]:
    """Units are asked for by name where they can be, since every broker then gives their retained status."""
    try:
        places = {(topic_name(site), topic_name(unit)) for site, unit in map(_parts, patterns)}
    except ValueError:
        return TOPICS[:1]
    if len(places) > MAX_NAMED or "*" in "".join(patterns):
        return TOPICS[:1]
    return [(topic(*place, "status"), 0) for place in sorted(places)]


def _parts(pattern: str) -> Place:
    site, _, unit = pattern.rpartition("/")
    return site or ("*" if unit == "*" else "default"), unit


def _literal(pattern: str) -> str:
    return pattern.replace("[", "[[]").replace("?", "[?]")


def _is_well(unit: KnownUnit) -> bool:
    return unit.state in ("running", "starting", "stopped") and not unit.status["alarms"]
