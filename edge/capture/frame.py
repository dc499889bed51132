"""What cameras and recordings give the line."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from ..errors import Cause, EdgesortError
from ..images import Image

# What an operator is told of a running camera.
SILENT = Cause("camera_silent", "the camera sends no pictures; check its cable and its power, or call maintenance")
SLOW = Cause("camera_slow", "the unit can't keep up with the camera; call maintenance if it happens again")
GARBLED = Cause("camera_garbled", "the camera's pictures arrive damaged; check its cable, or call maintenance")


class CameraError(EdgesortError):
    """A frame that did not come, or that shows nothing."""

    def __init__(self, message: str, detail: str | None = None) -> None:
        """`detail` is for an engineer, where `message` is for an operator."""
        super().__init__(message)
        self.detail = detail or message


@dataclass(slots=True)
class Frame:
    """Pixels are fetched on demand, since most frames of an area camera are never looked at."""

    capture_s: float  # of a line-scan strip's last row
    load: Callable[[], Image]  # may raise EdgesortError; a broken frame still keeps its place in time
    travel_mm: float | None = None  # a recording knows; otherwise the belt is asked

    @classmethod
    def of(cls, capture_s: float, content: Image | EdgesortError, travel_mm: float | None = None) -> "Frame":
        def load() -> Image:
            if isinstance(content, EdgesortError):
                raise content
            return content

        return cls(capture_s, load, travel_mm)


class Source(Protocol):
    shape: tuple[int, int]  # of the first frame: rows, columns
    period_s: float  # between frames

    def frames(self, origin_s: float) -> Iterator[Frame]:
        """A live camera counts its times from `origin_s` on the monotonic clock; a recording from its start."""

    def close(self) -> None: ...
