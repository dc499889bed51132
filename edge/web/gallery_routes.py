"""A line's gallery. Pictures are encoded only here, when a page asks for them."""

import base64
from typing import Annotated, Any

import simplejpeg
from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..control.gallery import UNFIT, Gallery
from ..journal.corrected_crops import ItemCrop
from ..journal.events import ItemOutcome, ItemRecord
from ..strict import Table
from .app import post_route
from .asking import LocalQuery, read_query

QUALITY = 85
ItemId = Annotated[str, Field(pattern=r"^[0-9a-f]{1,32}-[0-9]{1,18}$")]


class GalleryQuery(LocalQuery):
    label: str | None = None
    outcome: ItemOutcome | None = None
    doubt: str | None = None  # sure, unsure, or a reason for being unsure
    corrected: bool = False  # then only `label` applies, to the class that was given
    before: ItemId | None = None

    def wants(self, record: ItemRecord) -> bool:
        doubts = ("unsure", record["reason"]) if record["unsure"] else ("sure",)
        chosen = self.label in (None, record["label"]) and self.outcome in (None, record["outcome"])
        return chosen and self.doubt in (None, *doubts)


class IdsQuery(LocalQuery):
    ids: str = ""  # with commas between


class CropCorrection(Table):
    id: ItemId
    label: str | None
    was: str | None = None


def gallery_routes(gallery: Gallery) -> list[Route]:
    def crops(request: Request) -> Response:
        query = read_query(request, GalleryQuery)
        page, more = (
            gallery.corrected(query.label, query.before)
            if query.corrected
            else gallery.recent(query.wants, query.before)
        )
        return JSONResponse({"crops": [_described(each) for each in page], "more": more})

    def corrections(request: Request) -> Response:
        ids, given = read_query(request, IdsQuery).ids.split(","), gallery.corrections()
        return JSONResponse({"count": len(given), "labels": {each: given[each] for each in ids if each in given}})

    return [
        Route("/api/gallery", crops),
        Route("/api/gallery/corrections", corrections),
        post_route("/api/gallery/correct", CropCorrection, lambda it, _: gallery.correct(it.id, it.label, it.was)),
    ]


def _described(item: ItemCrop) -> dict[str, Any]:
    jpeg = simplejpeg.encode_jpeg(item.crop.pixels, QUALITY, "BGR")
    return {**item.record, "teachable": item.record["reason"] not in UNFIT, "jpeg": base64.b64encode(jpeg).decode()}
