"""A station's lots: finding them, their limits, and their sheets."""

import re
from collections.abc import Callable
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from ..control.station_unit import StationUnit
from ..journal.lots import Lot, lots_csv
from ..strict import Table
from .app import T, attachment, csv_response, read_body
from .asking import LotToEnd, LotToStart, read_query
from .history_routes import Signed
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

        def ask(path: str, kind: type[T], do: Callable[[T], Lot]) -> Route:
            async def answer(request: Request) -> Response:
                return JSONResponse(await run_in_threadpool(do, await read_body(request, kind)))

            return Route(f"/api/lots/{path}", answer, methods=["POST"])

        return [
            Route("/api/lots", lambda _: JSONResponse(self._history.lots()[::-1])),
            Route("/api/lots.csv", lambda _: csv_response(lots_csv(self._history.lots()), "lots.csv")),
            Route("/api/lots/find", self._find),
            ask("start", LotToStart, lambda lot: self._unit.start_lot(lot.name, lot.id)),
            ask("end", LotToEnd, lambda lot: self._unit.end_lot(lot.id)),
            ask("reopen", LotToReopen, lambda lot: self._unit.reopen_lot(lot.id)),
            Route("/api/lots/limits", self._set_limits, methods=["POST"]),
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

    async def _set_limits(self, request: Request) -> Response:
        new, books = await read_body(request, NewLimits), self._unit.station.books
        await run_in_threadpool(books.set_limits, new.lot, new.product, new.limits, new.was, new.signer(request))
        return JSONResponse({})

    def _sheet(self, request: Request, reader: SheetReader) -> Response:
        settings, saved = self._unit.settings, request.url.path.endswith(".html")
        unit = settings.unit if settings.site == "default" else f"{settings.site} / {settings.unit}"
        html = sheet_html(self._history, request.path_params["id"], unit, reader, None if saved else request.url.query)
        return self._named(HTMLResponse(html), request, reader, "html") if saved else HTMLResponse(html)

    def _lots_items(self, request: Request, reader: SheetReader) -> Response:
        text = items_csv(self._history, request.path_params["id"], reader)
        return self._named(csv_response(text, "lot.csv"), request, reader, "csv")

    def _all_items(self, request: Request, reader: SheetReader) -> Response:
        return csv_response(items_csv(self._history, reader.query.lot, reader), "items.csv")

    def _totals(self, request: Request, reader: SheetReader) -> Response:
        """Of the ended lots that a search finds, oldest first."""
        return csv_response(totals_csv(reversed(self._ended(reader.query, ALL_LOTS)), reader), "totals.csv")

    def _named(self, response: Response, request: Request, reader: SheetReader, suffix: str) -> Response:
        """After its lot, so that the wrong supplier's file is not sent."""
        lot = self._history.lot(request.path_params["id"])
        stem = re.sub(r"\W+", " ", lot["name"])[:60].strip()
        response.headers.update(attachment(f"{stem} {reader.local(lot['started']).date()}.{suffix}".lstrip()))
        return response
