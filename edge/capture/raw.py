"""Uncompressed frames as pictures: packed colour, Bayer mosaics, samples of more than 8 bits, and YUV."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..images import Image, depth_of, to_8_bits
from .frame import CameraError

# Samples a pixel, and the way to BGR. A mosaic goes by its first two pixels; edge-aware filling keeps more of a spot.
PACKED = {
    "RG": (1, cv2.COLOR_BayerRGGB2BGR_EA),
    "BG": (1, cv2.COLOR_BayerBGGR2BGR_EA),
    "GR": (1, cv2.COLOR_BayerGRBG2BGR_EA),
    "GB": (1, cv2.COLOR_BayerGBRG2BGR_EA),
    "Mono": (1, cv2.COLOR_GRAY2BGR),
    "BGR": (3, None),
    "RGB": (3, cv2.COLOR_RGB2BGR),
    **dict.fromkeys(["BGRx", "BGRA"], (4, cv2.COLOR_BGRA2BGR)),
    **dict.fromkeys(["RGBx", "RGBA"], (4, cv2.COLOR_RGBA2BGR)),
}
# Where Y, U, the next Y and V lie in a pair of pixels.
YUV_422 = {"YUY2": ((0, 1, 2, 3), cv2.COLOR_YUV2BGR_YUY2), "UYVY": ((1, 0, 3, 2), cv2.COLOR_YUV2BGR_UYVY)}
YUV_FORMATS = (*YUV_422, "NV12", "I420")
BT_601 = (0.299, 0.114)  # red's and blue's shares of brightness


class Plane(NamedTuple):
    offset: int
    stride: int

    def view(self, data: Image, shape: tuple[int, int, int], sample: str = "u1") -> NDArray[Any]:
        size = np.dtype(sample).itemsize
        if data.size < self.offset + (shape[0] - 1) * self.stride + shape[1] * shape[2] * size:
            raise CameraError("a frame was cut short")
        return np.ndarray(shape, sample, data, self.offset, (self.stride, shape[2] * size, size))


@dataclass
class PackedFormat:
    colours: str  # a key of PACKED
    shape: tuple[int, int]
    sample: str = "u1"  # as numpy spells it
    bits: int | None = 8  # None: 12, until a frame shows that it is 16
    gains: list[float] | None = None  # red and blue

    def develop(self, data: Image, planes: Sequence[Plane] = ()) -> Image:
        channels, code = PACKED[self.colours]
        row_bytes = self.shape[1] * channels * np.dtype(self.sample).itemsize
        plane = planes[0] if planes else Plane(0, -(-row_bytes // 4) * 4)  # as GStreamer pads its rows
        values = plane.view(data, (*self.shape, channels), self.sample)
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        # No finer guess: an empty belt is dark, and its picture must not dim when the first item comes.
        if not self.bits and depth_of([values]) > 12:
            self.bits = 16
        picture = to_8_bits(values, self.bits or 12)
        if channels == 1:  # OpenCV's edge-aware filling misreads padded rows
            picture = np.ascontiguousarray(picture)
        picture = picture.copy() if code is None else cv2.cvtColor(picture, code)
        return cv2.transform(picture, np.diag([self.gains[1], 1, self.gains[0]])) if self.gains else picture


class YuvFormat:
    """OpenCV converts ten times as fast as GStreamer, but only from BT.601. Other frames go through a matrix."""

    def __init__(self, name: str, shape: tuple[int, int], shares: tuple[float, float], full_range: bool) -> None:
        self._name, self._shape = name, shape
        self._to_bgr = np.linalg.inv(_encoding(shares, full_range))[2::-1].copy()
        self._is_601 = not full_range and np.allclose(shares, BT_601, atol=0.002)

    def develop(self, data: Image, planes: Sequence[Plane]) -> Image:
        rows, columns = self._shape
        if self._name in YUV_422:
            (y, u, next_y, v), code = YUV_422[self._name]
            pairs = planes[0].view(data, (rows, columns // 2, 4))
            if self._is_601:
                return cv2.cvtColor(pairs.reshape(rows, columns, 2), code)
            parts = cv2.split(pairs)
            luma, chroma = cv2.merge([parts[y], parts[next_y]]).reshape(rows, columns), [parts[u], parts[v]]
        else:
            luma = planes[0].view(data, (rows, columns, 1))
            chroma = [plane.view(data, (rows // 2, columns // 2, 2 // len(planes[1:]))) for plane in planes[1:]]
            if self._is_601:
                return cv2.cvtColorTwoPlane(np.ascontiguousarray(luma), cv2.merge(chroma), cv2.COLOR_YUV2BGR_NV12)
            chroma = [each for part in chroma for each in cv2.split(part)]
        # Each sample serves two pixels of a row, and in 4:2:0 two rows.
        wide = (cv2.merge([each, each]).reshape(-1, columns).repeat(rows // len(each), axis=0) for each in chroma)
        return cv2.transform(cv2.merge([luma, *wide]), self._to_bgr)


def _encoding(shares: tuple[float, float], full_range: bool) -> NDArray[np.float64]:
    """From R, G, B, 1 to Y, U, V, 1."""
    red, blue = shares
    luma = np.array([red, 1 - red - blue, blue])
    u, v = (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)
    black, white, span = (0, 1.0, 1.0) if full_range else (16, 219 / 255, 224 / 255)
    return np.array([[*white * luma, black], [*span * u, 128], [*span * v, 128], [0, 0, 0, 1]])


def format_of_caps(name: str, shape: tuple[int, int], bit_depth: int | None) -> PackedFormat | None:
    """For a GStreamer format that is one of these. Its 16-bit formats may hold fewer bits."""
    if name in PACKED:
        return PackedFormat(name, shape)
    if not (match := re.fullmatch(r"(rggb|bggr|grbg|gbrg|gray)(?:8|(10|12|14|16)_?([lb]e))?", name.lower())):
        return None
    colours = "Mono" if match[1] == "gray" else match[1][:2].upper()
    if not match[2]:
        return PackedFormat(colours, shape)
    bits = bit_depth or (None if match[2] == "16" else int(match[2]))
    return PackedFormat(colours, shape, "<u2" if match[3] == "le" else ">u2", bits)


def format_of_genicam(name: str, shape: tuple[int, int], gains: list[float] | None) -> PackedFormat | None:
    """For a PixelFormat whose samples fill whole bytes."""
    if not (match := re.fullmatch(r"(?:Bayer)?(RG|BG|GR|GB|Mono|RGB|BGR)(8|10|12|14|16)|(RGB|BGR)(8)Packed", name)):
        return None
    bits = int(match[2] or match[4])
    return PackedFormat(match[1] or match[3], shape, "u1" if bits == 8 else "<u2", bits, gains)
