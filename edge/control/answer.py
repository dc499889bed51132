"""The way back to whoever asked for something that takes a while."""

import logging
from collections.abc import Callable
from typing import Any

from ..errors import EdgesortError
from ..journal.messages import Outcome

log = logging.getLogger(__name__)


class Answer:
    def __init__(self, command_id: str | None, send: Callable[[dict[str, Any]], None] = lambda reply: None) -> None:
        self.id, self._send = command_id, send

    def __call__(self, outcome: Outcome, message: str, **more: Any) -> None:
        level = logging.INFO if outcome in ("done", "working") else logging.WARNING
        log.log(level, "command %s %s: %s", self.id or "without an id", outcome, printable(message))
        self._send({"id": self.id, "outcome": outcome, "message": message} | more)

    def attempt(self, work: Callable[[], None]) -> None:
        """`work` answers for itself, unless it raises."""
        try:
            work()
        except (EdgesortError, OSError) as error:
            self("failed", str(error))
        except Exception as error:  # the sender is owed an answer, and the next command its turn
            log.exception("a command failed")
            self("failed", repr(error))


def printable(text: str) -> str:
    """Text from elsewhere must not steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
