"""One page of the whole fleet's state, beside the collector."""

import threading
from contextlib import ExitStack, closing
from typing import Any

from starlette.routing import Route

from edge.control.rates import LastMinute
from edge.errors import Cause, EdgesortError
from edge.files import state_folder
from edge.journal.events import Alarm, alarm_of
from edge.journal.messages import StatsMessage
from edge.mqtt.endpoint import Endpoint
from edge.unit_settings import Web
from edge.web.app import Website
from edge.web.server import Server

from .feed import Subscription
from .roster import GONE, TOPICS, KnownUnit, Place, Roster

REDRAW_S = 0.5
RETRY_S = 2


def serve_page(endpoint: Endpoint, web: Web, stack: ExitStack) -> None:
    (home := state_folder() / "fleet").mkdir(parents=True, exist_ok=True, mode=0o700)
    page = stack.enter_context(closing(FleetPage(endpoint)))
    stack.enter_context(closing(Server(web, page, home))).announce()


class FleetPage(Website):
    """It has a link of its own, since a collector that shares the load hears only a part of the fleet."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._closing = endpoint, threading.Event()
        self._units: list[dict[str, Any]] | None = None  # replaced whole; None until the broker has told of them
        self._problem: str | None = None
        self._minutes: dict[Place, tuple[LastMinute, StatsMessage]] = {}
        self._thread = threading.Thread(target=self._work, name="fleet-page", daemon=True)
        self._thread.start()

    def about(self) -> dict[str, Any]:
        return {"kind": "fleet", "site": "default", "unit": str(self._endpoint)}

    def state(self) -> dict[str, Any]:
        alarms: list[Alarm] = []
        if problem := self._problem:
            alarms.append(alarm_of("", "broker", Cause("fleet_unheard", problem), True, True))
        return {"alarms": alarms, "units": self._units}

    def routes(self) -> list[Route]:
        return []

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2 * REDRAW_S)

    def _work(self) -> None:
        while not self._closing.is_set():
            try:
                with closing(Subscription(self._endpoint, TOPICS)) as feed:
                    self._follow(feed)
            except EdgesortError as error:
                self._problem = str(error)
                self._closing.wait(RETRY_S)

    def _follow(self, feed: Subscription) -> None:
        roster = Roster(feed)
        while not self._closing.is_set():
            self._problem = feed.link.problem
            if not self._problem:  # or every unit would soon be blamed for the silence
                self._units = [self._card(place, unit) for place, unit in roster.in_order()]
            roster.listen(REDRAW_S)

    def _card(self, place: Place, unit: KnownUnit) -> dict[str, Any]:
        said: Any = unit.status
        card = {key: said.get(key) for key in ("recipe", "pack", "lot", "replay", "on_trial")}
        card |= {"site": place[0], "unit": place[1], "state": unit.state, "alarms": said["alarms"]}
        if unit.state in GONE or not (stats := unit.stats):
            self._minutes.pop(place, None)
            return card
        minute, before = self._minutes.get(place, (None, stats))
        if not minute or stats["running_s"] < before["running_s"]:
            minute = LastMinute(since=stats)
        elif stats is not before:
            minute.add(stats)
        self._minutes[place] = minute, stats
        return card | {"rates": minute.rates, "backlog": stats["backlog"], "temperature_c": stats["temperature_c"]}
