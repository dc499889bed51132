"""Grading many photos on every core. A small photo's time is mostly Python's, so threads would only take turns."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, contextmanager
from typing import Any, TypeVar

import cv2

from ..errors import EdgesortError
from ..inference.runner import Backend, uses_tensorrt
from ..progress import reporting
from .pack import Pack
from .task import Task
from .tasks import open_task

T = TypeVar("T")
R = TypeVar("R")
Each = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]  # as `map`

MANY = 32  # photos; fewer are quicker with all the cores on each
AT_ONCE = 16  # jobs that are handed to a process, at most
_work: list[Callable[[Any], Any]] = []  # in a worker


@contextmanager
def open_for_many(pack: Pack, backend: Backend, photos: int) -> Iterator[tuple[Task, Each]]:
    """The task, and a `map` for work that uses it. Only that work's results come back, and in their order."""
    cores = len(os.sched_getaffinity(0))
    with ExitStack() as stack:
        if photos < MANY or cores == 1 or uses_tensorrt(backend):
            yield stack.enter_context(closing(open_task(pack, backend))), in_turn
            return

        def each(work: Callable[[T], R], jobs: Sequence[T]) -> Iterator[R]:
            pool = ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), _start, (work,))
            stack.callback(pool.shutdown, cancel_futures=True)
            return pool.map(_do, jobs, chunksize=min(AT_ONCE, 1 + len(jobs) // (8 * cores)))

        # A forked process has none of its parent's threads, so the libraries must not count on any.
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        try:
            yield stack.enter_context(closing(open_task(pack, backend, threads=1))), each
        except BrokenProcessPool as error:
            raise EdgesortError("a grading process was killed; if memory ran out, use fewer cores (taskset)") from error


def _start(work: Callable[[Any], Any]) -> None:
    _work.append(work)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent says what happened
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _do(job: Any) -> Any:
    return _quietly(_work[0], job)


def _quietly(work: Callable[[T], R], job: T) -> R:
    with reporting(lambda *_: None):  # the caller shows the progress of the whole
        return work(job)


def in_turn(work: Callable[[T], R], jobs: Sequence[T]) -> Iterator[R]:
    """The same, in this process."""
    return (_quietly(work, job) for job in jobs)
