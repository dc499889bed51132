"""The page of a hand-fed unit."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Any

from prometheus_client import Metric
from pydantic import BeforeValidator
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from ..control.unit import Unit
from ..journal.home import unit_folder
from ..journal.lots import Lot
from ..station.entry import Entry
from ..station.exports import corrected_lot, history_csv, write_training_zip
from ..station.history import PICTURES, NotKept, jpeg_within
from ..station.stand import Stand
from ..station.station import Region, Station
from ..strict import Table, validated
from .app import Page, attachment, csv_response, read_body
from .guard import MAX_UPLOAD_BYTES
from .live import LivePicture
from .metrics import counter, gauge
from .uploads import Uploads

PAGE_ENTRIES = 30
PREVIEW_PX = 1024
MIN_REGION_SHARE = 0.001
CHUNK_BYTES = 1 << 18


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


class TrueLabel(Table):
    item: int
    label: str | None


class StationPage(Page):
    def __init__(self, unit: Unit, station: Station, stand: Stand | None) -> None:
        super().__init__(unit)
        self._station, self._stand, self._history, self._uploads = station, stand, station.history, Uploads()

    def routes(self) -> list[Route]:
        return [
            Route("/api/grade", self._grade, methods=["POST"]),
            Route("/api/preview", self._preview, methods=["POST"]),
            Route("/api/history", self._entries),
            Route("/api/history.csv", lambda _: csv_response(history_csv(self._history), "history.csv")),
            Route("/api/history/{id}/correct", self._correct, methods=["POST"]),
            Route("/api/history/{id}/{kind}", self._picture),
            Route("/api/corrections.zip", self._training_zip),
            *(self._camera_routes(self._stand) if self._stand else []),
        ]

    def about(self) -> dict[str, Any]:
        products = [
            {
                "name": name,
                "labels": task.pack.labels,
                "two_sides": task.takes_other_side,
                "region": task.suits_region,
            }
            for name, task in self._station.tasks.items()
        ]
        return {"kind": "station", "products": products, "max_upload_bytes": MAX_UPLOAD_BYTES}

    def news(self) -> dict[str, Any]:
        stand = self._stand
        camera = stand and {
            "product": stand.product,
            "region": stand.region,
            "has_first_side": stand.first_side is not None,
            "latest": stand.latest and stand.latest["id"],
        }
        history = {"used_bytes": self._history.used_bytes, "max_bytes": self._history.max_bytes}
        return {"camera": camera, "history": history, "corrections": sum(map(len, self._history.corrections.values()))}

    def own_metrics(self) -> Iterator[Metric]:
        yield counter("grades", "Items graded.", ["product", "label", "unsure"], self._station.grades)
        yield counter("refusals", "Photos that could not be graded.", ["product", "reason"], self._station.refusals)
        yield gauge("history_bytes", "Disk used by the history.", [], {(): self._history.used_bytes})

    def shown(self, lot: Lot) -> Lot:
        return corrected_lot(lot, self._history)

    def _shown_entry(self, entry: Entry | None) -> dict[str, Any] | None:
        return {**entry, "corrected": self._history.corrected_labels(entry["id"])} if entry else None

    async def _grade(self, request: Request) -> Response:
        def grade(files: list[bytes], fields: dict[str, str]) -> Response:
            choice = validated(ProductChoice, fields, "the form")
            return JSONResponse(self._shown_entry(self._station.grade_files(choice.product, files, choice.region)))

        return await self._uploads.handle(request, grade)

    async def _preview(self, request: Request) -> Response:
        """For a browser that can't show HEIC. Nothing is stored."""

        def convert(files: list[bytes], fields: dict[str, str]) -> bytes:
            return jpeg_within(self._station.decode(files[0], PREVIEW_PX), PREVIEW_PX)

        return Response(await self._uploads.handle(request, convert), media_type="image/jpeg")

    def _entries(self, request: Request) -> Response:
        entries = list(islice(self._history.entries(request.query_params.get("before")), PAGE_ENTRIES + 1))
        shown = [self._shown_entry(entry) for entry in entries[:PAGE_ENTRIES]]
        return JSONResponse({"entries": shown, "more": len(entries) > PAGE_ENTRIES})

    def _picture(self, request: Request) -> Response:
        try:
            if (kind := request.path_params["kind"]) not in PICTURES:
                raise NotKept
            return Response(self._history.read(request.path_params["id"], kind), media_type="image/jpeg")
        except NotKept as error:
            raise HTTPException(404, str(error)) from error

    async def _correct(self, request: Request) -> Response:
        truth = await read_body(request, TrueLabel)
        entry = await run_in_threadpool(self._station.correct, request.path_params["id"], truth.item, truth.label)
        return JSONResponse(self._shown_entry(entry))

    def _training_zip(self, request: Request) -> Response:
        def chunks() -> Iterator[bytes]:
            # Not in /tmp, which is memory on many boards.
            with tempfile.TemporaryFile(dir=unit_folder(self._station.settings, "station")) as file:
                write_training_zip(self._history, file)
                file.seek(0)
                yield b""
                yield from iter(partial(file.read, CHUNK_BYTES), b"")

        body = chunks()
        next(body)  # a full disk is then an error, and not half a download
        return StreamingResponse(body, media_type="application/zip", headers=attachment("corrections.zip"))

    def _camera_routes(self, stand: Stand) -> list[Route]:
        async def choose(request: Request) -> Response:
            choice = await read_body(request, ProductChoice)
            await run_in_threadpool(stand.choose, choice.product, choice.region)
            return JSONResponse({})

        def entry_route(name: str, get: Any, method: str) -> Route:
            return Route(f"/api/camera/{name}", lambda _: JSONResponse(self._shown_entry(get())), methods=[method])

        return [
            Route("/api/picture", LivePicture(lambda: (stand.picture, ())).answer),
            Route("/api/camera/choose", choose, methods=["POST"]),
            entry_route("take", stand.take, "POST"),
            entry_route("one-side", stand.take_one_side, "POST"),
            entry_route("latest", lambda: stand.latest, "GET"),
        ]
