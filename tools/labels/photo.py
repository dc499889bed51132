"""A labelled photo, whatever format its labels came in."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edge.images import Image, read_image
from edge.vision.boxes import Floats


@dataclass(frozen=True)
class Shape:
    label: str
    points: Floats  # [N, 2]: x, y in pixels; an outline, or the four corners of a box
    outlined: bool

    @classmethod
    def from_outline(cls, label: str, points: ArrayLike) -> "Shape":
        corners = np.array(points, np.float32).reshape(-1, 2)
        if len(corners) < 3:
            raise ValueError(f"the outline of a {label!r} has fewer than three points")
        is_box = all(len(set(values)) <= 2 for values in corners.T)  # converters write boxes as outlines, too
        return cls(label.strip(), corners, outlined=not is_box)

    @classmethod
    def from_box(cls, label: str, x1: float, y1: float, x2: float, y2: float) -> "Shape":
        return cls(label.strip(), np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], np.float32), outlined=False)

    @property
    def box(self) -> Floats:
        return np.concatenate([self.points.min(0), self.points.max(0)])


@dataclass(frozen=True)
class Sheet:
    """What a label file says of one picture."""

    picture: Path  # a hint: its stem is the picture's, and its folders tell namesakes apart
    shapes: list[Shape]
    size_px: tuple[int, int] | None = None  # width and height, where the file states them
    relative: bool = False  # points are in shares of the picture's size
    usually_upright: bool = True  # whether the tool applies EXIF rotation, for when the size can't tell


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path
    size_px: tuple[int, int]  # width and height of the picture that the shapes were drawn on
    upright: bool  # whether that picture had its EXIF rotation applied
    shapes: list[Shape]

    def read(self, short_side_px: int | None = None) -> Image:
        return read_image(self.path, short_side_px=short_side_px, upright=self.upright)
