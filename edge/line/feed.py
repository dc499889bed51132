"""The threads that capture and inspect. They tell the line what they find, and never touch a pin."""

import heapq
import logging
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

from ..capture.frame import SLOW, CameraError, Frame, Source
from ..capture.views import Began, Health, View, Viewer
from ..clock import Clock
from ..settings import Checks
from ..sorting.belt import Belt
from ..sorting.counting import ItemCounter
from ..sorting.geometry import Geometry
from ..sorting.item import Item
from ..sorting.tracking import counter_for
from ..sorting.trouble import Trouble
from .inspector import Inspector
from .light_check import LightCheck

log = logging.getLogger(__name__)

MAX_WAITING_VIEWS = 8
MAX_LAG_S = 1.0  # a recording that can't be read as fast as it plays loses frames, as a camera would


class CameraRig(NamedTuple):
    source: Source
    geometry: Geometry
    viewer: Viewer


@dataclass
class Look:
    view: View
    items: list[Item]
    troubles: list[Trouble]


@dataclass
class Failed:
    """A view could not be inspected."""

    code: str
    message: str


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
        # Given each view, the counter as it was before, and the items decided. It must neither wait nor raise.
        self.shadow: Callable[[int, View, ItemCounter, list[Item]], None] | None = None
        self.on_frame: Callable[[Frame, float, float], None] | None = None  # the first camera's, with its stretch
        self.busy_since_s: float | None = None
        self.dropped_views = 0
        self.nearest_mm = nearest_mm
        self._counters = [counter_for(rig.geometry) for rig in rigs]
        self.forgive = False  # set it once the operator has seen to a fault of the picture
        self._lights = [LightCheck(rig.geometry.sideways, checks.max_clipped) for rig in rigs]
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._waiting: queue.Queue[tuple[float, int, View | FeedEvent] | None] = queue.Queue()
        self._room = threading.Semaphore(MAX_WAITING_VIEWS)
        self._newest: dict[int, View] = {}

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
        self._room.release(MAX_WAITING_VIEWS)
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
                self._newest[camera] = event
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
        took_s = 0.0
        while (entry := self._waiting.get()) and not self._stopping.is_set():
            at_s, camera, event = entry
            if not isinstance(event, View):
                self._notify(at_s, camera, event)
                continue
            if self._too_late(camera, event, took_s):
                self.dropped_views += 1
                self.view_done()
                continue
            self.busy_since_s = began_s = self._clock.now_s()
            result = self._inspect(camera, event)
            took_s, self.busy_since_s = self._clock.now_s() - began_s, None
            self._notify(at_s, camera, result)

    def _too_late(self, camera: int, view: View, takes_s: float) -> bool:
        """Whether the view's first items would have passed before they were decided, and a newer view waits."""
        _, travel_mm, speed = self._belt.position(self._clock.now_s())
        newest = view.glance or view is self._newest[camera]
        return not newest and travel_mm + speed * takes_s > view.start_mm + self.nearest_mm

    def _inspect(self, camera: int, view: View) -> Look | Failed:
        inspector, light = self.inspector, self._lights[camera]
        if self.forgive:
            self.forgive = False
            for scene, each in zip(inspector.scenes, self._lights, strict=True):
                scene.forgive()
                each.forgive()
        scene, items = inspector.scenes[camera], list[Item]()
        try:
            view = light.prepare(view)
            if view.glance:
                scene.glance(view)
                light.glance(view.capture_s)
            else:
                counter = copy(self._counters[camera])  # what a failure leaves undecided is open to the next view
                items = inspector.inspect(camera, view, counter)
                if shadow := self.shadow:
                    shadow(camera, view, self._counters[camera], items)
                self._counters[camera] = counter
                light.judge(view.capture_s, inspector.pack.name, scene.colours, scene.places)
            troubles = [light.trouble] if light.trouble else scene.troubles
            return Look(view, items, [*troubles, *filter(None, [self._counters[camera].trouble])])
        except CameraError as error:
            return Failed("camera", str(error))
        except Exception as error:  # whatever a back end throws, the next view gets its chance
            log.debug("inference failed", exc_info=True)
            return Failed("inference", f"inference failed: {error}")


class UnpacedFeed(Feed):
    """For a virtual clock, which waits for the work: nothing is early, late or dropped, and all comes in order."""

    def _cameras_by_thread(self) -> list[list[int]]:
        return [list(range(len(self.rigs)))]

    def _pass_on(self, at_s: float, camera: int, event: View | FeedEvent) -> None:
        if not isinstance(event, View) or self._room.acquire(blocking=not self._stopping.is_set()):
            self._waiting.put((at_s, camera, event))

    def _early_s(self, frame: Frame) -> float:
        return 0

    def _too_late(self, camera: int, view: View, takes_s: float) -> bool:
        return False
