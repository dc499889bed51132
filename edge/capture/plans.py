"""The GStreamer pipeline for each kind of camera. Users' text goes into properties, never into its description."""

import re
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Protocol
from urllib.parse import unquote

from ..errors import EdgesortError
from .exposure import Exposure
from .settings import Device

SOURCE = "edgesort_source"
CSI_SIZE_PX, CSI_FPS = (1280, 720), 30.0
V4L2_STEP_US = 100
SETTLING_FRAMES = 6  # a sensor takes a few to obey a new exposure
WHITE_BALANCE_K = 5500
COLOUR_GAINS = [1.8, 1.6]
RTSP_BUFFER_MS = 30
# Argus has presets, not a temperature.
ARGUS_WHITE_K = {"incandescent": 2700, "fluorescent": 4000, "daylight": 5500, "cloudy-daylight": 6500, "shade": 7500}
SIZE_KEYS = ("width_px", "height_px")
IMAGING_KEYS = (*SIZE_KEYS, "exposure_us", "gain", "white_balance_k", "colour_gains", "focus_mm", "features")


class Elements(Protocol):
    def has(self, element: str, property_name: str | None = None) -> bool: ...

    def libcamera_names(self) -> list[str]: ...


@dataclass(frozen=True)
class PipelinePlan:
    description: str = field(repr=False)
    properties: dict[str, object] = field(repr=False)  # of the element named SOURCE
    fix: str  # for a camera that gives nothing
    exposure_us: int | None = None  # None if it is left as the camera has it
    settling_frames: int = 0


def plan_for(device: Device, installed: Elements, exposure: Exposure) -> PipelinePlan:
    scheme, _, rest = device.source.partition("://")
    if device.source.startswith("/dev/"):
        return _v4l2(device, exposure)
    if scheme in ("rtsp", "rtsps"):
        return _rtsp(device, installed)
    if scheme == "genicam" and rest:
        return _genicam(device, rest, installed, exposure)
    if scheme == "gst":
        _only(device, (), "set it in the pipeline")
        return PipelinePlan(rest, {}, "try the pipeline with gst-launch-1.0")
    if scheme != "csi" or not re.fullmatch(r"[0-9]{1,2}", rest):
        raise EdgesortError(
            "not a camera; write csi://0, /dev/video0, genicam://ADDRESS, rtsp://HOST/PATH or gst://PIPELINE"
        )
    if device.gain is not None and device.gain < 1:
        raise EdgesortError("gain is a factor on a CSI camera; make it 1 or more")
    if installed.has("nvarguscamerasrc"):
        return _argus(device, int(rest), exposure)
    if installed.has("libcamerasrc"):
        return _libcamera(device, int(rest), installed, exposure)
    raise EdgesortError("no CSI driver; install nvidia-l4t-gstreamer on a Jetson, or gstreamer1.0-libcamera on a Pi")


def _argus(device: Device, number: int, exposure: Exposure) -> PipelinePlan:
    _only(device, (*SIZE_KEYS, "exposure_us", "gain", "white_balance_k"), "a Jetson takes white_balance_k")
    exposure_ns, gain = 1000 * exposure.us, device.gain or exposure.gain
    white_k = device.white_balance_k or WHITE_BALANCE_K
    return PipelinePlan(
        f"nvarguscamerasrc name={SOURCE} ! video/x-raw(memory:NVMM),format=NV12{_csi_mode(device)} "
        "! nvvidconv ! video/x-raw,format=BGRx",
        {
            "sensor-id": number,
            "exposuretimerange": f"{exposure_ns} {exposure_ns}",
            "gainrange": f"{gain:g} {gain:g}",
            "ispdigitalgainrange": "1 1",
            "aelock": True,
            "aeantibanding": 0,
            "wbmode": min(ARGUS_WHITE_K, key=lambda preset: abs(ARGUS_WHITE_K[preset] - white_k)),
            "awblock": True,
            "tnr-mode": 0,  # temporal denoising smears whatever moves
            "ee-mode": 0,
        },
        "check the ribbon cable and that `jetson-io.py` has enabled this sensor, "
        "then run `sudo systemctl restart nvargus-daemon` and restart edgesort",
        exposure.us,
        SETTLING_FRAMES,
    )


def _libcamera(device: Device, number: int, installed: Elements, exposure: Exposure) -> PipelinePlan:
    keys = (*SIZE_KEYS, "exposure_us", "gain", "colour_gains", "focus_mm")
    _only(device, keys, "a Raspberry Pi takes colour_gains")
    if not installed.has("libcamerasrc", "exposure-time"):
        raise EdgesortError("this libcamerasrc can't lock the exposure; upgrade gstreamer1.0-libcamera")
    fix = "check the ribbon cable, the sensor's dtoverlay in config.txt, and `rpicam-hello --list-cameras`"
    names = sorted((name for name in installed.libcamera_names() if "/usb" not in name), reverse=True)
    if number >= len(names):
        raise EdgesortError(f"libcamera sees {len(names)} CSI cameras; {fix}")
    red, blue = device.colour_gains or COLOUR_GAINS
    # Later releases ignore a set exposure or gain unless its mode says so; earlier ones have no modes.
    modes = [mode for mode in ("exposure-time-mode", "analogue-gain-mode") if installed.has("libcamerasrc", mode)]
    return PipelinePlan(
        f"libcamerasrc name={SOURCE} ! video/x-raw,format=BGR{_csi_mode(device)}",
        {
            "camera-name": names[number],
            **(dict.fromkeys(modes, "manual") or {"ae-enable": False}),
            "exposure-time": exposure.us,
            "analogue-gain": device.gain or exposure.gain,
            "awb-enable": False,
            "colour-gains": f"<{red:f},{blue:f}>",
            **({"af-mode": "manual", "lens-position": 1000 / device.focus_mm} if device.focus_mm else {}),  # dioptres
        },
        fix,
        exposure.us,
        SETTLING_FRAMES,
    )


