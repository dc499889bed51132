"""GStreamer, loaded once and safely."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import EdgesortError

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

__all__ = ["GLib", "GObject", "Gst", "GstVideo", "bytes_of"]

Gst.init([])

_extract = ctypes.CDLL("libgstreamer-1.0.so.0").gst_buffer_extract
_extract.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_size_t]


def bytes_of(buffer: Any) -> NDArray[np.uint8]:
    """One copy, made without Python's lock. PyGObject's own ways make two, into bytes that can't be written."""
    data = np.empty(buffer.get_size(), np.uint8)
    _extract(hash(buffer), 0, data.ctypes.data, data.size)  # a boxed value's hash is its address
    return data
