"""A station's lots: finding them, their limits, and their sheets."""

import re
from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from ..control.station_unit import StationUnit
from ..journal.lots import Lot
from ..strict import Table
from .app import attachment, csv_response, post_route
from .asking import read_query
from .history_routes import Signed, streamed_csv
from .lot_sheet import items_csv, sheet_html, totals_csv
from .reader import SheetQuery, SheetReader

PAGE_LOTS = 20
ALL_LOTS = -1  # as SQL's limit


class LotToReopen(Table):
    id: str


class NewLimits(Signed):
    lot: str
    product: str
    limits: list[float]
    was: list[float] | None = None


class LotRoutes:
    def __init__(self, unit: StationUnit) -> None:
        self._unit, self._history = unit, unit.station.history
        self._packs = {name: task.pack for name, task in unit.station.tasks.items()}

    def routes(self) -> list[Route]:
        def read(path: str, answer: Callable[[Request, SheetReader], Response]) -> Route:
            return Route(f"/api/{path}", lambda request: answer(request, SheetReader(request, self._packs)))

        return [
            Route("/api/lots", lambda _: JSONResponse(self._history.lots()[::-1])),
            Route("/api/lots/find", self._find),
            post_route("/api/lots/reopen", LotToReopen, lambda lot, _: self._unit.reopen_lot(lot.id)),
            post_route("/api/lots/limits", NewLimits, self._set_limits),
            read("lots/{id}/sheet", self._sheet),
            read("lots/{id}/sheet.html", self._sheet),
            read("lots/{id}/items.csv", self._lots_items),
            read("items.csv", self._all_items),
            read("totals.csv", self._totals),
        ]

    def _ended(self, query: SheetQuery, most: int) -> list[Lot]:
        return self._history.ended_lots(query.name, (query.since, query.until), query.before, most)

    def _find(self, request: Request) -> Response:
        ended = self._ended(read_query(request, SheetQuery), PAGE_LOTS + 1)
        found: dict[str, Any] = {"ended": ended[:PAGE_LOTS], "more": len(ended) > PAGE_LOTS}
        return JSONResponse({"open": list(self._history.open_lots.values()), **found})

    def _set_limits(self, new: NewLimits, request: Request) -> None:
        self._unit.station.books.set_limits(new.lot, new.product, new.limits, new.was, new.signer(request))

    def _sheet(self, request: Request, reader: SheetReader) -> Response:
        settings, saved = self._unit.settings, request.url.path.endswith(".html")
        unit = settings.unit if settings.site == "default" else f"{settings.site} / {settings.unit}"
        html = sheet_html(self._history, request.path_params["id"], unit, reader, None if saved else request.url.query)
        return self._named(HTMLResponse(html), request, reader, "html") if saved else HTMLResponse(html)

    def _lots_items(self, request: Request, reader: SheetReader) -> Response:
        rows = items_csv(self._history, request.path_params["id"], reader)
        return self._named(streamed_csv(rows, "lot.csv", self._unit.station), request, reader, "csv")

    def _all_items(self, request: Request, reader: SheetReader) -> Response:
        return streamed_csv(items_csv(self._history, reader.query.lot, reader), "items.csv", self._unit.station)

    def _totals(self, request: Request, reader: SheetReader) -> Response:
        """Of the ended lots that a search finds, oldest first."""
        return csv_response(totals_csv(reversed(self._ended(reader.query, ALL_LOTS)), reader), "totals.csv")

    def _named(self, response: Response, request: Request, reader: SheetReader, suffix: str) -> Response:
        """After its lot, so that the wrong supplier's file is not sent."""
        lot = self._history.lot(request.path_params["id"])
        stem = re.sub(r"\W+", " ", lot["name"])[:60].strip()
        response.headers.update(attachment(f"{stem} {reader.local(lot['started']).date()}.{suffix}".lstrip()))
        return response
