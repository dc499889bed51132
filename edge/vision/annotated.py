"""Videos with decisions drawn on them: a line's, and the demo's."""

import os
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import EdgesortError
from ..images import Image
from .lettering import Colour, write_text

CODECS = {".mp4": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
KEPT_BGR, REJECT_BGR, UNSURE_BGR, ROUTED_BGR = (90, 230, 90), (60, 60, 255), (0, 170, 255), (255, 200, 60)
LARGE_ROWS = 4  # of text


def colour_of(*, unsure: bool, reject: bool, ejected: bool) -> Colour:
    return UNSURE_BGR if unsure else REJECT_BGR if reject else ROUTED_BGR if ejected else KEPT_BGR


def mark(picture: Image, outline: NDArray[np.floating], colour: Colour, words: list[str], text_px: int) -> None:
    """Outline an item, with `words` in rows: below it or, if it is large, on it, where they can't be a neighbour's."""
    points = outline.round().astype(np.int32)
    cv2.polylines(picture, [points], True, colour, max(2, text_px // 8), cv2.LINE_AA)
    (x, y, width, height), row_px = cv2.boundingRect(points), round(1.3 * text_px)
    if min(width, height) >= LARGE_ROWS * row_px:
        x, y = x + width // 4, y - round((len(words) + 0.5) * row_px)
    blue, green, red = (channel // 2 for channel in colour)
    for row, text in enumerate(words):
        write_text(picture, text, x, y + height + 2 + row * row_px, text_px, (blue, green, red))


class VideoFile:
    def __init__(self, path: Path, fps: float) -> None:
        """Checks that it can be written, but leaves what it holds until the first picture."""
        self._path, self._fps, self.frames = path, fps, 0
        self._writer: cv2.VideoWriter | None = None
        if path.suffix.lower() not in CODECS or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise EdgesortError(f"{path}: can't be written; name an .mp4, .mkv or .avi file in a folder that exists")
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # our message says it better

    def write(self, picture: Image) -> None:
        """All are of one size, with even sides."""
        if not self._writer:
            codec = cv2.VideoWriter.fourcc(*CODECS[self._path.suffix.lower()])
            size = picture.shape[1], picture.shape[0]
            self._writer = cv2.VideoWriter(str(self._path.absolute()), cv2.CAP_FFMPEG, codec, self._fps, size)
        self._writer.write(picture)
        self.frames += 1

    def close(self) -> None:
        """OpenCV says nothing of a full disk, so the video's end is read back."""
        if not self._writer:
            raise EdgesortError(f"{self._path}: not written, since no picture came")
        self._writer.release()
        video = cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG)
        video.set(cv2.CAP_PROP_POS_FRAMES, max(0, self.frames - 2))
        if video.get(cv2.CAP_PROP_FRAME_COUNT) < self.frames - 1 or not video.grab():
            raise EdgesortError(f"{self._path}: not written whole; the disk may be full")
