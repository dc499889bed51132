"""The page of a hand-fed unit."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from prometheus_client import Metric
from pydantic import BeforeValidator
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..control.station_unit import StationUnit
from ..packs.task import Task
from ..station.entry import Entry
from ..station.photos import jpeg_within
from ..station.stand import Stand
from ..station.station import Region, Ticket
from ..strict import Table, validated
from .app import Page, post_route, read_body
from .guard import MAX_UPLOAD_BYTES
from .history_routes import HistoryRoutes, Signed, shown_entry
from .live import LivePicture
from .lot_routes import LotRoutes
from .metrics import counter, gauge
from .uploads import Uploads

PREVIEW_PX = 1024
MIN_REGION_SHARE = 0.001


def _region(value: Any) -> Region | None:
    if value is None:
        return None
    try:
        x1, y1, x2, y2 = map(float, value.split(",") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("give four numbers: x1,y1,x2,y2") from None
    if not all(start >= 0 and start + MIN_REGION_SHARE <= end <= 1 for start, end in ((x1, x2), (y1, y2))):
        raise ValueError("give the top left corner, then the bottom right, as shares of the photo from 0 to 1")
    return x1, y1, x2, y2


class ProductChoice(Table):
    product: str
    region: Annotated[Region | None, BeforeValidator(_region)] = None


class LotChoice(Signed):
    lot: str | None = None

    def ticket(self, request: Request) -> Ticket:
        return Ticket(self.lot, self.signer(request), request.headers.get("idempotency-key") or None)


class PhotoForm(ProductChoice, LotChoice):
    trial: Literal["true"] | None = None  # only say whether it can be graded


class StationPage(Page):
    def __init__(self, unit: StationUnit, stand: Stand | None) -> None:
        super().__init__(unit)
        self._station, self._stand, self._history = unit.station, stand, unit.station.history
        self._uploads, self._lots = Uploads(), LotRoutes(unit)

    def routes(self) -> list[Route]:
        return [
            *super().routes(),
            Route("/api/grade", self._grade, methods=["POST"]),
            Route("/api/preview", self._preview, methods=["POST"]),
            *HistoryRoutes(self._station).routes(),
            *self._lots.routes(),
            *(self._camera_routes(self._stand) if self._stand else []),
        ]

    def about(self) -> dict[str, Any]:
        products = [_about_product(name, task) for name, task in self._station.tasks.items()]
        trigger = self._station.settings.trigger
        own = {"kind": "station", "products": products, "max_upload_bytes": MAX_UPLOAD_BYTES}
        return super().about() | own | {"triggered": bool(trigger.pin or trigger.settle_s)}

    def state(self) -> dict[str, Any]:
        stand, history, books = self._stand, self._history, self._station.books
        camera = stand and {
            "product": stand.product,
            "region": stand.region,
            "lot": books.camera_lot,
            "has_first_side": stand.first_side is not None,
            "latest": stand.latest and {"id": stand.latest["id"], "lot_id": stand.latest["lot_id"]},
        }
        return super().state() | {
            "camera": camera,
            "version": history.version,
            "open_lots": [{key: lot.get(key) for key in ("id", "name", "items")} for lot in history.open_lots.values()],
            "limits": {
                lot_id: {name: limits for name in self._station.tasks if (limits := books.limits(name, chosen))}
                for lot_id, chosen in history.limits.items()
            },
        }

    def collect(self) -> Iterator[Metric]:
        yield from super().collect()
        yield counter("grades", "Items graded.", ["product", "label", "unsure"], self._station.grades)
        yield counter("refusals", "Photos that could not be graded.", ["product", "reason"], self._station.refusals)
        yield gauge("history_bytes", "Disk used by the history's photos.", [], {(): self._history.photos.used_bytes})

    async def _grade(self, request: Request) -> Response:
        def grade(files: list[bytes], fields: dict[str, str]) -> Response:
            form = validated(PhotoForm, fields, "the form")
            if form.trial:
                tried = self._station.try_file(form.product, files[0])
                why = {"reason": tried.reason, "reason_code": tried.reason_code}
                return JSONResponse({"product": form.product, "found": len(tried.items), **why})
            entry, repeated = self._station.grade_files(form.product, files, form.region, form.ticket(request))
            return JSONResponse(shown_entry(entry, self._history) | ({"repeated": True} if repeated else {}))

        return await self._uploads.handle(request, grade)

    async def _preview(self, request: Request) -> Response:
        """For a browser that can't show HEIC. Nothing is stored."""

        def convert(files: list[bytes], fields: dict[str, str]) -> bytes:
            return jpeg_within(self._station.decode(files[0], PREVIEW_PX), PREVIEW_PX)

        return Response(await self._uploads.handle(request, convert), media_type="image/jpeg")

    def _camera_routes(self, stand: Stand) -> list[Route]:
        def route(name: str, do: Callable[[Ticket], Entry | None]) -> Route:
            async def answer(request: Request) -> Response:
                choice = await read_body(request, LotChoice)
                entry = await run_in_threadpool(do, choice.ticket(request))
                return JSONResponse(entry and shown_entry(entry, self._history))

            return Route(f"/api/camera/{name}", answer, methods=["POST"])

        return [
            Route("/api/picture", LivePicture(lambda: (stand.picture, ())).answer),
            post_route("/api/camera/choose", ProductChoice, lambda to, _: stand.choose(to.product, to.region)),
            route("lot", lambda ticket: self._station.books.aim_camera(ticket.lot)),
            route("take", stand.take),
            route("one-side", stand.take_one_side),
            route("cancel", lambda _: stand.forget_first_side()),
        ]


def _about_product(name: str, task: Task) -> dict[str, Any]:
    return {
        "name": name,
        "labels": task.pack.labels,
        "words": {language: words.model_dump() for language, words in task.pack.manifest.words.items()},
        "two_sides": task.takes_other_side,
        "region": task.suits_region,
    }
