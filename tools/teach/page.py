"""Teaching from a phone: film the empty belt and each class, teach, and sort the doubted items."""

import logging
import shutil
import threading
import uuid
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import cv2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from edge.errors import Cause, Conflict, EdgesortError
from edge.images import Image
from edge.progress import reporting
from edge.strict import Table
from edge.web.app import Website, attachment, read_body

from .collecting import check_alike, check_label
from .report import REPORT, Outcome, expected, with_outlines
from .rig import Rig
from .samples import ITEMS, TAKES, Sampled, Samples
from .takes import film

if TYPE_CHECKING:
    from .lesson import Lesson

log = logging.getLogger(__name__)
T = TypeVar("T", bound=Table)

MAX_FILM_S = 600  # in case the phone is put away
SHOWN_DOUBTS = 24
BUSY = Cause("teach_busy", "something is being filmed or taught; wait for that, or stop it")


class Which(Table):
    label: str | None = None  # None for the empty belt


class Sorted(Table):
    name: str
    label: str | None = None  # None deletes it


class Stopped(Exception):
    pass


class TeachPage(Website):
    """It does one thing at a time, on a thread of its own. Requests all come on the server's."""

    def __init__(self, rig: Rig, samples: Samples, out: Path, lesson: Callable[[], "Lesson"]) -> None:
        self._rig, self._samples, self._out, self._lesson = rig, samples, out, lesson
        self._thread: threading.Thread | None = None
        self._stopping, self._job = threading.Event(), dict[str, Any]()
        self._problem: str | None = None
        self._picture: Image | None = None
        self._shown = ""  # changes with it
        self._expected: list[dict[str, Any]] | None = None
        self._doubted: dict[str, tuple[Sampled, str]] = {}
        self._outdated = False  # the samples have changed since the pack was made
        self._count_takes()

    def about(self) -> dict[str, Any]:
        return {"kind": "teach", "site": "default", "unit": self._out.name, "can_train": bool(find_spec("torch"))}

    def state(self) -> dict[str, Any]:
        doubted = [{"name": name, "label": item.label, "like": like} for name, (item, like) in self._doubted.items()]
        return {
            "alarms": [],
            "job": self._job if self._is_busy else None,
            "problem": self._problem,
            "takes": self._takes,
            "picture": self._shown,
            "expected": self._expected,
            "outdated": self._outdated,
            "doubted": doubted[:SHOWN_DOUBTS],
            "doubts": len(doubted),
        }

    def routes(self) -> list[Route]:
        def posted(name: str, kind: type[T], do: Callable[[T], None]) -> Route:
            async def answer(request: Request) -> Response:
                body = await read_body(request, kind)
                if self._is_busy and name != "stop":
                    raise Conflict(BUSY)
                do(body)
                return JSONResponse({})

            return Route(f"/api/{name}", answer, methods=["POST"])

        def jpeg(pixels_for: Callable[[Request], Image | None]) -> Callable[[Request], Awaitable[Response]]:
            async def answer(request: Request) -> Response:
                if (pixels := pixels_for(request)) is None:
                    raise HTTPException(404, "there is no such picture")
                return Response(cv2.imencode(".jpg", pixels)[1].tobytes(), media_type="image/jpeg")

            return answer

        def item(request: Request) -> Image | None:
            doubted = self._doubted.get(request.path_params["name"])
            return doubted[0].crop.pixels if doubted else None

        def report(request: Request) -> Response:
            page = (self._samples.folder / REPORT).read_bytes()
            return Response(page, media_type="text/html", headers=attachment(REPORT))

        return [
            posted("film", Which, self._film),
            posted("forget", Which, self._forget),
            posted("teach", Table, lambda _: self._start({"kind": "teach"}, self._teach)),
            posted("stop", Table, lambda _: self._stopping.set()),
            posted("sort", Sorted, self._sort),
            Route("/api/picture", jpeg(lambda _: self._picture)),
            Route("/api/items/{name}", jpeg(item)),
            Route("/api/report", report),
        ]

    def close(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join()

    @property
    def _is_busy(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def _start(self, job: dict[str, Any], work: Callable[[], None]) -> None:
        def progress(stage: str, done: int, total: int | None) -> None:
            self._job = job | {"stage": stage, "done": done, "total": total}
            if self._stopping.is_set() and job["kind"] == "teach":  # a take ends by itself, and is kept
                raise Stopped

        def run() -> None:
            try:
                with reporting(progress):
                    work()
            except Stopped:
                pass
            except Exception as error:  # the page must hear of whatever it is
                log.error("%s", error, exc_info=not isinstance(error, EdgesortError | OSError))
                self._problem = str(error)

        self._stopping.clear()
        self._job, self._problem, self._thread = job, None, threading.Thread(target=run, name="teach")
        self._thread.start()

    def _film(self, which: Which) -> None:
        """A class may have several takes. The empty belt's replaces the one before."""
        label, samples = None if which.label is None else check_label(which.label), self._samples

        def work() -> None:
            take = film(
                self._rig,
                label,
                uuid.uuid4().hex,
                samples.folder / TAKES,
                lambda filmed_s: self._stopping.is_set() or filmed_s > MAX_FILM_S,
                self._show,
            )
            check_alike([*(each for each in samples.takes if label or each.facts.label), take])
            if label is None:
                self._forget(which)
            samples.state.takes.append(take.facts.name)
            self._changed()

        self._start({"kind": "film", "label": label}, work)

    def _forget(self, which: Which) -> None:
        gone = [take for take in self._samples.takes if take.facts.label == which.label]
        for take in gone:
            self._samples.state.takes.remove(take.facts.name)
        self._changed()
        for take in gone:
            shutil.rmtree(take.folder)

    def _changed(self) -> None:
        self._samples.save()
        self._outdated, self._doubted = True, {}
        self._count_takes()

    def _count_takes(self) -> None:
        pictures: dict[str | None, int] = {}
        for take in self._samples.takes:
            pictures[take.facts.label] = pictures.get(take.facts.label, 0) + len(take.facts.stills)
        self._takes = [{"label": label, "pictures": count} for label, count in pictures.items()]

    def _show(self, picture: Image) -> None:
        self._picture, self._shown = picture, uuid.uuid4().hex[:8]

    def _teach(self) -> None:
        self._doubted = {}
        outcome: Outcome = self._lesson().teach(self._samples, self._out)
        self._show(with_outlines(*outcome.outlined[0][1:]))
        pairs = zip(outcome.items, outcome.doubts, strict=True)
        self._doubted = {item.path.name: (item, doubt) for item, doubt in pairs if doubt}
        self._expected, self._outdated = [row._asdict() for row in expected(outcome)], False

    def _sort(self, wish: Sorted) -> None:
        if wish.name not in self._doubted:
            raise Conflict(Cause("teach_sorted", "that item has been sorted already"))
        item, like = self._doubted[wish.name]
        if wish.label is None:
            item.path.unlink()
        elif wish.label in (item.label, like):
            item.path.rename(self._samples.folder / ITEMS / wish.label / wish.name)
        else:
            raise EdgesortError(f"it is {item.label!r}, or it is {like!r}")
        del self._doubted[wish.name]
        self._outdated = self._outdated or wish.label != item.label
