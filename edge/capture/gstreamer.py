"""One run of a GStreamer pipeline, and its buffers as pictures. All that touches PyGObject is here."""

import ctypes
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..errors import EdgesortError
from ..images import MAX_PIXELS, Image, decode_image
from .frame import CameraError
from .plans import SOURCE, plan_for, without_secrets
from .settings import Device

# GStreamer brings in libunwind, whose symbols would replace GCC's in every library that is loaded later. A C++
# exception there, such as a back end's error, then kills the process. The first to be loaded wins.
ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)

try:
    import gi

    gi.require_version("Gst", "1.0")
    gi.require_version("GstVideo", "1.0")
    from gi.repository import GLib, GObject, Gst, GstVideo
except (ImportError, ValueError) as error:
    raise EdgesortError(
        "live cameras need GStreamer: run `sudo apt install python3-gi gir1.2-gst-plugins-base-1.0 "
        "gstreamer1.0-plugins-good`, and use a virtual environment made with --system-site-packages"
    ) from error

Gst.init([])

SINK = "edgesort_sink"
SINK_STRIPS = 64
STALE_S = 5.0
# Bytes a pixel, and the way to BGR. GStreamer converts the rest, since OpenCV knows only one of YUV's colour spaces.
PACKED = {
    "BGR": (3, None),
    "BGRx": (4, cv2.COLOR_BGRA2BGR),
    "RGB": (3, cv2.COLOR_RGB2BGR),
    "GRAY8": (1, cv2.COLOR_GRAY2BGR),
}


class Grab(NamedTuple):
    stamp_s: float  # on the monotonic clock
    load: Callable[[], Image]


class Mode(NamedTuple):
    shape: tuple[int, int]
    fps: float  # 0 if the source does not say


class Installed:
    def has(self, element: str, property_name: str | None = None) -> bool:
        if not (factory := Gst.ElementFactory.find(element)):
            return False
        return not property_name or factory.create(None).find_property(property_name) is not None

    def libcamera_names(self) -> list[str]:
        provider = Gst.DeviceProviderFactory.get_by_name("libcameraprovider")
        return [camera.get_display_name() for camera in provider.get_devices()] if provider else []


