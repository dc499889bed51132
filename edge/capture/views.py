"""Choosing what to look at: overlapping views that show each piece of belt about once."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import EdgesortError
from ..images import Image
from ..sorting.geometry import Geometry
from .frame import CameraError, Frame

BLACK_BELOW = 12  # even a black belt is brighter than this somewhere, when it is lit
CHECK_EVERY_S = 0.5  # a frame is checked this often even if the belt stands
FROZEN_AFTER_S = 3.0  # a live sensor's noise differs between frames, and a stream's between key frames
# A belt that stands, by its encoder, may not change this share of the picture by this much at so many checks running.
STANDS_MM, MOVED_SHARE, MOVED_LEVELS, MOVED_CHECKS = 0.1, 0.003, 40, 3
SPARE_FRAMES = 3  # kept in case the newest is broken


@dataclass(slots=True)
class View:
    picture: Image
    start_mm: float
    end_mm: float
    capture_s: float
    repeat: bool = False  # the same pixels as before, though the belt has moved
    last: bool = False  # no view follows on from it


@dataclass(slots=True)
class Health:
    """A frame was checked; `problem` says what was wrong with it."""

    problem: str | None


class Viewer:
    """Turns one camera's frames, whose travel is known, into views."""

    def __init__(self, geometry: Geometry, shape: tuple[int, int], live: bool) -> None:
        self.on_use: Callable[[Frame, Image], None] | None = None  # told of each frame that goes into a view
        self._geometry, self._shape, self._live = geometry, shape, live
        self._checked: Image | None = None
        self._used: Image | None = None
        self._changed_s = 0.0

    def add(self, frame: Frame) -> Iterator[View | Health]:
        raise NotImplementedError

    def finish(self) -> Iterator[View | Health]:
        """No frame follows on."""
        raise NotImplementedError

    def span_mm(self, frame: Frame) -> tuple[float, float]:
        """The belt that the frame shows."""
        raise NotImplementedError

    def _edge_mm(self, frame: Frame) -> float:
        assert frame.travel_mm is not None
        return frame.travel_mm - self._geometry.offset_mm

    def _check(self, frame: Frame, any_height: bool = False) -> Image:
        picture = frame.load()
        rows, columns, _ = picture.shape
        if (self._shape[0] if any_height else rows, columns) != self._shape:
            raise CameraError(f"a frame of {columns}x{rows} pixels differs in size from the first")
        if picture[::32, ::32].max() < BLACK_BELOW and picture.max() < BLACK_BELOW:
            raise CameraError("the picture is black; check the lamp and the lens")
        if not self._live or not _same(picture, self._checked):
            self._checked, self._changed_s = picture, frame.capture_s
        elif frame.capture_s - self._changed_s > FROZEN_AFTER_S:
            raise CameraError("the picture is frozen")
        return picture

    def _use(self, frame: Frame, picture: Image) -> bool:
        """Whether the picture repeats the one used before it."""
        if self.on_use:
            self.on_use(frame, picture)
        before, self._used = self._used, picture
        return _same(picture, before)


def _same(picture: Image, other: Image | None) -> bool:
    return other is not None and np.array_equal(picture[0], other[0]) and np.array_equal(picture, other)


class AreaViewer(Viewer):
    """Looks at a frame only when the next one would be too late."""

    def __init__(self, geometry: Geometry, shape: tuple[int, int], live: bool) -> None:
        super().__init__(geometry, shape, live)
        self._spare: deque[Frame] = deque(maxlen=SPARE_FRAMES)
        self._seen_mm = self._checked_s = -math.inf
        self._before, self._moves = (np.zeros(1, np.int16), -math.inf), 0

    def add(self, frame: Frame) -> Iterator[View | Health]:
        if self._is_beyond(frame):
            yield from self._look()
        self._spare.append(frame)
        if self._is_beyond(frame):
            yield from self._look()
        elif frame.capture_s - self._checked_s >= CHECK_EVERY_S:
            health, picture = self._try(self._spare.pop())
            if picture is not None:
                self._spare.append(Frame.of(frame.capture_s, picture, frame.travel_mm))
            yield health

    def finish(self) -> Iterator[View | Health]:
        return self._look(last=True)

    def span_mm(self, frame: Frame) -> tuple[float, float]:
        return self._edge_mm(frame), self._edge_mm(frame) + self._geometry.view_px * self._geometry.mm_per_px

    def _is_beyond(self, frame: Frame) -> bool:
        return self._edge_mm(frame) > self._seen_mm + self._geometry.step_mm

    def _look(self, last: bool = False) -> Iterator[View | Health]:
        while self._spare:
            health, picture = self._try(frame := self._spare.pop())
            yield health
            if picture is not None:
                self._spare.clear()
                self._seen_mm = self._edge_mm(frame)
                yield View(picture, *self.span_mm(frame), frame.capture_s, self._use(frame, picture), last)

    def _try(self, frame: Frame) -> tuple[Health, Image | None]:
        self._checked_s = frame.capture_s
        try:
            picture = self._check(frame)
        except EdgesortError as error:
            return Health(str(error)), None
        if self._moves_untracked(picture, self._edge_mm(frame)):
            return Health("the picture moves but the encoder does not; check its wire and its wheel"), picture
        return Health(None), picture

    def _moves_untracked(self, picture: Image, edge_mm: float) -> bool:
        """A dead encoder looks like a stopped belt, on which product would pass uninspected."""
        (before, before_mm), sample = self._before, picture[::16, ::16].astype(np.int16)
        self._before = sample, edge_mm
        moves = abs(edge_mm - before_mm) < STANDS_MM and (np.abs(sample - before) > MOVED_LEVELS).mean() > MOVED_SHARE
        self._moves = self._moves + 1 if moves else 0
        return self._moves >= MOVED_CHECKS


class LineScanViewer(Viewer):
    """Cuts views at fixed rows, so that the items do not depend on how high the strips are."""

    def __init__(self, geometry: Geometry, shape: tuple[int, int], live: bool) -> None:
        super().__init__(geometry, shape, live)
        self._strips: deque[tuple[Image, bool]] = deque()
        self._rows = 0  # held in `_strips`
        self._due = geometry.view_px  # the next view ends after this many of them
        self._end_mm = self._capture_s = 0.0

    def add(self, frame: Frame) -> Iterator[View | Health]:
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

    def finish(self) -> Iterator[View | Health]:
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
