"""A labelled photo, whatever format its labels came in."""

import math
import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edge.images import SUFFIXES, Image, read_image
from edge.vision.boxes import Floats


def _tidied(label: str | None) -> str:
    """One spelling for names that look the same: accents are joined, and no-break and full-width spaces made plain."""
    text = unicodedata.normalize("NFC", "" if label is None else str(label))
    return "".join(" " if unicodedata.category(char) == "Zs" else char for char in text).strip()


@dataclass(frozen=True)
class Shape:
    label: str
    points: Floats  # [N, 2]: x, y in pixels; an outline, or the four corners of a box, which may be turned
    outlined: bool

    @classmethod
    def from_outline(cls, label: str, points: ArrayLike) -> "Shape":
        corners = np.array(points, np.float32).reshape(-1, 2)
        if len(corners) < 3:
            raise ValueError(f"the outline of a {label!r} has fewer than three points")
        is_box = all(len(set(values)) <= 2 for values in corners.T)  # converters write boxes as outlines, too
        if len(corners) == 4:  # and turned boxes, whose diagonals halve each other
            is_box |= np.abs(corners[::2].sum(0) - corners[1::2].sum(0)).max() < 0.02 * np.ptp(corners, axis=0).max()
        return cls(_tidied(label), corners, outlined=not is_box)

    @classmethod
    def from_ellipse(cls, label: str, centre: ArrayLike, radii: ArrayLike) -> "Shape":
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        return cls.from_outline(label, np.c_[np.cos(angles), np.sin(angles)] * radii + centre)

    @classmethod
    def from_box(cls, label: str, x1: float, y1: float, x2: float, y2: float) -> "Shape":
        return cls(_tidied(label), np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], np.float32), outlined=False)

    @classmethod
    def from_centre(cls, label: str, x: float, y: float, width: float, height: float) -> "Shape":
        return cls.from_box(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    def turned(self, angle_deg: float) -> "Shape":
        """Clockwise about its centre, as labelling tools turn a box."""
        if not angle_deg:
            return self
        cos, sin, centre = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg)), self.points.mean(0)
        return replace(self, points=(self.points - centre) @ np.array([[cos, sin], [-sin, cos]], np.float32) + centre)

    @property
    def box(self) -> Floats:
        return np.concatenate([self.points.min(0), self.points.max(0)])


@dataclass(frozen=True)
class Annotations:
    """What a label file says of one picture."""

    picture: Path  # a hint: its stem is the picture's, and its folders tell namesakes apart
    shapes: list[Shape]
    size_px: tuple[int, int] | None = None  # width and height, where the file states them
    relative: bool = False  # points are in shares of the picture's size
    usually_upright: bool = True  # whether the tool applies EXIF rotation, for when the size can't tell
    subset: str = ""  # such as "train", where the file says


def named_in(source: Path, name: str) -> Path:
    """The hint for a picture that a file of many pictures' labels names, by any system's path."""
    path = source.with_suffix("").joinpath(*re.split(r"[\\/:]", name))
    return path if path.suffix.lower() in SUFFIXES else path.with_name(f"{path.name}.jpg")


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """Tools write 0 for a size that they could not read."""
    size_px = round(float(width or 0)), round(float(height or 0))
    return size_px if all(size_px) else None


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path
    size_px: tuple[int, int]  # width and height of the picture that the shapes were drawn on
    upright: bool  # whether that picture had its EXIF rotation applied
    shapes: list[Shape]

    @property
    def truth(self) -> tuple[str, ...]:
        """Two people's boxes on one picture never match exactly, but their items should."""
        return tuple(sorted(shape.label for shape in self.shapes))

    def read(self, short_side_px: int | None = None) -> Image:
        return read_image(self.path, short_side_px=short_side_px, upright=self.upright)
