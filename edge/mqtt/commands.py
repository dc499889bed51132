"""Checking commands, and answering every one."""

import json
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..background import Background
from ..clock import utc_text
from ..control.actions import MAX_COMMAND_BYTES, MAX_LIFE_S, Command, verify
from ..control.answer import Answer
from ..errors import EdgesortError
from ..files import write_atomically
from ..journal.messages import CommandMessage, encoded
from ..unit_settings import UnitSettings
from .handlers import Handlers

FORMAT = 1
MAX_WAITING = 100
MAX_SKEW_S = 60
CLAIMED_ID = re.compile(rb'\\"id\\": ?\\"([A-Za-z0-9_-]{8,64})\\"')


class ReplayGuard:
    """The commands that were accepted and might still pass for fresh."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._times: dict[str, tuple[float, float]] = {}  # when each was issued, and when it expires
        self._floor_s = 0.0  # nothing issued up to then is taken, whatever the clock does
        try:
            saved = json.loads(path.read_bytes())
            if saved["format"] != FORMAT:
                raise ValueError
            self._floor_s = float(saved["floor_s"])
            self._times = {key: (float(first), float(last)) for key, (first, last) in saved["commands"].items()}
        except FileNotFoundError:
            pass
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            self._floor_s = time.time()  # any earlier command may have been obeyed

    def admit(self, command_id: str, issued_s: float, expires_s: float, now_s: float) -> None:
        """On the disk before the command is obeyed."""
        if command_id in self._times or issued_s <= self._floor_s:
            raise EdgesortError("it is a replay: it was seen before, or is older than one that has expired")
        times = {key: span for key, span in self._times.items() if span[1] >= now_s}
        floor_s = max([self._floor_s, *(span[0] for key, span in self._times.items() if key not in times)])
        times[command_id] = issued_s, expires_s
        try:
            write_atomically(self._path, json.dumps({"format": FORMAT, "floor_s": floor_s, "commands": times}).encode())
        except OSError as error:
            raise EdgesortError(f"it can't be recorded against replay: {error.strerror}") from error
        self._times, self._floor_s = times, floor_s


class Commands:
    """Handlers run one at a time, on a thread that may wait. Each answers, or raises EdgesortError."""

    def __init__(self, settings: UnitSettings, seen: Path, handlers: Handlers, send: Callable[[bytes], None]) -> None:
        self._handlers = handlers
        self.answer = partial(Answer, send=lambda reply: send(encoded({"time": utc_text(time.time())}, reply)))
        self._settings, self._seen = settings, ReplayGuard(seen)
        self._keys = settings.mqtt.command_keys if settings.mqtt else []
        self._worker = Background("commands", MAX_WAITING)

    def receive(self, payload: bytes, retained: bool) -> None:
        """Never waits."""
        if payload:  # an empty one clears a retained command
            self._worker.do(partial(self._consider, payload[: MAX_COMMAND_BYTES + 1], retained))

    def close(self) -> None:
        self._worker.close()

    def _consider(self, payload: bytes, retained: bool) -> None:
        try:
            command = self._checked(payload, retained)
        except EdgesortError as error:
            claimed = CLAIMED_ID.search(payload)
            self.answer(claimed[1].decode() if claimed else None)("refused", str(error))
        else:
            answer = self.answer(command.id)
            answer.attempt(partial(self._handlers[type(command.action)], command.action, answer))

    def _checked(self, payload: bytes, retained: bool) -> Command:
        if not self._keys:
            raise EdgesortError("this unit has no mqtt.command_keys, so it obeys no command")
        if retained:
            raise EdgesortError("it is retained; clear it at the broker, and send commands unretained")
        if len(payload) > MAX_COMMAND_BYTES:
            raise EdgesortError(f"it is larger than {MAX_COMMAND_BYTES} bytes")
        try:
            message = TypeAdapter(CommandMessage).validate_json(payload, strict=True)
            verify(message["command"], message["signature"], self._keys)
            command = Command.model_validate_json(message["command"])
        except ValidationError as error:
            first = error.errors()[0]
            raise EdgesortError(": ".join(["it is malformed", *map(str, first["loc"]), first["msg"]])[:300]) from None
        if (command.site, command.unit) != (self._settings.site, self._settings.unit):
            raise EdgesortError("it names another unit")
        now_s, issued_s, expires_s = time.time(), command.issued.timestamp(), command.expires.timestamp()
        if expires_s < now_s or issued_s > now_s + MAX_SKEW_S:
            cause = "it has expired" if expires_s < now_s else "it is from the future"
            raise EdgesortError(f"{cause} by this unit's clock, which says {utc_text(now_s)}")
        if expires_s - issued_s > MAX_LIFE_S:
            raise EdgesortError(f"it is valid for more than {MAX_LIFE_S} s")
        if type(command.action) not in self._handlers:
            raise EdgesortError(f"this kind of unit has no {command.action.do}")
        self._seen.admit(command.id, issued_s, expires_s, now_s)
        return command