class Pipeline:
    def __init__(self, device: Device, *, lossless: bool) -> None:
        self._source, plan = device.source, plan_for(device, Installed())
        self.fix = plan.fix
        queue = f"max-buffers={SINK_STRIPS}" if lossless else "max-buffers=1 drop=true"
        sink = f'appsink name={SINK} caps="video/x-raw;image/jpeg" sync=false enable-last-sample=false {queue}'
        try:
            self._pipeline = Gst.parse_launch_full(f"{plan.description} ! {sink}", None, Gst.ParseFlags.FATAL_ERRORS)
        except GLib.Error as error:
            cause = without_secrets(error.message, self._source)
            raise EdgesortError(f"GStreamer can't build its pipeline: {cause}") from None
        self._sink, self._bus = self._pipeline.get_by_name(SINK), self._pipeline.get_bus()
        for name, value in plan.properties.items():
            _set(self._pipeline.get_by_name(SOURCE), name, value)
        for element in self._pipeline.children:
            if element.find_property("do-timestamp"):  # else a GigE source follows the camera's clock, which drifts
                element.set_property("do-timestamp", True)
        self._pipeline.use_clock(Gst.SystemClock.obtain())  # the same as time.monotonic()

    def start(self) -> None:
        paused = self._pipeline.set_state(Gst.State.PAUSED)
        if paused in (Gst.StateChangeReturn.SUCCESS, Gst.StateChangeReturn.ASYNC):
            raise EdgesortError("not a live source; add is-live=true to it, or give a file's path as the source")
        if Gst.StateChangeReturn.FAILURE in (paused, self._pipeline.set_state(Gst.State.PLAYING)):
            self._check()
            raise CameraError(f"the camera did not start; {self.fix}")

    def mode(self) -> Mode | None:
        """Known before the first frame, once the source has agreed to it."""
        caps = self._sink.get_static_pad("sink").get_current_caps()
        if not (info := caps and GstVideo.VideoInfo.new_from_caps(caps)):
            return None
        if info.width * info.height > MAX_PIXELS:
            raise EdgesortError(f"its frames have more than the limit of {MAX_PIXELS // 10**6} megapixels")
        return Mode((info.height, info.width), info.fps_n / info.fps_d)

    def pull(self, timeout_s: float) -> Grab | None:
        sample = self._sink.emit("try-pull-sample", round(timeout_s * Gst.SECOND))
        if sample is None or self._bus.have_pending():  # messages pile up unless they are read
            self._check()
        if sample is None:
            if self._sink.get_property("eos"):  # how Argus reports a missing camera
                raise CameraError(f"the stream ended; {self.fix}")
            return None
        buffer, stamp_s = sample.get_buffer(), time.monotonic()
        running_ns = sample.get_segment().to_running_time(Gst.Format.TIME, buffer.pts)
        if running_ns != Gst.CLOCK_TIME_NONE:
            age_s = stamp_s - (self._pipeline.get_base_time() + running_ns) / Gst.SECOND
            if age_s > STALE_S:
                raise CameraError(f"frames come {age_s:.0f} s after their time stamps; lower the size or the rate")
            stamp_s -= max(0, age_s)
        # Copied, since cameras lend only a few buffers, and stall while those are held.
        return Grab(stamp_s, partial(picture_of, buffer.copy_deep(), sample.get_caps()))

    def close(self) -> None:
        """Argus stays shut to everyone if this is skipped."""
        self._pipeline.set_state(Gst.State.NULL)

    def _check(self) -> None:
        if message := self._bus.pop_filtered(Gst.MessageType.ERROR):
            error, detail = message.parse_error()
            cause = " ".join(without_secrets(error.message, self._source).split()).rstrip(".")
            if "not-negotiated" in (detail or ""):
                cause = "the camera has no such size, rate or format"
            raise CameraError(f"{cause}; {self.fix}")


def picture_of(buffer: Any, caps: Any) -> Image:
    info = GstVideo.VideoInfo.new_from_caps(caps)
    if not info or info.finfo.format == GstVideo.VideoFormat.ENCODED:
        return decode_image(buffer.extract_dup(0, buffer.get_size()))
    if info.finfo.name not in PACKED:
        if buffer.get_size() < info.size:
            raise CameraError("a frame was cut short")
        try:
            wanted = Gst.Caps.from_string("video/x-raw,format=BGR")
            sample = GstVideo.video_convert_sample(Gst.Sample.new(buffer, caps, None, None), wanted, 5 * Gst.SECOND)
        except GLib.Error as error:
            raise CameraError(f"a {info.finfo.name} frame can't be converted: {error.message}") from error
        return picture_of(sample.get_buffer(), sample.get_caps())
    layout, (depth, code) = GstVideo.buffer_get_video_meta(buffer) or info, PACKED[info.finfo.name]
    data = buffer.extract_dup(0, buffer.get_size())
    try:
        rows: Image = np.ndarray(
            (info.height, info.width, depth), np.uint8, data, layout.offset[0], (layout.stride[0], depth, 1)
        )
    except (TypeError, ValueError) as error:
        raise CameraError("a frame was cut short") from error
    return rows.copy() if code is None else cv2.cvtColor(rows, code)


def _set(element: Any, name: str, value: object) -> None:
    if not (spec := element.find_property(name)):
        raise EdgesortError(f"this {element.get_factory().get_name()} has no {name}; upgrade it, or use gst://")
    if spec.value_type == GObject.TYPE_STRING:
        element.set_property(name, value)
    else:
        Gst.util_set_object_arg(element, name, str(value))
