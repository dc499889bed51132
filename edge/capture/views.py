"""Choosing what to look at: overlapping views that show each piece of belt about once."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import Cause, EdgesortError
from ..images import Image
from ..sorting.belt import Belt, SteadyBelt
from ..sorting.geometry import Geometry
from ..sorting.trouble import Trouble
from .frame import CameraError, Frame
from .motion import Motion

BLACK_BELOW = 12  # even a black belt is brighter than this somewhere, when it is lit
FROZEN_AFTER_S = 3.0  # a live sensor's noise differs between frames, and a stream's between key frames
GLANCE_EVERY_S = 0.25
MOVED = 0.08  # of a view: far enough for what is on the belt to be told from what is fixed
NEARLY = 0.8  # of a step: a frame that is decoded anyway makes the next view
FROZEN = Cause("camera_frozen", "the picture is frozen; check the camera, or restart it")
SPARE_FRAMES = 3  # kept in case the newest is broken


@dataclass(slots=True)
class View:
    picture: Image
    start_mm: float
    end_mm: float
    capture_s: float
    repeat: bool = False  # the same pixels as before, though the belt has moved
    last: bool = False  # no view follows on from it
    glance: bool = False  # only for checking the picture, between views that are far apart in time
    # The same camera's pictures with the belt at other places, which tell what lies on it from what is fixed.
    elsewhere: Image | None = None
    later: Frame | None = None
    gains: Sequence[float] = (1, 1, 1)  # how much brighter than usual each channel is on the belt
    doubted: bool = False  # the light or the window is so bad that no item in it can be vouched for


@dataclass(slots=True)
class Began:
    """Belt from here on must be seen. It is infinite while the belt has yet to move."""

    start_mm: float


@dataclass(slots=True)
class Health:
    """A frame was checked; `problem` says what was wrong with it."""

    problem: str | None
    motion: Trouble | None = None


ViewerEvent = View | Began | Health


class Viewer:
    """Turns one camera's frames into views."""

    def __init__(self, geometry: Geometry, shape: tuple[int, int], live: bool) -> None:
        self.on_use: Callable[[Frame, Image], None] | None = None  # told of each frame that goes into a view
        self.belt: Belt = SteadyBelt(0)  # places the frames that don't know their travel
        self._geometry, self._shape, self._live = geometry, shape, live
        self._checked: Image | None = None
        self._used: Image | None = None
        self._changed_s = 0.0

    def add(self, frame: Frame) -> Iterator[ViewerEvent]:
        raise NotImplementedError

    def finish(self) -> Iterator[ViewerEvent]:
        """No frame follows on."""
        raise NotImplementedError

    def span_mm(self, frame: Frame) -> tuple[float, float]:
        """The belt that the frame shows."""
        raise NotImplementedError

    def _edge_mm(self, frame: Frame) -> float:
        return self._travel_mm(frame) - self._geometry.offset_mm

    def _travel_mm(self, frame: Frame) -> float:
        return self.belt.position(frame.capture_s).travel_mm if frame.travel_mm is None else frame.travel_mm

    def _record(self, frame: Frame, picture: Image) -> None:
        if self.on_use:
            self.on_use(replace(frame, travel_mm=self._travel_mm(frame)), picture)

    def _check(self, frame: Frame, any_height: bool = False) -> Image:
        picture = frame.load()
        rows, columns, _ = picture.shape
        if (self._shape[0] if any_height else rows, columns) != self._shape:
            raise CameraError(
                Cause("camera_garbled", f"a frame of {columns}x{rows} pixels differs in size from the first")
            )
        if picture[rows // 2].max() < BLACK_BELOW and picture.max() < BLACK_BELOW:
            raise CameraError(Cause("camera_black", "the picture is black; check the lamp and the lens"))
        if not self._live:
            return picture
        if not _same(picture, self._checked):
            self._checked, self._changed_s = picture, frame.capture_s
        elif frame.capture_s - self._changed_s > FROZEN_AFTER_S:
            raise CameraError(FROZEN)
        return picture

    def _use(self, frame: Frame, picture: Image) -> bool:
        """Whether the picture repeats the one used before it."""
        self._record(frame, picture)
        before, self._used = self._used, picture
        return _same(picture, before)


def _same(picture: Image, other: Image | None) -> bool:
    return other is not None and np.array_equal(picture[0], other[0]) and np.array_equal(picture, other)


class AreaViewer(Viewer):
    """Looks at a frame only when the next one would be too late, and decodes others only to follow the belt."""

    motion: Motion
    holds_first = True  # the first view, until the belt has moved, to tell its items from fixed parts

    def __init__(self, geometry: Geometry, shape: tuple[int, int], live: bool) -> None:
        super().__init__(geometry, shape, live)
        self._spare: deque[Frame] = deque(maxlen=SPARE_FRAMES)
        self._seen_mm = self._shown_s = -math.inf
        self._latest: View | None = None
        self._measured: Frame | None = None
        self._first: Frame | None = None

    def add(self, frame: Frame) -> Iterator[ViewerEvent]:
        self.motion.arrived(frame.capture_s)
        if self._used is None and self.holds_first:
            yield from self._open(frame)
            return
        if self._is_beyond(frame):
            yield from self._look(frame)
        if not self._is_beyond(frame) and self.motion.wants(frame.capture_s):
            health, loaded = self._try(frame)
            yield health
            if not loaded:
                return
            frame = loaded
        self._spare.append(frame)
        if self._is_beyond(frame, NEARLY if frame is self._measured else 1):
            yield from self._look()
        elif frame is self._measured:
            yield from self._glance(frame)

    def finish(self) -> Iterator[ViewerEvent]:
        if self._used is None and self._first and self.motion.position(self._first.capture_s).speed_mm_s:
            yield Began(self._edge_mm(self._first))
            yield self._view(self._first, None, last=True)
        elif self._latest and not self._spare:  # what it left for a next view must be decided now
            yield replace(self._latest, last=True, repeat=False, elsewhere=None)
        yield from self._look(last=True)

    def span_mm(self, frame: Frame) -> tuple[float, float]:
        return self._edge_mm(frame), self._edge_mm(frame) + self._geometry.view_mm

    def _travel_mm(self, frame: Frame) -> float:
        return self.motion.position(frame.capture_s).travel_mm if frame.travel_mm is None else frame.travel_mm

    def _is_beyond(self, frame: Frame, steps: float = 1) -> bool:
        return self._edge_mm(frame) > self._seen_mm + steps * self._geometry.step_mm

    def _has_moved(self, frame: Frame, from_mm: float) -> bool:
        return self._edge_mm(frame) - from_mm > MOVED * self._geometry.view_mm

    def _open(self, frame: Frame) -> Iterator[ViewerEvent]:
        """Takes the frames that come before the first view."""
        first, waited = self._first, self.motion.waiting
        if first and not self.motion.wants(frame.capture_s) and not self._has_moved(frame, self._edge_mm(first)):
            return
        health, loaded = self._try(frame)
        yield health
        if not loaded:
            return
        if self.motion.waiting and not waited:
            yield Began(math.inf)
        if not first:
            self._first = loaded
        elif not self.motion.waiting and self._has_moved(loaded, self._edge_mm(first)):
            if self._edge_mm(loaded) - self._edge_mm(first) > self._geometry.step_mm:  # it ran empty, or went unseen
                first, loaded = loaded, first
            yield Began(self._edge_mm(first))
            yield self._view(first, loaded.load())
            if loaded.capture_s > first.capture_s:
                self._record(loaded, loaded.load())
                self._spare.append(loaded)
            self._first = None
        else:
            yield from self._glance(loaded)

    def _look(self, later: Frame | None = None, last: bool = False) -> Iterator[ViewerEvent]:
        while self._spare:
            health, loaded = self._try(self._spare.pop())
            yield health
            if loaded:
                self._spare.clear()
                view = self._view(loaded, self._used if self._has_moved(loaded, self._seen_mm) else None, last)
                if later and self._edge_mm(later) - view.start_mm > self._geometry.min_length_mm / 2:
                    view.later = later
                yield view

    def _view(self, frame: Frame, elsewhere: Image | None, last: bool = False) -> View:
        self._seen_mm, self._shown_s, picture = self._edge_mm(frame), frame.capture_s, frame.load()
        repeat = self._use(frame, picture) and elsewhere is not None
        self._latest = View(picture, *self.span_mm(frame), frame.capture_s, repeat, last)
        return replace(self._latest, elsewhere=elsewhere)

    def _glance(self, frame: Frame) -> Iterator[View]:
        if frame.capture_s - self._shown_s >= GLANCE_EVERY_S:
            self._shown_s = frame.capture_s
            yield View(frame.load(), *self.span_mm(frame), frame.capture_s, glance=True)

    def _try(self, frame: Frame) -> tuple[Health, Frame | None]:
        """The frame with its pixels in hand and its travel measured, unless it is bad."""
        if frame is not self._measured:
            try:
                picture = self._check(frame)
            except EdgesortError as error:
                return Health(str(error)), None
            self.motion.measure(picture, frame.capture_s)
            self._measured = Frame.of(frame.capture_s, picture, self._travel_mm(frame))
        return Health(None, self.motion.trouble), self._measured


class LineScanViewer(Viewer):
    """Cuts views at fixed rows, so that the items do not depend on how high the strips are."""

    def __init__(self, geometry: Geometry, shape: tuple[int, int], live: bool) -> None:
        super().__init__(geometry, shape, live)
        self._strips: deque[tuple[Image, bool]] = deque()
        self._rows = 0  # held in `_strips`
        self._due = geometry.view_px  # the next view ends after this many of them
        self._end_mm = self._capture_s = 0.0

    def add(self, frame: Frame) -> Iterator[ViewerEvent]:
        geometry = self._geometry
        try:
            strip = self._check(frame, any_height=True)
        except EdgesortError as error:
            yield from self.finish()
            yield Health(str(error))
            return
        yield Health(None)
        if self._edge_mm(frame) - self._end_mm > (len(strip) + self._shape[0] / 2) * geometry.mm_per_px:
            yield from self.finish()  # a strip was lost
        self._strips.append((strip, self._use(frame, strip)))
        self._rows += len(strip)
        self._end_mm, self._capture_s = self._edge_mm(frame), frame.capture_s
        while self._due < self._rows:
            yield self._cut(self._due)
        if self._due == self._rows or geometry.eager:
            yield self._cut(self._rows)
        while self._rows - len(self._strips[0][0]) >= geometry.view_px:
            dropped = len(self._strips.popleft()[0])
            self._rows, self._due = self._rows - dropped, self._due - dropped

    def finish(self) -> Iterator[ViewerEvent]:
        if self._rows:
            yield self._cut(self._rows, last=True)
        self._strips.clear()
        self._rows, self._due = 0, self._geometry.view_px

    def span_mm(self, frame: Frame) -> tuple[float, float]:
        return self._edge_mm(frame) - self._shape[0] * self._geometry.mm_per_px, self._edge_mm(frame)

    def _cut(self, end: int, last: bool = False) -> View:
        start = max(0, end - self._geometry.view_px)
        self._due = end + self._geometry.step_px
        parts, top, repeats = [], 0, False
        for strip, repeat in self._strips:
            if top < end and top + len(strip) > start:
                parts.append(strip[max(0, start - top) : end - top])
                repeats = repeat
            top += len(strip)
        start_mm, end_mm = (self._end_mm - (self._rows - row) * self._geometry.mm_per_px for row in (start, end))
        picture = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return View(picture, start_mm, end_mm, self._capture_s, repeats, last)
