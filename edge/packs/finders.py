"""Finding: from a picture of a belt to the things on it. What each thing is, a `Task` judges afterwards."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from ..images import Image
from ..vision.blob import Blob
from ..vision.boxes import Floats
from ..vision.outline import outline_in_box
from ..vision.segment import Segmenter

Box = tuple[float, float, float, float]


@dataclass
class Found:
    """The things in one picture, in its pixels. A finder adds their outlines or their scores if it has them."""

    picture: Image
    boxes: list[Box]
    outlines: list[Blob] | None = None
    scores: Floats | None = None

    @classmethod
    def of(cls, picture: Image, blobs: list[Blob]) -> "Found":
        return cls(picture, [blob.box for blob in blobs], blobs)

    @cached_property
    def blobs(self) -> list[Blob]:
        """Outlining a box takes time, so ask only after `only` has left the things that matter."""
        return self.outlines or [outline_in_box(self.picture, box) for box in self.boxes]

    def only(self, indices: list[int]) -> "Found":
        outlines = self.outlines and [self.outlines[i] for i in indices]
        scores = None if self.scores is None else self.scores[indices]
        return Found(self.picture, [self.boxes[i] for i in indices], outlines, scores)


class Finder(Protocol):
    """One for each camera, since it may learn from one picture to the next."""

    def find(self, picture: Image, min_score: float) -> Found:
        """`min_score` is the line's threshold at the moment, for a finder that scores what it finds."""

    def is_belt(self, picture: Image, blob: Blob) -> bool:
        """Whether a thing in the latest picture could be the belt itself."""


class ColourFinder:
    """Finds what differs in colour from the belt."""

    def __init__(self, min_length_px: float, sideways: bool) -> None:
        self.segmenter = Segmenter(min_length_px, sideways=sideways)

    def find(self, picture: Image, min_score: float) -> Found:
        return Found.of(picture, self.segmenter.find(picture))

    def is_belt(self, picture: Image, blob: Blob) -> bool:
        return self.segmenter.is_sheen(picture, blob)