def _v4l2(device: Device, exposure: Exposure) -> PipelinePlan:
    _only(device, (*SIZE_KEYS, "exposure_us", "gain", "white_balance_k"), "a V4L2 camera takes white_balance_k")
    steps = max(1, exposure.us // V4L2_STEP_US)
    # Kernels differ in these names, and v4l2src skips those that a camera lacks. Each mode precedes its value.
    controls = {
        **dict.fromkeys(["auto_exposure", "exposure_auto"], 1),  # 1 is manual
        **dict.fromkeys(["exposure_dynamic_framerate", "exposure_auto_priority", "gain_automatic"], 0),
        "power_line_frequency": 0,  # or the exposure is rounded to the mains' period
        **dict.fromkeys(["white_balance_automatic", "white_balance_temperature_auto"], 0),
        **dict.fromkeys(["focus_automatic_continuous", "focus_auto"], 0),
        **dict.fromkeys(["exposure_time_absolute", "exposure_absolute"], steps),
        "white_balance_temperature": device.white_balance_k or WHITE_BALANCE_K,
        **({} if device.gain is None else {"gain": round(device.gain)}),
    }
    mode = _mode(device.width_px, device.height_px, device.fps)
    return PipelinePlan(
        f"v4l2src name={SOURCE} ! video/x-raw{mode};image/jpeg{mode};video/x-bayer{mode}",
        {"device": device.source, "extra-controls": ",".join(["c", *(f"{k}={v}" for k, v in controls.items())])},
        "check the cable, that you are in the video group, and `v4l2-ctl --list-formats-ext`",
        steps * V4L2_STEP_US,
        SETTLING_FRAMES,
    )


def _genicam(device: Device, name: str, installed: Elements, exposure: Exposure) -> PipelinePlan:
    """The rest is set on the camera itself: see genicam.py."""
    _only(device, (*SIZE_KEYS, "exposure_us", "gain", "colour_gains", "features"), "use colour_gains or features")
    if device.bit_depth:
        raise EdgesortError(
            'bit_depth can\'t be set on this camera; write features = ["PixelFormat=BayerRG12"] or such'
        )
    if exposure.by_row and device.fps:
        raise EdgesortError("fps can't be set on a line-scan camera; give its line rate or its trigger in features")
    if not installed.has("aravissrc"):
        raise EdgesortError("no GenICam driver; run `sudo apt install gir1.2-aravis-0.8`")
    mode = _mode(None, None, device.fps)
    return PipelinePlan(
        f"aravissrc name={SOURCE} ! video/x-raw{mode};video/x-bayer{mode}",
        {"camera-name": name},
        "check the cable, the camera's trigger, that no other program has it, and `arv-tool-0.8`",
        None if exposure.by_row else exposure.us,
    )


def _rtsp(device: Device, installed: Elements) -> PipelinePlan:
    _only(device, (), "set it in the camera's own pages")
    scheme, _, rest = device.source.partition("://")
    login, _, address = rest.rpartition("@")
    user, _, password = login.partition(":")
    # A Jetson's decoder leaves its pictures in GPU memory.
    download = "nvvidconv ! video/x-raw,format=BGRx" if installed.has("nvvidconv") else "video/x-raw"
    return PipelinePlan(
        f"rtspsrc name={SOURCE} ! application/x-rtp,media=video ! decodebin ! {download}",
        {"location": f"{scheme}://{address}", "latency": RTSP_BUFFER_MS, "protocols": "tcp"}
        | ({"user-id": unquote(user), "user-pw": unquote(password)} if login else {}),
        "check the address, the login and the network",
    )


def without_secrets(text: str, source: str) -> str:
    """GStreamer's messages quote addresses and properties."""
    secrets = re.findall(r"://[^:/@\s]*:(\S+)@", source)
    secrets += re.findall(r"""(?i)(?:pw|pass|secret|token|key)[\w-]*\s*=\s*("[^"]+|'[^']+|[^\s&]+)""", source)
    for secret in sorted((each.lstrip("\"'") for each in secrets), key=len, reverse=True):
        text = text.replace(secret, "***").replace(unquote(secret), "***")
    return re.sub(r"\w+://\S+", "the address", text)


def _only(device: Device, keys: tuple[str, ...], instead: str) -> None:
    for key in IMAGING_KEYS:
        if key not in keys and getattr(device, key) is not None:
            raise EdgesortError(f"{key} can't be set on this camera; remove it ({instead})")


def _csi_mode(device: Device) -> str:
    return _mode(device.width_px or CSI_SIZE_PX[0], device.height_px or CSI_SIZE_PX[1], device.fps or CSI_FPS)


def _mode(width_px: int | None, height_px: int | None, fps: float | None) -> str:
    rate = fps and "{}/{}".format(*Fraction(fps).limit_denominator(1001).as_integer_ratio())
    fields = {"width": width_px, "height": height_px, "framerate": rate}
    return "".join(f",{key}={value}" for key, value in fields.items() if value)
