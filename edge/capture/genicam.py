"""A GenICam camera's own settings.

GStreamer's aravissrc carries the frames, and stamps them in a thread that Python can't delay. But as it starts, it
turns every trigger off and chooses a rate and an 8-bit format. `features`, which it applies last, puts them back.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gi

from ..errors import EdgesortError
from .exposure import Exposure
from .frame import CameraError
from .raw import PackedFormat, format_of_genicam
from .settings import Device

try:
    gi.require_version("Aravis", "0.8")
    from gi.repository import Aravis, GLib
except (ImportError, ValueError) as error:
    raise EdgesortError("GenICam cameras need Aravis: run `sudo apt install gir1.2-aravis-0.8`") from error

STUCK_S = 2.5  # aravissrc waits 2 s for a frame
AUTOMATICS = ("ExposureAuto", "GainAuto", "BalanceWhiteAuto")
# Each switch precedes the value that it frees. Older cameras have the names that end in Abs and Enabled.
RATES = (
    *("AcquisitionFrameRateEnable", "AcquisitionFrameRateEnabled", "AcquisitionFrameRate", "AcquisitionFrameRateAbs"),
    *("AcquisitionLineRate", "AcquisitionLineRateAbs"),
)


class GenICam:
    format: PackedFormat
    frame_bytes: int
    features: str

    def __init__(self, camera: Any, device: Device, exposure: Exposure) -> None:
        self._camera = camera
        try:
            self._set_up(device, exposure)
        except GLib.Error as error:
            raise CameraError(f"{error.message}; see what it takes with `arv-tool-0.8 features`") from None

    def check_present(self) -> None:
        """A camera that is unplugged is as silent as one that waits for its trigger."""
        try:
            self._camera.get_device().read_register(0)
        except GLib.Error:
            raise CameraError("the camera does not answer; check its cable and its power") from None

    @contextmanager
    def closing(self) -> Iterator[None]:
        """Stop aravissrc inside this. It never returns by itself while it gets only broken frames."""
        timer = threading.Timer(STUCK_S, self._stop)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            del self._camera  # it stays shut to others while anything refers to it

    def _stop(self) -> None:
        with suppress(GLib.Error):
            self._camera.stop_acquisition()

    def _set_up(self, device: Device, exposure: Exposure) -> None:
        camera = self._camera
        if camera.is_gv_device():  # root would otherwise read through a packet socket, with other delays
            camera.gv_set_stream_options(Aravis.GvStreamOption.PACKET_SOCKET_DISABLED)
        camera.stop_acquisition()  # a program that crashed leaves it streaming, and its size locked
        for text in (*(f"{name}=Off" for name in AUTOMATICS), "AcquisitionMode=Continuous"):
            self._try(text)
        if camera.is_exposure_time_available():
            low_us, _ = camera.get_exposure_time_bounds()
            own_us = min(camera.get_exposure_time(), exposure.sharp_us)
            camera.set_exposure_time(max(low_us, exposure.asked_us or (own_us if exposure.by_row else exposure.us)))
        if device.gain is not None:
            camera.set_gain(device.gain)
        sizes = [f"{name}={px}" for name, px in (("Width", device.width_px), ("Height", device.height_px)) if px]
        for text in (*sizes, *(device.features or [])):
            self._set(text)
        if camera.is_exposure_time_available():
            exposure.check(round(camera.get_exposure_time()), "the camera's exposure", "make it")
        _, _, columns, rows = camera.get_region()
        name = camera.get_pixel_format_as_string()
        if not (packed := format_of_genicam(name, (rows, columns), device.colour_gains)):
            offered = camera.dup_available_pixel_formats_as_strings()
            known = ", ".join(each for each in offered if format_of_genicam(each, (rows, columns), None))
            raise EdgesortError(f'{name} can\'t be read; add "PixelFormat=..." to features, with one of {known}')
        timing = [] if device.fps else [*self._rates(), *self._triggers()]
        self.format, self.frame_bytes = packed, camera.get_payload()
        self.features = " ".join([f"PixelFormat={name}", *timing])

    def _rates(self) -> Iterator[str]:
        for name in RATES:
            if (text := self._read(name)) and self._try(text):  # what is locked now is locked later too
                yield text

    def _triggers(self) -> Iterator[str]:
        if not self._read("TriggerSelector"):
            yield from filter(None, [self._read("TriggerMode")])
            return
        for selector in self._camera.dup_available_enumerations_as_strings("TriggerSelector"):
            if self._try(f"TriggerSelector={selector}") and self._read("TriggerMode") == "TriggerMode=On":
                yield from filter(None, [f"TriggerSelector={selector}", self._read("TriggerSource"), "TriggerMode=On"])

    def _read(self, name: str) -> str | None:
        with suppress(GLib.Error):
            if self._camera.is_feature_available(name):
                return f"{name}={self._camera.get_device().get_feature(name).get_value_as_string()}"
        return None

    def _try(self, text: str) -> bool:
        try:
            self._set(text)
        except EdgesortError:
            return False
        return True

    def _set(self, text: str) -> None:
        try:
            self._camera.get_device().set_features_from_string(text)
        except GLib.Error as error:
            raise EdgesortError(f"the camera refuses {text}: {error.message}; see `arv-tool-0.8 features`") from None
