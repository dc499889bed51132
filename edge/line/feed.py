"""The threads that capture and inspect. They tell the line what they find, and never touch a pin."""

import heapq
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from ..capture.frame import SLOW, CameraError, Frame, Source
from ..capture.views import AreaViewer, Began, Health, View, Viewer
from ..clock import Clock
from ..settings import Checks
from ..sorting.belt import Belt
from ..sorting.geometry import Geometry
from .inspections import Failed, Inspections, Look, OnDecided
from .inspector import Inspector

LEAST_VIEWS, MOST_VIEWS, VIEWS_BYTES = 3, 8, 48 << 20  # on their way from the capture thread to the line's
OVERLAPPED = 0.5  # of those views
STRIPS_NICENESS = 10  # of the threads that read them unpaced: they can share cores, and the vision thread can't
MAX_LAG_S = 1.0  # a recording that can't be read as fast as it plays loses frames, as a camera would


class CameraRig(NamedTuple):
    source: Source
    geometry: Geometry
    viewer: Viewer

    @property
    def most_views(self) -> int:
        """A strip may give many at once."""
        view_bytes = 3 * self.geometry.view_px * self.geometry.across_px
        return max(LEAST_VIEWS, VIEWS_BYTES // view_bytes) if isinstance(self.viewer, AreaViewer) else MOST_VIEWS


@dataclass
class Ended:
    end_mm: float
    error: Exception | None = None


FeedEvent = Began | Health | Look | Failed | Ended
Notify = Callable[[float, int, FeedEvent], None]  # the time on a virtual clock, the camera, and what happened


class Feed:
    def __init__(self, rigs: list[CameraRig], inspector: Inspector, nearest_mm: float, checks: Checks) -> None:
        """`nearest_mm` is the distance to the first nozzles or robot: belt past them is not worth a look."""
        self.rigs = rigs
        self.inspector = inspector  # may be replaced at any time; it is read once a view
        self.shadow: OnDecided | None = None
        self.on_look: Callable[[Look], None] | None = None  # on the vision thread, before the line hears of it
        self.on_frame: Callable[[Frame, float, float], None] | None = None  # the first camera's, with its stretch
        self.views_begun = self.views_finished = 0
        self.dropped_views = 0
        self.nearest_mm = nearest_mm
        self.forgive = False  # set it once the operator has seen to a fault of the picture
        self._inspections = Inspections([rig.geometry for rig in rigs], checks)
        self._untold: deque[tuple[float, int, FeedEvent | None]] = deque()  # None stands for an open inspection
        self._began_s: deque[float] = deque()  # of each of those
        self._took_s = 0.0
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._waiting: queue.SimpleQueue[tuple[float, int, View | FeedEvent] | None] = queue.SimpleQueue()
        self._most_views = min(MOST_VIEWS, sum(rig.most_views for rig in rigs))
        self._room = threading.Semaphore(self._most_views)
        self._newest_mm: dict[int, float] = {}  # where each camera's newest view starts

    @property
    def busy_since_s(self) -> float | None:
        """When the oldest view that is being inspected was begun."""
        return min(self._began_s.copy(), default=None)

    def start(self, clock: Clock, belt: Belt, notify: Notify) -> None:
        self._clock, self._belt, self._notify = clock, belt, notify
        groups = self._cameras_by_thread()
        self._threads = [threading.Thread(target=self._capture, args=[g], name="capture", daemon=True) for g in groups]
        self._threads.append(threading.Thread(target=self._inspect_all, name="vision", daemon=True))
        for thread in self._threads:
            thread.start()

    def view_done(self) -> None:
        """Call for each `Look` or `Failed` heard: pictures are large, so only a few may be on their way."""
        self._room.release()

    def close(self) -> None:
        self._stopping.set()
        self._waiting.put(None)
        self._room.release(self._most_views)
        for thread in self._threads:
            thread.join(2)
        if not any(thread.is_alive() for thread in self._threads):  # a hung runner can't be closed
            self.inspector.task.close()

    def _cameras_by_thread(self) -> list[list[int]]:
        return [[camera] for camera in range(len(self.rigs))]

    def _capture(self, cameras: list[int]) -> None:
        try:
            for at_s, camera, events in heapq.merge(*map(self._watch, cameras), key=lambda entry: entry[0]):
                for event in events:
                    self._pass_on(at_s, camera, event)
        except Exception as error:  # the line must end safely, not wait for ever
            self._notify(0, cameras[0], Ended(0, error))

    def _pass_on(self, at_s: float, camera: int, event: View | FeedEvent) -> None:
        if isinstance(event, View):
            if not self._room.acquire(blocking=False):
                self.dropped_views += not event.glance
                return
            if not event.glance:
                self._newest_mm[camera] = event.start_mm
        if isinstance(event, View | Ended):
            self._waiting.put((at_s, camera, event))
        else:
            self._notify(at_s, camera, event)

    def _early_s(self, frame: Frame) -> float:
        return frame.capture_s - self._clock.now_s()

    def _watch(self, camera: int) -> Iterator[tuple[float, int, Iterable[View | FeedEvent]]]:
        """What comes of each frame is worked out only as it is taken."""
        source, _, viewer = self.rigs[camera]
        frame = None
        for index, frame in enumerate(source.frames(self._clock.origin_s)):
            if self._stopping.wait(max(0, early_s := self._early_s(frame))):
                return
            if early_s < -MAX_LAG_S:
                frame = Frame.of(frame.capture_s, CameraError(SLOW), frame.travel_mm)
            if not index:
                yield frame.capture_s, camera, [Began(viewer.span_mm(frame)[0])]
            yield frame.capture_s, camera, viewer.add(frame)
            if self.on_frame and not camera:
                self.on_frame(frame, *viewer.span_mm(frame))
        at_s = frame.capture_s if frame else 0
        yield at_s, camera, viewer.finish()
        yield at_s, camera, [Ended(viewer.span_mm(frame)[1] if frame else 0)]

    def _inspect_all(self) -> None:
        with closing(self._inspections):
            while (entry := self._waiting.get()) and not self._stopping.is_set():
                self._take(*entry)
                del entry
                while self._untold and (self._untold[0][2] or not self._may_begin_next()):
                    self._tell_oldest()

    def _take(self, at_s: float, camera: int, event: View | FeedEvent) -> None:
        if not isinstance(event, View):
            self._untold.append((at_s, camera, event))
        elif self._too_late(camera, event):
            self.dropped_views += 1
            self.view_done()
        else:
            self.views_begun += 1
            self._began_s.append(self._clock.now_s())
            inspector = self.inspector
            if self.forgive:
                self.forgive = False
                self._inspections.forgive(inspector)
            self._inspections.begin(inspector, camera, event)
            self._untold.append((at_s, camera, None))

    def _may_begin_next(self) -> bool:
        """Before the open inspections have finished."""
        has_room = 0 < len(self._inspections.open) <= OVERLAPPED * self._most_views
        ended = isinstance(self._untold[-1][2], Ended)
        return has_room and not ended and not self.forgive and self._inspections.can_overlap and self._has_time()

    def _has_time(self) -> bool:
        """No decision is held up for a view that has yet to come, nor once the model has answered."""
        return not self._waiting.empty() and not self._inspections.is_ready

    def _tell_oldest(self) -> None:
        at_s, camera, event = self._untold.popleft()
        if not event:
            event = self._inspections.finish(self.shadow)
            if self.on_look and isinstance(event, Look):
                self.on_look(event)
            self._took_s = self._clock.now_s() - self._began_s.popleft()
            self.views_finished += 1
        self._notify(at_s, camera, event)

    def _too_late(self, camera: int, view: View) -> bool:
        """Whether the view's first items would have passed before they were decided, and a newer view waits."""
        _, travel_mm, speed = self._belt.position(self._clock.now_s())
        newest = view.glance or view.start_mm == self._newest_mm[camera]
        return not newest and travel_mm + speed * self._took_s > view.start_mm + self.nearest_mm


class UnpacedFeed(Feed):
    """For a virtual clock, which waits for the work: nothing is early, late or dropped, and all comes in order."""

    @property
    def busy_since_s(self) -> None:
        return None

    def _cameras_by_thread(self) -> list[list[int]]:
        return [list(range(len(self.rigs)))]

    def _capture(self, cameras: list[int]) -> None:
        if not any(isinstance(rig.viewer, AreaViewer) for rig in self.rigs):
            os.nice(STRIPS_NICENESS)
        super()._capture(cameras)

    def _pass_on(self, at_s: float, camera: int, event: View | FeedEvent) -> None:
        if not isinstance(event, View) or self._room.acquire(blocking=not self._stopping.is_set()):
            self._waiting.put((at_s, camera, event))

    def _early_s(self, frame: Frame) -> float:
        return 0

    def _has_time(self) -> bool:
        """Always, so that the order of the work does not depend on the machine."""
        return True

    def _too_late(self, camera: int, view: View) -> bool:
        return False
