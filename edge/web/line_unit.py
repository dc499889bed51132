"""The page beside a running line. It only reads what the line has left behind, so the line never waits for it."""

from collections.abc import Iterable
from typing import Any

from prometheus_client import Metric
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..control.line_unit import LineUnit
from ..journal.events import Listener
from ..journal.home import unit_folder
from ..unit_settings import Web
from .app import Page
from .live import LivePicture
from .metrics import line_metrics
from .server import Server

GAP_S = 0.01  # between requests: they share the interpreter with the line, however many pages are open


class LinePage(Page):
    unit: LineUnit

    def routes(self) -> list[Route]:
        return [
            Route("/api/picture", LivePicture(self.unit.latest).answer),
            Route("/api/pause", self._pause, methods=["POST"]),
            Route("/api/resume", self._resume, methods=["POST"]),
        ]

    def about(self) -> dict[str, Any]:
        return {"kind": "line"}

    def news(self) -> dict[str, Any]:
        return {"product": self.unit.about()["pack"], "labels": self.unit.labels, "stats": self.unit.stats}

    def own_metrics(self) -> Iterable[Metric]:
        return line_metrics(stats) if (stats := self.unit.stats) else ()

    def healthy(self) -> bool:
        return self.unit.state in ("running", "paused")

    def _pause(self, request: Request) -> Response:
        self.unit.pause()
        return JSONResponse({})

    def _resume(self, request: Request) -> Response:
        self.unit.resume()
        return JSONResponse({})


class LinePageServer(Listener):
    """A listener only so that the line closes it."""

    def __init__(self, web: Web, unit: LineUnit) -> None:
        self.server = Server(web, LinePage(unit), unit_folder(unit.settings, "line"), gap_s=GAP_S)
        self.server.announce()

    def close(self) -> None:
        self.server.close()
