"""The live picture, made only when a page asks and shared by every page."""

import asyncio
import base64
import time
from collections.abc import Callable, Sequence

import cv2
import simplejpeg
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from ..images import Image, size_within
from ..sorting.item import Item

FRESH_S = 0.25
LONGEST_PX = 720
QUALITY = 70


class LivePicture:
    """The boxes travel with their picture, so the two can't get out of step."""

    def __init__(self, latest: Callable[[], tuple[Image | None, Sequence[Item]]]) -> None:
        self._latest, self._lock = latest, asyncio.Lock()
        self._body, self._stale_s = b"null", 0.0

    async def answer(self, request: Request) -> Response:
        async with self._lock:
            if time.monotonic() >= self._stale_s:
                picture, items = self._latest()
                self._body = b"null" if picture is None else await run_in_threadpool(_encoded, picture, items)
                self._stale_s = time.monotonic() + FRESH_S
            return Response(self._body, media_type="application/json")


def _encoded(picture: Image, items: Sequence[Item]) -> bytes:
    # Not area averaging, which reads every pixel of a large frame.
    small = cv2.resize(picture, size_within(picture, LONGEST_PX))
    jpeg = simplejpeg.encode_jpeg(small, QUALITY, "BGR", "420", fastdct=True)
    boxes = [
        {"label": item.label, "unsure": bool(item.unsure), "box": [round(float(value)) for value in item.box_px]}
        for item in items
    ]
    return to_json({"jpeg": base64.b64encode(jpeg).decode(), "size_px": picture.shape[1::-1], "items": boxes})
