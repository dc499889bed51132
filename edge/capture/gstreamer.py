"""One run of a GStreamer pipeline."""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import EdgesortError
from ..images import MAX_PIXELS, Image
from . import v4l2
from .bindings import GLib, GObject, Gst
from .buffers import BufferReader, shape_of
from .exposure import Exposure
from .frame import SLOW, CameraError
from .plans import SOURCE, plan_for, without_secrets
from .settings import Device

if TYPE_CHECKING:
    from .genicam import GenICam

SINK = "edgesort_sink"
CAPS = "video/x-raw;image/jpeg;video/x-bayer"
SINK_STRIPS = 64
ARAVIS_BYTES, ARAVIS_SPARE = 64 << 20, 4  # for the frames that wait in the sink; and buffers beyond those
STALE_S = 5.0


class Grab(NamedTuple):
    stamp_s: float  # on the monotonic clock
    load: Callable[[], Image]


class VideoMode(NamedTuple):
    shape: tuple[int, int]
    fps: float  # 0 if the source does not say


class InstalledElements:
    def has(self, element: str, property_name: str | None = None) -> bool:
        if not (factory := Gst.ElementFactory.find(element)):
            return False
        return not property_name or factory.create(None).find_property(property_name) is not None

    def libcamera_names(self) -> list[str]:
        provider = Gst.DeviceProviderFactory.get_by_name("libcameraprovider")
        return [camera.get_display_name() for camera in provider.get_devices()] if provider else []


