"""What every request passes first: who may ask, from which page, and how much they may send."""

import asyncio
import ipaddress
import json
import re
import secrets
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import Cause, EdgesortError, cause_fields
from ..files import write_atomically
from .once import Once

MAX_UPLOAD_BYTES = 64_000_000
MAX_BODY_BYTES = 4096  # of anything but photos
UPLOADS = ("/api/grade", "/api/preview")
HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def load_token(path: Path) -> str:
    """Made once, so that phones stay signed in across restarts."""
    if not path.exists():
        write_atomically(path, f"{secrets.token_urlsafe(24)}\n".encode(), 0o600)
    token = path.read_text(errors="replace").strip()
    if not re.fullmatch(r"[\w-]{16,128}", token, re.ASCII):
        raise EdgesortError(f"{path}: a token is 16 to 128 letters, digits, - and _; delete the file for a new one")
    return token


def cookie_name(scope: Scope) -> str:
    """Browsers share cookies between ports, and one machine may serve a line and a station."""
    return f"edgesort-{scope['server'][1]}"


def names_loopback(host: str) -> bool:
    """`host` is a Host header."""
    name = re.sub(r":\d+$", "", host).lower()
    try:
        return name == "localhost" or ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return False


def error_response(status: int, message: str) -> Response:
    # A message may quote input, whose lone surrogates have no UTF-8.
    body = json.dumps({"error": message, **cause_fields(message)}, ensure_ascii=False).encode(errors="replace")
    return Response(body, status, {"www-authenticate": "Bearer"} if status == 401 else None, "application/json")


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, gap_s: float) -> None:
        """With no `token`, only this machine's own names are served. Requests start at least `gap_s` apart."""
        self._app, self._token, self._gap_s = Once(app, UPLOADS), token, gap_s
        self._turn = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit_bytes, received_bytes = MAX_UPLOAD_BYTES if scope["path"] in UPLOADS else MAX_BODY_BYTES, 0

        def check_size(size_bytes: int) -> None:
            if size_bytes > limit_bytes:
                message = f"larger than the limit of {limit_bytes:,} bytes"
                raise HTTPException(413, Cause("too_large", message, mb=limit_bytes / 1e6))

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            check_size(received_bytes)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-cache" if scope["path"].startswith("/static/") else "no-store"
                MutableHeaders(scope=message).update(HEADERS | {"cache-control": caching})
            await send(message)

        if self._gap_s:
            await self._turn.acquire()
            asyncio.get_running_loop().call_later(self._gap_s, self._turn.release)
        try:
            self._check_caller(scope)
            check_size(int(Headers(scope=scope).get("content-length", 0)))
        except HTTPException as error:
            await error_response(error.status_code, error.detail)(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive_within_limit, send_with_headers)

    def _check_caller(self, scope: Scope) -> None:
        request = HTTPConnection(scope)
        host, origin, path = request.headers.get("host", ""), request.headers.get("origin"), scope["path"]
        # A site that points its own name at this machine is its own origin, so only the name gives it away.
        # Where there is a token, that site lacks it.
        if not self._token and not names_loopback(host):
            raise HTTPException(403, "open this page as localhost, or set web.host to let other machines in")
        if path == "/" or path.startswith("/static/"):  # the same on every unit, and reached by links
            return
        foreign = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if foreign or (origin is not None and origin.partition("://")[2] != host):
            raise HTTPException(403, "other sites may not use this page")
        if self._token and path != "/healthz":
            bearer = request.headers.get("authorization", "").partition(" ")[2]
            given = bearer or request.cookies.get(cookie_name(scope), "")
            if not secrets.compare_digest(given.encode(), self._token.encode()):
                raise HTTPException(401, "this needs the unit's token")
