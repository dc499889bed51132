"""Progress bars, shown only on a terminal, or progress told to a caller."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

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
    if listener := _listener.get():
        total = total or (len(steps) if isinstance(steps, Sized) else None)
        for done, step in enumerate(steps, 1):
            yield step
            listener(description, done, total)
        return
    if not sys.stderr.isatty():
        yield from steps
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    # Output that is piped must stay on stdout; on a terminal it scrolls above the bar.
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(steps, total=total, description=escape(description))