class CameraPipeline:
    def __init__(self, device: Device, exposure: Exposure, *, lossless: bool) -> None:
        plan = plan_for(device, InstalledElements(), exposure)
        self.fix, self._device, self._exposure = plan.fix, device, exposure
        self._unsettled = 0 if lossless else plan.settling_frames
        self._later_s = exposure.shift_s(plan.exposure_us)
        self._controls = plan.properties.get("extra-controls")
        self._reader: BufferReader | None = None
        if "nvarguscamerasrc" in plan.description:  # it works through EGL, which fails on a display that SSH forwards
            os.environ.pop("DISPLAY", None)
        queue = f"max-buffers={SINK_STRIPS}" if lossless else "max-buffers=1 drop=true"
        sink = f'appsink name={SINK} caps="{CAPS}" sync=false enable-last-sample=false {queue}'
        try:
            self._pipeline = Gst.parse_launch_full(f"{plan.description} ! {sink}", None, Gst.ParseFlags.FATAL_ERRORS)
        except GLib.Error as error:
            cause = without_secrets(error.message, device.source)
            raise EdgesortError(f"GStreamer can't build its pipeline: {cause}") from None
        self._sink, self._bus = self._pipeline.get_by_name(SINK), self._pipeline.get_bus()
        for name, value in plan.properties.items():
            _set(self._pipeline.get_by_name(SOURCE), name, value)
        self._aravis: Any = None
        self._genicam: GenICam | None = None
        for element in self._pipeline.children:
            if element.find_property("do-timestamp"):  # else a GigE source follows the camera's clock, which drifts
                element.set_property("do-timestamp", True)
            if element.get_factory().get_name() == "aravissrc":
                self._adopt_aravis(element)
        self._pipeline.use_clock(Gst.SystemClock.obtain())  # the same as time.monotonic()

    def start(self) -> None:
        paused = self._pipeline.set_state(Gst.State.PAUSED)
        if paused in (Gst.StateChangeReturn.SUCCESS, Gst.StateChangeReturn.ASYNC):
            raise EdgesortError("not a live source; add is-live=true to it, or give a file's path as the source")
        if Gst.StateChangeReturn.FAILURE in (paused, self._pipeline.set_state(Gst.State.PLAYING)):
            self._check()
            raise CameraError(f"the camera did not start; {self.fix}")

    def mode(self) -> VideoMode | None:
        """Known before the first frame, once the source has agreed to it."""
        caps = self._sink.get_static_pad("sink").get_current_caps()
        if not caps or not all(shape := shape_of(caps)):
            return None
        if shape[0] * shape[1] > MAX_PIXELS:
            raise EdgesortError(f"its frames have more than the limit of {MAX_PIXELS // 10**6} megapixels")
        if self._genicam:  # its caps give a rate even if it is triggered
            return VideoMode(self._genicam.format.shape, 0)
        stated, frames, seconds = caps.get_structure(0).get_fraction("framerate")
        return VideoMode(shape, frames / seconds if stated else 0)

    def pull(self, timeout_s: float) -> Grab | None:
        sample = self._sink.emit("try-pull-sample", round(timeout_s * Gst.SECOND))
        ended = sample is None and self._sink.get_property("eos")
        if sample is None or self._bus.have_pending():  # messages pile up unless they are read
            self._check()
        if ended and self._aravis:
            self._listen_again()
        elif ended:  # how Argus reports a missing camera
            raise CameraError(f"the stream ended; {self.fix}")
        if sample is None:
            return None
        if self._controls:
            self._lock_v4l2()
        if self._unsettled:
            self._unsettled -= 1
            return None
        stamp_s, caps = self._stamp_s(sample), sample.get_caps()
        if not self._reader or not self._reader.caps.is_equal(caps):
            self._reader = BufferReader(caps, self._device.bit_depth, self._genicam.format if self._genicam else None)
        return Grab(stamp_s + self._later_s, self._reader.take(sample.get_buffer()))

    def close(self) -> None:
        """Argus stays shut to everyone if this is skipped."""
        with self._genicam.closing() if self._genicam else nullcontext():
            self._pipeline.set_state(Gst.State.NULL)

    def _stamp_s(self, sample: Any) -> float:
        now_s = time.monotonic()
        running_ns = sample.get_segment().to_running_time(Gst.Format.TIME, sample.get_buffer().pts)
        if running_ns == Gst.CLOCK_TIME_NONE:
            return now_s
        age_s: float = now_s - (self._pipeline.get_base_time() + running_ns) / Gst.SECOND
        if age_s > STALE_S:
            raise CameraError(SLOW, f"frames come {age_s:.0f} s after their time stamps; lower the size or the rate")
        return now_s - max(0, age_s)

    def _lock_v4l2(self) -> None:
        """Again, now that it streams: some webcams choose an exposure of their own as they start."""
        source = self._pipeline.get_by_name(SOURCE)
        _set(source, "extra-controls", self._controls)
        self._controls = None
        v4l2.check_exposure(source.get_property("device-fd"), self._exposure)

    def _adopt_aravis(self, source: Any) -> None:
        self._aravis, waiting = source, self._sink.get_property("max-buffers")
        if self._device.source.startswith("genicam://"):
            from .genicam import GenICam

            if not (camera := source.get_property("camera")):
                raise CameraError(f"no such camera answers; {self.fix}")
            self._genicam = GenICam(camera, self._device, self._exposure)
            source.set_property("features", self._genicam.features)
            waiting = min(waiting, max(ARAVIS_SPARE, ARAVIS_BYTES // self._genicam.frame_bytes))
        # It refills its buffers in turn, even those that it has lent, so the oldest must be dropped before that.
        source.set_property("num-arv-buffers", waiting + ARAVIS_SPARE)
        self._sink.set_property("max-buffers", waiting)
        self._sink.set_property("drop", True)
        self._sink.set_property("async", False)  # or a flush before the first frame leaves it paused

    def _listen_again(self) -> None:
        """aravissrc gives up after 2 s without a frame. A flush restarts it, and leaves the camera and its rows be."""
        self._aravis.send_event(Gst.Event.new_flush_start())
        self._aravis.send_event(Gst.Event.new_flush_stop(False))
        if self._genicam:
            self._genicam.check_present()

    def _check(self) -> None:
        while message := self._bus.pop_filtered(Gst.MessageType.ERROR):
            error, detail = message.parse_error()
            if message.src is self._aravis and "reason error" in (detail or ""):
                continue  # only silence, which is no fault while the belt stands
            cause = " ".join(without_secrets(error.message, self._device.source).split()).rstrip(".")
            if "not-negotiated" in (detail or ""):
                cause = "the camera has no such size, rate or format"
            raise CameraError(f"{cause}; {self.fix}")


def _set(element: Any, name: str, value: object) -> None:
    if not (spec := element.find_property(name)):
        raise EdgesortError(f"this {element.get_factory().get_name()} has no {name}; upgrade it, or use gst://")
    if spec.value_type == GObject.TYPE_STRING:
        element.set_property(name, value)
    else:
        Gst.util_set_object_arg(element, name, str(value))
