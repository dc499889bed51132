"""The page beside a running line. It only reads what the line has left behind, so the line never waits for it."""

from collections.abc import Iterable, Sequence
from typing import Any

from prometheus_client import Metric
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..control.unit import Telemetry
from ..images import Image
from ..journal.events import Listener
from ..journal.home import unit_folder
from ..line.line import Line
from ..sorting.item import Item
from .app import Unit
from .live import LivePicture
from .metrics import line_metrics
from .server import Server
from .settings import Web

GAP_S = 0.01  # between requests: they share the interpreter with the line, however many pages are open


class LineUnit(Unit):
    def __init__(self, line: Line, telemetry: Telemetry) -> None:
        super().__init__(line.settings, telemetry)
        self._line = line

    def routes(self) -> list[Route]:
        return [
            Route("/api/picture", LivePicture(self._latest).answer),
            Route("/api/pause", self._pause, methods=["POST"]),
            Route("/api/resume", self._resume, methods=["POST"]),
        ]

    def about(self) -> dict[str, Any]:
        return {"kind": "line"}

    def news(self) -> dict[str, Any]:
        pack = self._line.feed.inspector.pack  # which a fleet's command may replace
        return {"product": pack.name, "labels": pack.labels, "stats": self._line.reporter.stats}

    def own_metrics(self) -> Iterable[Metric]:
        return line_metrics(stats) if (stats := self._line.reporter.stats) else ()

    def healthy(self) -> bool:
        return self.telemetry.state in ("running", "paused")

    def _latest(self) -> tuple[Image | None, Sequence[Item]]:
        return (look.view.picture, look.items) if (look := self._line.latest) else (None, ())

    async def _pause(self, request: Request) -> Response:
        self._line.pause()
        return JSONResponse({})

    async def _resume(self, request: Request) -> Response:
        self._line.resume()
        return JSONResponse({})


class LinePage(Listener):
    """A listener only so that the line closes it."""

    def __init__(self, web: Web, line: Line, telemetry: Telemetry) -> None:
        self.server = Server(web, LineUnit(line, telemetry), unit_folder(line.settings, "line"), gap_s=GAP_S)
        self.server.announce()

    def close(self) -> None:
        self.server.close()
