"""Taking photos in."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from ..errors import EdgesortError
from .guard import MAX_UPLOAD_BYTES

# Uploads past this wait unread, so memory is bounded. It is in bytes, so that phones on a bad link hold up no other.
ROOM_BYTES = 3 * MAX_UPLOAD_BYTES
UPLOAD_S = 120
T = TypeVar("T")


class InMemoryParser(MultiPartParser):
    spool_max_size = MAX_UPLOAD_BYTES  # a temporary file would be slow, and wear the SD card


class Uploads:
    def __init__(self) -> None:
        self._free_bytes, self._freed = ROOM_BYTES, asyncio.Condition()

    @asynccontextmanager
    async def _room(self, size_bytes: int) -> AsyncIterator[None]:
        async with self._freed:
            await self._freed.wait_for(lambda: self._free_bytes >= size_bytes)
            self._free_bytes -= size_bytes
        try:
            yield
        finally:
            self._free_bytes += size_bytes
            async with self._freed:
                self._freed.notify_all()

    async def handle(self, request: Request, use: Callable[[list[bytes], dict[str, str]], T]) -> T:
        """Call `use`, on a thread, with the form's `photo` and any `other_side`, and with its text fields."""
        if not request.headers.get("content-type", "").startswith("multipart/form-data"):
            raise HTTPException(415, "send multipart/form-data, with the picture as the file `photo`")
        stated = "transfer-encoding" not in request.headers and request.headers.get("content-length")
        async with self._room(int(stated or MAX_UPLOAD_BYTES)):
            parser = InMemoryParser(request.headers, request.stream(), max_files=2, max_fields=8, max_part_size=1024)
            try:
                form = await asyncio.wait_for(parser.parse(), UPLOAD_S)
            except asyncio.TimeoutError as error:
                raise HTTPException(408, f"the upload took more than {UPLOAD_S} s") from error
            except (MultiPartException, ValueError) as error:
                raise EdgesortError(f"the form is malformed: {error}") from error
            files = {name: await part.read() for name, part in form.items() if isinstance(part, UploadFile)}
            await form.close()
            if "photo" not in files or set(files) - {"photo", "other_side"} or len(form) < len(form.multi_items()):
                raise EdgesortError("send one file as `photo`, and at most one more as `other_side`")
            fields = {name: part for name, part in form.items() if isinstance(part, str)}
            return await run_in_threadpool(use, [files.pop("photo"), *files.values()], fields)
