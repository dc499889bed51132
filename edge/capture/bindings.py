"""GStreamer, loaded once and safely."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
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

__all__ = ["GLib", "GObject", "Gst", "GstVideo", "mapped"]

Gst.init([])

_library = ctypes.CDLL("libgstreamer-1.0.so.0")


class _MapInfo(ctypes.Structure):
    _fields_ = (
        ("memory", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("data", ctypes.c_void_p),
        ("size", ctypes.c_size_t),
        ("private", ctypes.c_void_p * 9),
    )


@contextmanager
def mapped(buffer: Any) -> Iterator[NDArray[np.uint8]]:
    """The buffer's own bytes, which must not be kept or written. PyGObject's ways to them copy twice."""
    address, info = ctypes.c_void_p(hash(buffer)), _MapInfo()  # a boxed value's hash is its address
    if not _library.gst_buffer_map(address, ctypes.byref(info), int(Gst.MapFlags.READ)):
        raise EdgesortError("a frame's memory can't be read")
    try:
        yield np.frombuffer((ctypes.c_uint8 * info.size).from_address(info.data) if info.size else b"", np.uint8)
    finally:
        _library.gst_buffer_unmap(address, ctypes.byref(info))
