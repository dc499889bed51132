"""Reading a V4L2 camera's exposure back: drivers clamp it, and v4l2src skips a missing control without a word."""

import fcntl
import math
import struct

from ..errors import EdgesortError
from .exposure import Exposure
from .plans import V4L2_STEP_US

# From linux/videodev2.h and linux/v4l2-controls.h.
VIDIOC_G_CTRL = 0xC008561B
EXPOSURE_AUTO, EXPOSURE_ABSOLUTE = 0x009A0901, 0x009A0902
MANUAL, SHUTTER_PRIORITY = 1, 2
CONTROL = struct.Struct("Ii")


def check_exposure(descriptor: int, exposure: Exposure) -> None:
    if math.isinf(exposure.max_us):
        return
    steps = _control(descriptor, EXPOSURE_ABSOLUTE)
    if steps is None or _control(descriptor, EXPOSURE_AUTO) not in (None, MANUAL, SHUTTER_PRIORITY):
        raise EdgesortError(
            f"its exposure can't be locked, and this belt needs {int(exposure.max_us)} µs or less; "
            "set that by the camera's own controls, and use gst://v4l2src"
        )
    exposure.check(steps * V4L2_STEP_US, "the camera's shortest exposure", "use a camera that can do")


def _control(descriptor: int, number: int) -> int | None:
    try:
        return int(CONTROL.unpack(fcntl.ioctl(descriptor, VIDIOC_G_CTRL, CONTROL.pack(number, 0)))[1])
    except OSError:
        return None
