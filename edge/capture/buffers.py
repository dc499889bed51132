"""GStreamer's buffers as pictures."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ..errors import EdgesortError
from ..images import Image, decode_image
from .bindings import GLib, Gst, GstVideo, mapped
from .frame import CameraError
from .raw import YUV_FORMATS, PackedFormat, Plane, YuvFormat, format_of_caps


def shape_of(caps: Any) -> tuple[int, int]:
    """Zero where the caps do not say."""
    fields = caps.get_structure(0)
    return fields.get_int("height")[1], fields.get_int("width")[1]


class BufferReader:
    def __init__(self, caps: Any, bit_depth: int | None = None, known: PackedFormat | None = None) -> None:
        """`known` overrules the caps."""
        self.caps, fields, shape = caps, caps.get_structure(0), shape_of(caps)
        self._is_jpeg, name = fields.get_name() == "image/jpeg", fields.get_string("format") or ""
        self._info = GstVideo.VideoInfo.new_from_caps(caps) if fields.get_name() == "video/x-raw" else None
        self._format: PackedFormat | YuvFormat | None = known or format_of_caps(name, shape, bit_depth)
        self._planes: list[Plane] = []
        self._picture_bytes = 3 * shape[0] * shape[1]
        if not self._format and self._info and name in YUV_FORMATS and not (shape[0] | shape[1]) & 1:
            colours = self._info.colorimetry
            stated, red, blue = GstVideo.video_color_matrix_get_Kr_Kb(colours.matrix)
            if stated:
                self._format = YuvFormat(name, shape, (red, blue), int(colours.range) == 1)  # 0 to 255
                self._planes = _planes(self._info, self._info.finfo.n_planes)

    def take(self, buffer: Any) -> Callable[[], Image]:
        """Cameras lend only a few buffers, and stall while those are held. So it is copied, in its smaller form."""
        if self._is_jpeg:
            return partial(decode_image, buffer.extract_dup(0, buffer.get_size()))
        if not self._format:
            return partial(self._convert, buffer.copy_deep())
        meta = GstVideo.buffer_get_video_meta(buffer)
        planes = _planes(meta, meta.n_planes) if meta else self._planes
        with mapped(buffer) as data:
            if data.size >= self._picture_bytes:
                with suppress(EdgesortError):  # the reader hears of it, as it loads the copy
                    picture = self._format.develop(data, planes)
                    return lambda: picture
            return partial(self._format.develop, data.copy(), planes)

    def _convert(self, buffer: Any) -> Image:
        """The slow way, for rare formats."""
        if not self._info or buffer.get_size() < self._info.size:
            raise CameraError("a frame was cut short, or its format is not known")
        try:
            given, wanted = (
                Gst.Sample.new(buffer, self.caps, None, None),
                Gst.Caps.from_string("video/x-raw,format=BGR"),
            )
            sample = GstVideo.video_convert_sample(given, wanted, 5 * Gst.SECOND)
        except GLib.Error as error:
            raise CameraError(f"a {self._info.finfo.name} frame can't be converted: {error.message}") from error
        return BufferReader(sample.get_caps()).take(sample.get_buffer())()


def _planes(layout: Any, count: int) -> list[Plane]:
    return list(map(Plane, layout.offset[:count], layout.stride[:count]))
