"""`run --video`: the first camera's pictures, with the decisions drawn on them.

A picture shows items that only a later view decides, so each is held back, as a JPEG, until that view has been seen.
"""

import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from ..background import Background
from ..capture.frame import Frame
from ..capture.views import LineScanViewer
from ..clock import Clock, VirtualClock
from ..errors import Cause, EdgesortError
from ..images import Image
from ..journal.events import ItemRecord, Listener, State, Stats
from ..sorting.item import Item
from ..sorting.tracking import SLIP
from ..vision.annotated import KEPT_BGR, REJECT_BGR, VideoFile, colour_of, mark
from ..vision.lettering import font_for, write_text
from .feed import CameraRig
from .inspections import Look

log = logging.getLogger(__name__)

MAX_FPS = 30
LONGEST_PX = 1920
TEXT_PX = (12, 24)
ROOMY_PX = 90  # where the longest items are shown smaller, words for each would hide them all
HELD_S, HELD_QUALITY = 20, 85  # a belt that stands brings no later view
MAX_WAITING = 8  # pictures
MAX_ITEMS = 20_000
SHOWINGS = 4  # a line-scan camera's belt is drawn long enough to show each item in so many pictures
DROPPING = Cause("video_drops", "the video can't keep up, so it leaves frames out; sorting is not affected")


class BeltFrame(NamedTuple):
    """A frame, and the belt that it shows."""

    frame: Frame
    start_mm: float
    end_mm: float


class Held(NamedTuple):
    jpeg: bytes
    at_s: float
    end_mm: float
    repeats: int  # so that the video keeps time where the frames are far apart


