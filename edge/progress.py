"""Progress: a bar on a terminal, a line now and then in a log, or told to a caller."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

log = logging.getLogger(__name__)

LOG_EVERY_S = 30
T = TypeVar("T")
OnProgress = Callable[[str, int, int | None], None]  # what is being done, its steps so far, and how many it has
_listener: ContextVar[OnProgress | None] = ContextVar("listener", default=None)


@contextmanager
def reporting(listener: OnProgress | None) -> Iterator[None]:
    """Within it, this thread's progress goes to `listener`, which may raise to stop the work."""
    token = _listener.set(listener or _listener.get())
    try:
        yield
    finally:
        _listener.reset(token)


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    if listener := _listener.get() or (None if sys.stderr.isatty() else _logging()):
        total = total or (len(steps) if isinstance(steps, Sized) else None)
        for done, step in enumerate(steps, 1):
            yield step
            listener(description, done, total)
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    # Output that is piped must stay on stdout; on a terminal it scrolls above the bar.
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(steps, total=total, description=escape(description))


def _logging() -> OnProgress:
    told_s = time.monotonic()

    def tell(description: str, done: int, total: int | None) -> None:
        nonlocal told_s
        if time.monotonic() - told_s >= LOG_EVERY_S:
            told_s = time.monotonic()
            log.info("%s: %d%s", description, done, f" of {total}" if total else "")

    return tell
