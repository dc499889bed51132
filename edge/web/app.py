"""The routes that a station and a line have in common."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import segno
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector
from pydantic_core import from_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from .. import __version__
from ..capture.frame import CameraError
from ..control.unit import Unit
from ..errors import Conflict, EdgesortError
from ..journal.journal import JournalError
from ..journal.lots import lots_csv
from ..strict import Table, validated
from .asking import LotToEnd, LotToStart
from .guard import cookie_name, error_response, names_loopback
from .metrics import unit_metrics

STATIC = Path(__file__).with_name("static")
SIGNED_IN_S = 365 * 24 * 3600
STATUSES = {EdgesortError: 400, ClientDisconnect: 400, Conflict: 409, CameraError: 503, JournalError: 503, OSError: 503}
T = TypeVar("T", bound=Table)


class Website(ABC):
    """What a server gives besides the page's own files."""

    @abstractmethod
    def about(self) -> dict[str, Any]:
        """What the page reads once. Its `kind` chooses the scripts."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What it reads again and again, with the `alarms` that stand. It must not wait for anything."""

    @abstractmethod
    def routes(self) -> list[Route]: ...


class Page(Website, Collector):
    """What any unit serves; a line and a station each add to it. `about`, `healthy` and `collect` must not wait."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit

    def healthy(self) -> bool:
        return not any(alarm["fault"] for alarm in self.unit.alarms)

    def collect(self) -> Iterator[Metric]:
        return unit_metrics(self.unit, self.healthy())

    def about(self) -> dict[str, Any]:
        return {"site": self.unit.settings.site, "unit": self.unit.settings.unit}

    def state(self) -> dict[str, Any]:
        return {"state": self.unit.state, "alarms": self.unit.alarms, "lot": self.unit.lot}

    def routes(self) -> list[Route]:
        unit, registry = self.unit, CollectorRegistry()
        registry.register(self)

        async def health(request: Request) -> Response:
            healthy = self.healthy()
            return JSONResponse({"ok": healthy, "state": unit.state}, 200 if healthy else 503)

        async def metrics(request: Request) -> Response:
            return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")

        return [
            Route("/api/lots.csv", lambda _: csv_response(lots_csv(unit.lots()), "lots.csv")),
            post_route("/api/lots/start", LotToStart, lambda lot, _: unit.start_lot(lot.name, lot.id)),
            post_route("/api/lots/end", LotToEnd, lambda lot, _: unit.end_lot(lot.id)),
            Route("/healthz", health),
            Route("/metrics", metrics),
        ]


async def read_body(request: Request, kind: type[T]) -> T:
    try:
        values = from_json(await request.body() or b"{}")
    except ValueError as error:
        raise EdgesortError(f"the request is not JSON: {error}") from error
    return validated(kind, values, "the request")


def post_route(path: str, kind: type[T], do: Callable[[T, Request], object]) -> Route:
    """`do` runs on a thread, so it may wait. What it returns is the reply."""

    async def answer(request: Request) -> Response:
        reply = await run_in_threadpool(do, await read_body(request, kind), request)
        return JSONResponse({} if reply is None else reply)

    return Route(path, answer, methods=["POST"])


def attachment(name: str) -> dict[str, str]:
    quoted = quote(name, safe="")
    return {
        "content-disposition": "attachment; "
        + (f'filename="{name}"' if quoted == name else f"filename*=utf-8''{quoted}")
    }


def csv_response(text: str, name: str) -> Response:
    return Response(text.encode("utf-8-sig"), media_type="text/csv", headers=attachment(name))


def make_app(page: Website, token: str | None, url: str) -> Starlette:
    """`url` is where a phone finds the page. It is the guard that checks `token`."""

    async def index(request: Request) -> Response:
        return FileResponse(STATIC / "index.html")

    async def about(request: Request) -> Response:
        """A page that brought the token gets it as a cookie, which pictures and downloads can carry."""
        response = JSONResponse({"shared": token is not None, "version": __version__} | page.about())
        if token:
            response.set_cookie(cookie_name(request.scope), token, SIGNED_IN_S, httponly=True, samesite="strict")
        return response

    async def state(request: Request) -> Response:
        return JSONResponse(page.state() | {"at_s": round(time.monotonic(), 3)})

    def invitation(request: Request) -> Response:
        if not token:
            raise HTTPException(404, "this page is on loopback only")
        host = request.headers.get("host", "localhost")[:300]
        link = f"{url if names_loopback(host) else f'http://{host}/'}#token={token}"
        return JSONResponse({"qr": segno.make_qr(link).svg_data_uri(light="#fff")})

    routes = [
        *page.routes(),
        Route("/", index),
        Route("/api/about", about),
        Route("/api/state", state),
        Route("/api/invitation", invitation),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    handlers: dict[Any, Any] = {kind: _answer_with(status) for kind, status in STATUSES.items()}
    handlers[HTTPException] = _answer_refusal
    return Starlette(routes=routes, exception_handlers=handlers)


def _answer_with(status: int) -> Callable[[Request, Exception], Awaitable[Response]]:
    async def answer(request: Request, error: Exception) -> Response:
        return error_response(status, getattr(error, "strerror", None) or str(error))

    return answer


async def _answer_refusal(request: Request, error: HTTPException) -> Response:
    return error_response(error.status_code, error.detail)