class BeltVideo(Listener):
    def __init__(self, path: Path, rigs: list[CameraRig], speed_mm_s: float, clock: Clock) -> None:
        self.path, self.dropped = path, 0  # frames of the video
        self.failure: str | None = None
        self.report: Callable[[str, str], None] = lambda code, message: None
        source, geometry, viewer = rigs[0]
        self._geometry, self._clock, self._scans = geometry, clock, isinstance(viewer, LineScanViewer)
        along_px, self._fps = geometry.view_px, 1 / source.period_s / math.ceil(0.99 / source.period_s / MAX_FPS)
        if self._scans:
            along_px = round(max(0.4 * geometry.across_px, SHOWINGS * speed_mm_s / MAX_FPS / geometry.mm_per_px))
            self._fps = MAX_FPS
        self._along_px, self._length_mm = along_px, along_px * geometry.mm_per_px
        size = np.array((along_px, geometry.across_px) if geometry.sideways else (geometry.across_px, along_px))
        shrunk = np.maximum(16, size * min(1, LONGEST_PX / size.max()) // 2 * 2).astype(int)
        self._size, self._scale = tuple(shrunk.tolist()), shrunk / size
        item_px = geometry.max_length_mm / geometry.mm_per_px * self._scale[0]
        self._text_px, self._roomy = int(np.clip(item_px / 12, *TEXT_PX)), item_px >= ROOMY_PX
        self._file = VideoFile(path, round(self._fps, 2))
        # An item that only one of two cameras has seen waits for the other.
        self._undecided_mm = [rig.geometry.overlap_mm + (len(rigs) > 1) * rig.geometry.max_length_mm for rig in rigs]
        if geometry.rolling:  # items are decided only as they leave, and may lag
            self._undecided_mm = [(1 + SLIP) * geometry.view_mm]
        self._seen_mm, self._decided_mm = [-math.inf] * len(rigs), -math.inf
        self._states: deque[tuple[float, State]] = deque([(-math.inf, "starting")])
        self._new: deque[Item] = deque(maxlen=MAX_ITEMS)
        self._tick, self._told = -1, 0
        self._gathered: list[BeltFrame] = []
        # These are the drawing thread's.
        self._items: list[Item] = []
        self._strips: deque[tuple[Image, float]] = deque()  # each with the travel at its end
        self._held: deque[Held] = deque()
        self._names: dict[str, str] = {}
        self._drawer = Background("video", MAX_WAITING, wait=isinstance(clock, VirtualClock))

    def on_frame(self, frame: Frame, start_mm: float, end_mm: float) -> None:
        """On the camera's thread."""
        self._gathered = [*self._gathered, BeltFrame(frame, start_mm, end_mm)][0 if self._scans else -1 :]
        tick = math.floor(frame.capture_s * self._fps + 0.25)
        if tick > self._tick:
            ticks, lost = min(tick - self._tick, math.ceil(2 * self._fps)), self._drawer.lost
            self._drawer.do(partial(self._take, self._gathered, ticks))
            self.dropped += ticks * (self._drawer.lost > lost)
            self._tick, self._gathered = tick, []

    def on_look(self, camera: int, look: Look) -> None:
        self._new.extend(look.items)
        self._seen_mm[camera] = look.view.end_mm - self._undecided_mm[camera]
        if not look.items:
            self.on_decided([])

    def on_decided(self, records: list[ItemRecord]) -> None:
        self._decided_mm = min(self._seen_mm)

    def on_state(self, state: State) -> None:
        self._states.append((self._clock.now_s(), state))

    def on_stats(self, stats: Stats) -> None:
        if self.dropped > self._told:
            self._told = self.dropped
            self.report("video", DROPPING)

    def close(self) -> None:
        self._drawer.close()
        try:
            if self._drawer.failing:
                raise EdgesortError(f"{self.path}: not written whole: {self._drawer.cause}")
            if self._gathered and self._scans:
                self._take(self._gathered, 1)
            self._draw_held(math.inf)
            self._file.close()
        except EdgesortError as error:
            self.failure = str(error)

    @property
    def summary(self) -> str:
        left_out = f"; {self.dropped} more were left out, since it could not keep up" * bool(self.dropped)
        return f"video: {self._file.frames} frames in {self.path}{left_out}"

    def _take(self, stretches: list[BeltFrame], ticks: int) -> None:
        frame, _, end_mm = stretches[-1]
        if not self._scans:
            self._hold(_loaded(frame), frame.capture_s, end_mm, ticks)
        else:
            from_mm = stretches[0].start_mm
            while self._strips and self._strips[0][1] < from_mm - self._length_mm:
                self._strips.popleft()
            loaded = [(_loaded(each.frame), each.end_mm) for each in stretches]
            self._strips.extend((strip, to_mm) for strip, to_mm in loaded if strip is not None)
            for back in reversed(range(ticks)):  # a tall strip scrolls in over several pictures
                to_mm = end_mm - (end_mm - from_mm) * back / ticks
                self._hold(self._joined(to_mm), frame.capture_s - back / self._fps, to_mm, 1)
        self._draw_held(self._decided_mm)

    def _joined(self, end_mm: float) -> Image:
        """The scanned belt up to that travel. It is black where strips were lost."""
        picture = np.zeros((self._along_px, self._geometry.across_px, 3), np.uint8)
        for strip, to_mm in self._strips:
            top = self._along_px - len(strip) + round((to_mm - end_mm) / self._geometry.mm_per_px)
            rows = strip[max(0, -top) : max(0, self._along_px - top)]
            if rows.shape[1] == picture.shape[1]:
                picture[max(0, top) :][: len(rows)] = rows
        return picture

    def _hold(self, picture: Image | None, at_s: float, end_mm: float, repeats: int) -> None:
        small = cv2.resize(np.zeros((1, 1, 3), np.uint8) if picture is None else picture, self._size)
        self._held.append(Held(simplejpeg.encode_jpeg(small, HELD_QUALITY, "BGR", "420"), at_s, end_mm, repeats))

    def _draw_held(self, decided_mm: float) -> None:
        self._items += [self._new.popleft() for _ in range(len(self._new))]
        while self._held and (self._held[0].end_mm <= decided_mm or len(self._held) > HELD_S * self._fps):
            picture = self._drawn(held := self._held.popleft())
            for _ in range(held.repeats):
                self._file.write(picture)

    def _drawn(self, held: Held) -> Image:
        picture, start_mm = simplejpeg.decode_jpeg(held.jpeg, "BGR"), held.end_mm - self._length_mm
        self._items = [item for item in self._items if item.along_mm + item.span_along_mm > start_mm]
        for item in self._items:
            seen = self._as_seen(item, start_mm)
            if item.id and seen.along_mm - seen.span_along_mm / 2 < held.end_mm:  # with no id, it was not sorted
                colour = colour_of(unsure=item.unsure, reject=item.reject, ejected=bool(item.ejector))
                words = [self._name(item), item.id.rpartition("-")[2]][: 2 if self._roomy else colour != KEPT_BGR]
                mark(picture, self._outline(seen, start_mm, held.end_mm), colour, words, self._text_px)
        while len(self._states) > 1 and self._states[1][0] <= held.at_s:
            self._states.popleft()
        x = write_text(picture, f"{max(0, held.at_s):.2f} s", 0, 0, self._text_px)
        if (state := self._states[0][1]) in ("paused", "fault"):
            write_text(picture, state.upper(), x, 0, self._text_px, REJECT_BGR)
        return picture

    def _as_seen(self, item: Item, start_mm: float) -> Item:
        """One that rolls, as it was when the picture began at that travel."""
        if not (sightings := item.sightings):
            return item
        starts_mm = [
            each.along_mm - self._geometry.place(each.box_px, 0, self._length_mm).along_mm for each in sightings
        ]
        place = np.interp(start_mm, starts_mm, [complex(each.along_mm, each.across_mm) for each in sightings])
        nearest = sightings[int(np.abs(np.subtract(starts_mm, start_mm)).argmin())]
        return replace(nearest, along_mm=place.real, across_mm=place.imag)

    def _outline(self, item: Item, start_mm: float, end_mm: float) -> NDArray[np.floating]:
        """As it was in the view that decided it, moved on with the belt. The second camera's items get a box."""
        geometry = self._geometry
        along_mm = end_mm - item.along_mm if geometry.travel in ("down", "right") else item.along_mm - start_mm
        turn = -1 if geometry.sideways else 1
        if item.camera:
            corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
            around = corners * (item.span_across_mm, item.span_along_mm)[::turn] / geometry.mm_per_px
        else:
            around = item.blob.outline - np.reshape(item.box_px, (2, 2)).mean(0)
        return (around + np.array((item.across_mm, along_mm)[::turn]) / geometry.mm_per_px) * self._scale

    def _name(self, item: Item) -> str:
        if item.unsure and item.reason != "low_score":
            return item.reason
        text = item.rule or item.label
        if text not in self._names:
            self._names[text] = text if font_for(text, self._text_px) else f"class {len(self._names) + 1}"
            if self._names[text] != text:
                log.warning("no font here shows %r, so the video says %s; install fonts-noto", text, self._names[text])
        return self._names[text]


def _loaded(frame: Frame) -> Image | None:
    try:
        return frame.load()
    except EdgesortError:  # the line reports it
        return None
