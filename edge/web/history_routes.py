"""A station's photos: finding them, changing them, and exporting them."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Any

from pydantic import AfterValidator, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from ..station.entry import Entry, Wish, counted
from ..station.exports import history_csv, write_training_zip
from ..station.history import History
from ..station.photos import PICTURES, NotKept
from ..station.station import Station
from ..strict import Table
from .app import attachment, post_route

PAGE_ENTRIES = 30
CHUNK_BYTES, CHUNK_ROWS = 1 << 18, 1000
MAX_BY = 60


def _printable(name: str) -> str:
    """PostgreSQL, for one, would refuse a whole correction for a NUL in its maker's name."""
    return " ".join("".join(each if each.isprintable() else " " for each in name).split())


class Signed(Table):
    by: Annotated[str, Field(max_length=MAX_BY), AfterValidator(_printable)] = ""

    def signer(self, request: Request) -> str | None:
        """Whoever gives no name is known by their address."""
        return self.by or (request.client.host if request.client else None)


class VoidRequest(Signed):
    revision: int = Field(default=0, ge=0)  # as the sender last saw it
    item: int | None = None

    def wish(self, action: Any) -> Wish:
        return Wish(action, self.item)


class CorrectRequest(VoidRequest):
    item: int
    label: str | None

    def wish(self, action: Any) -> Wish:
        return Wish(action, self.item, self.label)


class MoveRequest(VoidRequest):
    item: None = None
    lot: str

    def wish(self, action: Any) -> Wish:
        return Wish(action, lot_id=self.lot or None)


REQUESTS: dict[str, type[VoidRequest]] = {
    "correct": CorrectRequest,
    "void": VoidRequest,
    "restore": VoidRequest,
    "move": MoveRequest,
}


def shown_entry(entry: Entry, history: History) -> dict[str, Any]:
    kept = {"saved": history.is_saved(entry["id"]), "has_photo": entry["id"] in history.photos}
    return {**entry, "revision": len(entry["changes"]), **kept}


def streamed_csv(rows: Iterator[str], name: str, station: Station) -> Response:
    """However long, it takes little memory, and makes way for each photo that is being graded."""
    heading = next(rows)  # a history that can't be read is then an error, and not an empty download

    def chunks() -> Iterator[bytes]:
        yield heading.encode("utf-8-sig")
        while text := "".join(islice(rows, CHUNK_ROWS)):
            yield text.encode()
            station.wait_for_grade()

    return StreamingResponse(chunks(), media_type="text/csv", headers=attachment(name))


def _brief(entry: Entry, history: History) -> dict[str, Any]:
    """Enough for a list. A tray's items would be most of what a slow link carries."""
    counts = [
        {"label": label, "unsure": unsure, "items": items} for (_, label, unsure), items in counted(entry).items()
    ]
    brief = shown_entry(entry, history) | {"counts": counts, "corrected": bool(entry["corrected"])}
    return {key: value for key, value in brief.items() if key not in ("items", "changes")}


class HistoryRoutes:
    def __init__(self, station: Station) -> None:
        self._station, self._history = station, station.history

    def routes(self) -> list[Route]:
        return [
            Route("/api/history", self._entries),
            Route("/api/history.csv", self._rows),
            Route("/api/history/{id}", lambda request: self._answer(self._history.entry(request.path_params["id"]))),
            Route("/api/sent/{key}", lambda request: self._answer(self._history.made_by(request.path_params["key"]))),
            *(
                post_route(f"/api/history/{{id}}/{do}", kind, partial(self._change, do))
                for do, kind in REQUESTS.items()
            ),
            Route("/api/history/{id}/{kind}", self._picture),
            Route("/api/corrections.zip", self._training_zip),
        ]

    def _whole(self, entry: Entry, history: History) -> dict[str, Any]:
        return shown_entry(history.outlined(entry), history)

    def _answer(self, entry: Entry | None) -> Response:
        return JSONResponse(entry and self._whole(entry, self._history))

    def _entries(self, request: Request) -> Response:
        history, photos, query = self._history, self._history.photos, request.query_params
        having = "unsure" if "unsure" in query else None
        found = history.entries(query.get("lot"), having=having, after=query.get("before"), newest=True)
        entries, show = list(islice(found, PAGE_ENTRIES + 1)), _brief if "brief" in query else self._whole
        return JSONResponse(
            {
                "entries": [show(entry, history) for entry in entries[:PAGE_ENTRIES]],
                "more": len(entries) > PAGE_ENTRIES,
                "used_bytes": photos.used_bytes,
                "max_bytes": photos.max_bytes,
                "corrected": sum(each in photos for each in photos.corrected),
                "crowded": photos.crowded,
            }
        )

    def _rows(self, request: Request) -> Response:
        return streamed_csv(history_csv(self._history, request.query_params.get("lot")), "history.csv", self._station)

    def _picture(self, request: Request) -> Response:
        try:
            if (kind := request.path_params["kind"]) not in PICTURES:
                raise NotKept
            return Response(self._history.photos.read(request.path_params["id"], kind), media_type="image/jpeg")
        except NotKept as error:
            raise HTTPException(404, str(error)) from error

    def _change(self, action: str, asked: VoidRequest, request: Request) -> dict[str, Any]:
        wish, by = asked.wish(action), asked.signer(request)
        entry = self._station.books.change(request.path_params["id"], wish, asked.revision, by)
        return self._whole(entry, self._history)

    def _training_zip(self, request: Request) -> Response:
        def chunks() -> Iterator[bytes]:
            # Not in /tmp, which is memory on many boards.
            with tempfile.TemporaryFile(dir=self._station.home) as file:
                write_training_zip(self._history, file)
                file.seek(0)
                yield b""
                yield from iter(partial(file.read, CHUNK_BYTES), b"")

        body = chunks()
        next(body)  # a full disk is then an error, and not half a download
        return StreamingResponse(body, media_type="application/zip", headers=attachment("corrections.zip"))
