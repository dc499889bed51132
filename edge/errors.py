"""The error that users are shown without a traceback, and causes that a page can put in another language."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from typing_extensions import Self


class EdgesortError(Exception):
    """Something that the user can put right. The message names the place, the cause and the fix."""


class Conflict(EdgesortError):
    """It was asked of something that has changed since the asker saw it."""


@contextmanager
def naming(place: object, kind: type[EdgesortError] = EdgesortError) -> Iterator[None]:
    """Put the place before the message of such an error."""
    try:
        yield
    except kind as error:
        raise kind(f"{place}: {error}") from error


class Cause(str):
    """The English message of an error or an alarm, with the code and values by which the page words it."""

    code: str
    values: dict[str, str | float]

    def __new__(cls, code: str, message: str, /, **values: str | float) -> Self:
        cause = super().__new__(cls, message)
        cause.code, cause.values = code, values
        return cause

    def __getnewargs__(self) -> Any:
        return self.code, self[:]

    def __str__(self) -> str:
        return self  # so that `str(error)` keeps the code


class Report(Protocol):
    def __call__(self, code: str, message: str | None, *, fault: bool = ..., hold_s: float = ...) -> None:
        """Raise an alarm, or clear it with None."""


def cause_fields(message: str) -> Any:
    """What to add to the JSON that carries `message`."""
    return {"cause_code": message.code, "values": message.values} if isinstance(message, Cause) else {}
