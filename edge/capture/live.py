"""A live camera, which reopens itself and says why for as long as it is down."""

import logging
import re
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

from ..errors import EdgesortError
from ..images import Image
from ..sorting.belt import Belt
from .exposure import exposure_for
from .frame import GARBLED, SILENT, SLOW, CameraError, Frame
from .row_check import RowCheck
from .settings import Camera, Device

if TYPE_CHECKING:
    from .gstreamer import CameraPipeline, Grab

log = logging.getLogger(__name__)

TICK_S = 0.1
START_S = 10.0  # Argus and RTSP take seconds over the first frame
STALL_S = 1.0  # beyond three periods
RETRY_S = 1.0
CLOSE_S = 5.0
LOG_AGAIN_S = 60.0
QUEUE_BYTES = 128 << 20
LOST_STRIPS = "strips came faster than they were read; lower the line rate or the width"
TIMED_FRAMES = 6  # of a source that does not state its rate


class LiveCamera:
    """A `Source`. For one picture taken after now, use `next(camera.frames(time.monotonic())).load()`."""

    shape: tuple[int, int]
    period_s: float

    def __init__(self, device: Device, speed_mm_s: float = 1) -> None:
        """Raises EdgesortError if it does not start. The belt's speed limits a `Camera`'s exposure."""
        from .gstreamer import CameraPipeline

        self.belt: Belt | None = None  # tells a line-scan camera that is stuck from one that waits for its encoder
        self._device, self._speed_mm_s = device, speed_mm_s
        self._row_mm = device.mm_per_px if isinstance(device, Camera) and device.kind == "line-scan" else None
        exposure = exposure_for(device, speed_mm_s)
        self._open = lambda: CameraPipeline(device, exposure, lossless=self._row_mm is not None)
        self._grabs: deque[Grab] = deque(maxlen=TIMED_FRAMES)
        self._arrived = threading.Condition()
        self._down: tuple[str, str] | None = None  # why, for an operator and for an engineer
        self._logged_s: dict[str, float] = {}
        self._lost_s: float | None = None  # the stamp of the last strip that found no room
        self._origin_s: float | None = None
        self._started, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_open, name="camera", daemon=True)
        self._thread.start()
        try:
            with self._arrived:
                self._arrived.wait_for(lambda: self._started.is_set() or self._down, 3 * START_S)
                if not self._started.is_set():
                    raise CameraError(self._down[1] if self._down else f"{device.name}: its driver hangs")
        except BaseException:
            self.close()
            raise

    def frames(self, origin_s: float) -> Iterator[Frame]:
        self._origin_s, last_s = origin_s, 0.0
        zero_s = origin_s + (self._device.latency_ms or 0) / 1000
        rows = RowCheck(self.shape[0] * self._row_mm) if self._row_mm else None
        while not self._closing.is_set():
            load = None
            with self._arrived:
                self._arrived.wait_for(lambda: self._grabs, TICK_S)
                if self._lost_s is not None:
                    frame = Frame.of(self._lost_s - zero_s, self._logged(SLOW, LOST_STRIPS))
                    self._lost_s = None
                elif self._grabs:
                    stamp_s, load = self._grabs.popleft()
                    frame = Frame(stamp_s - zero_s, partial(self._load, load))
                elif self._down:
                    frame = Frame.of(time.monotonic() - zero_s, CameraError(*self._down))
                else:
                    continue
            if frame.capture_s >= last_s:
                last_s = frame.capture_s
                if load and rows and (belt := self.belt):
                    rows.add(last_s, belt)
                    frame = Frame.of(last_s, CameraError(rows.problem)) if rows.problem else frame
                yield frame

    def close(self) -> None:
        self._closing.set()
        self._thread.join(CLOSE_S)

    def _keep_open(self) -> None:
        """On a thread of its own, since a driver can block for seconds as it opens or closes."""
        while not self._closing.is_set():
            try:
                with closing(self._open()) as pipeline:
                    try:
                        pipeline.start()
                        self._read(pipeline)
                    except EdgesortError as error:
                        self._fail(error)  # before the slow close
            except Exception as error:  # whatever a driver throws, the line must hear of it
                self._fail(error)
            self._closing.wait(RETRY_S)

    def _fail(self, error: Exception) -> None:
        cause, detail = SILENT, str(error)
        if isinstance(error, CameraError) and error.detail != detail:
            cause, detail = error.args[0], error.detail
        with self._arrived:
            self._down = cause, self._logged(cause, detail).detail
            self._arrived.notify_all()

    def _load(self, load: Callable[[], Image]) -> Image:
        try:
            return load()
        except EdgesortError as error:
            raise self._logged(GARBLED, str(error)) from error

    def _logged(self, cause: str, detail: str) -> CameraError:
        """An alarm gives the operator the cause, so the engineer's detail goes into the log."""
        detail, now_s = f"{self._device.name}: {detail}", time.monotonic()
        kind = re.sub(r"\d+", "", detail)
        if self._started.is_set() and now_s >= self._logged_s.get(kind, -LOG_AGAIN_S) + LOG_AGAIN_S:
            self._logged_s[kind] = now_s
            log.warning("%s", detail)
        return CameraError(cause, detail)

    def _read(self, pipeline: "CameraPipeline") -> None:
        # Silence is counted in empty pulls, so that a pause of this whole process is not blamed on the camera.
        silent_s, limit_s, heard_s = 0.0, START_S, time.monotonic()
        while not self._closing.is_set():
            grab = pipeline.pull(TICK_S)
            with self._arrived:
                if grab:
                    if self._row_mm and len(self._grabs) == self._grabs.maxlen:
                        self._lost_s = self._grabs[0].stamp_s
                    self._grabs.append(grab)
                if not self._started.is_set():
                    self._learn_mode(pipeline)
                waiting = not grab and self._waits_for_belt(pipeline, heard_s)
                if grab or waiting:
                    self._down, silent_s = None, 0.0
                self._arrived.notify_all()
            if grab:
                heard_s, limit_s = grab.stamp_s, STALL_S + 3 * self.period_s if self._started.is_set() else START_S
                del grab  # a large frame is not held while the next is awaited
            elif not waiting and (silent_s := silent_s + TICK_S) > limit_s:
                raise CameraError(f"no frame came for {silent_s:.0f} s; {pipeline.fix}")

    def _waits_for_belt(self, pipeline: "CameraPipeline", heard_s: float) -> bool:
        """An encoder-triggered line-scan camera gives nothing while the belt stands."""
        if not self._row_mm or not pipeline.mode():
            return False
        if self.belt is None or self._origin_s is None:
            return True
        now_mm, then_mm = (self.belt.position(at_s - self._origin_s).travel_mm for at_s in (time.monotonic(), heard_s))
        return now_mm - then_mm < 2 * self.shape[0] * self._row_mm

    def _learn_mode(self, pipeline: "CameraPipeline") -> None:
        if not (mode := pipeline.mode()):
            return
        (rows, columns), fps = mode.shape, mode.fps or self._device.fps
        if self._row_mm:
            self.period_s, room = rows * self._row_mm / self._speed_mm_s, max(4, QUEUE_BYTES // (4 * rows * columns))
        elif fps and self._grabs:
            self.period_s, room = 1 / fps, 1
        elif len(self._grabs) == TIMED_FRAMES:
            self.period_s, room = statistics.median(b.stamp_s - a.stamp_s for a, b in pairwise(self._grabs)), 1
        else:
            return
        self.shape, self._grabs = mode.shape, deque(self._grabs, room)
        self._started.set()
