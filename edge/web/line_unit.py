"""The page beside a running line. It only reads what the line has left behind, so the line never waits for it."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import dropwhile
from typing import Any

from prometheus_client import Metric
from pydantic import Field
from pydantic_core import to_jsonable_python
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..control.line_unit import LineUnit
from ..errors import Cause, Conflict
from ..journal.events import Listener
from ..journal.home import unit_folder
from ..packs.pack import Words
from ..strict import Table
from ..unit_settings import Web
from .app import Page, post_route, read_body
from .asking import LocalQuery, read_query
from .gallery_routes import gallery_routes
from .line_records import LineRecords
from .live import LivePicture
from .metrics import line_metrics
from .server import Server

GAP_S = 0.01  # between requests: they share the interpreter with the line, however many pages are open
MAX_ORDER_AGE_S = 15  # as long as the page waits for an answer


class Order(Table):
    """`as_of_s` is the `at_s` of the state that the operator saw."""

    as_of_s: float | None = None

    def check_age(self) -> None:
        """A request that a link has held up must not move the line long after its sender gave up."""
        if self.as_of_s is not None and abs(time.monotonic() - self.as_of_s) > MAX_ORDER_AGE_S:
            raise Conflict(Cause("too_late", "that reached the unit too late, so it was not done; look, and ask again"))


class RecipeOrder(Order):
    name: str
    lot: str | None = None  # the id of the lot that the operator saw open


class Acknowledgement(Table):
    id: str
    and_older: bool = False


class AlarmsQuery(LocalQuery):
    most: int = Field(default=50, ge=1)


class LinePage(Page):
    unit: LineUnit

    def __init__(self, unit: LineUnit) -> None:
        super().__init__(unit)
        self._words: dict[str, dict[str, Words]] = {}

    def routes(self) -> list[Route]:
        return [
            *super().routes(),
            Route("/api/picture", LivePicture(self.unit.latest).answer),
            post_route("/api/pause", Order, partial(self._obey, self.unit.pause)),
            post_route("/api/resume", Order, partial(self._obey, self.unit.resume)),
            post_route("/api/recheck", Order, partial(self._obey, self.unit.check_again)),
            post_route("/api/recipe", RecipeOrder, self._choose_recipe),
            Route("/api/alarms", self._alarm_history),
            Route("/api/alarms/acknowledge", self._acknowledge, methods=["POST"]),
            *gallery_routes(self.unit.gallery),
            *LineRecords(self.unit, self._pack_words).routes(),
        ]

    def about(self) -> dict[str, Any]:
        return super().about() | {"kind": "line", "recipes": list(self.unit.recipes)}

    def state(self) -> dict[str, Any]:
        unit, history = self.unit, self.unit.alarm_history()
        return super().state() | {
            "paused": unit.paused,
            "recipe": unit.recipe,
            "loading_recipe": unit.loading_recipe,
            "product": unit.about()["pack"],
            "labels": unit.labels,
            "words": to_jsonable_python(self._pack_words()),
            "stats": unit.stats,
            "corrected_s": unit.gallery.changed_s,
            "rates": unit.rates(),
            "standing": [alarm for alarm in history if not alarm["cleared"]],
            "unacknowledged": sum(not alarm["acknowledged"] for alarm in history),
            "latest_alarm": history[0]["id"] if history else None,
        }

    def collect(self) -> Iterator[Metric]:
        yield from super().collect()
        yield from line_metrics(stats) if (stats := self.unit.stats) else ()

    def healthy(self) -> bool:
        return self.unit.state in ("running", "paused")

    def _pack_words(self) -> dict[str, dict[str, Words]]:
        """Of the pack in use, and of those that the page has seen in use."""
        pack = self.unit.pack
        self._words = self._words | {pack.name: pack.manifest.words}
        return self._words

    def _obey(self, deed: Callable[[], None], order: Order, _: Request) -> None:
        order.check_age()
        deed()

    def _choose_recipe(self, order: RecipeOrder, _: Request) -> None:
        order.check_age()
        if (lot := self.unit.lot) and "lot" in order.model_fields_set and order.lot != lot["id"]:
            raise Conflict(Cause("other_lot", f"lot {lot['name']!r} has been started meanwhile", name=lot["name"]))
        self.unit.choose_recipe(order.name, by="page")

    async def _alarm_history(self, request: Request) -> Response:
        return JSONResponse(self.unit.alarm_history(read_query(request, AlarmsQuery).most))

    async def _acknowledge(self, request: Request) -> Response:
        """Never one that came after the operator last looked."""
        seen = await read_body(request, Acknowledgement)
        self.unit.acknowledge(seen.id)
        ids = [alarm["id"] for alarm in self.unit.alarm_history()]
        for older in dropwhile(seen.id.__ne__, ids) if seen.and_older else ():
            self.unit.acknowledge(older)
        return JSONResponse({})


class LinePageServer(Listener):
    """A listener only so that the line closes it."""

    def __init__(self, web: Web, unit: LineUnit) -> None:
        self.server = Server(web, LinePage(unit), unit_folder(unit.settings, "line"), gap_s=GAP_S)
        self.server.announce()

    def close(self) -> None:
        self.server.close()
