"""Doing what a request asks only once, however often it is sent."""

import asyncio
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REMEMBERED = 256
MAX_KEY = 100


@dataclass
class Deed:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    reply: list[Message] | None = None  # once it has succeeded


class Once:
    """A POST whose `Idempotency-Key` has succeeded gets that reply again. One that was refused is tried afresh."""

    def __init__(self, app: ASGIApp, uploads: tuple[str, ...]) -> None:
        """On the paths `uploads`, a request takes its turn only when it has all come, so a dead one holds up none."""
        self._app, self._uploads = app, uploads
        self._deeds: dict[tuple[str, str], Deed] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        key = Headers(scope=scope).get("idempotency-key", "")[:MAX_KEY]
        if scope["method"] != "POST" or not key:
            return await self._app(scope, receive, send)
        deed = self._deeds.setdefault((scope["path"], key), Deed())
        if len(self._deeds) > REMEMBERED:
            del self._deeds[next(iter(self._deeds))]
        reply: list[Message] = []
        has_turn = False

        async def receive_in_turn() -> Message:
            nonlocal has_turn
            message = await receive()
            if not has_turn and not message.get("more_body"):
                has_turn = await deed.turn.acquire()
            return {"type": "http.disconnect"} if has_turn and deed.reply else message

        async def keep(message: Message) -> None:
            reply.append(message)

        try:
            if scope["path"] not in self._uploads:
                has_turn = await deed.turn.acquire()
            if not (has_turn and deed.reply):
                await self._app(scope, receive_in_turn, keep)
            if not deed.reply and reply[0]["status"] < 300:
                deed.reply = reply
        finally:
            if has_turn:
                deed.turn.release()
        for message in deed.reply or reply:
            await send(dict(message))
