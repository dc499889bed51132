"""The things that a `Task` has found in a picture, and judges afterwards."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..images import Image
from ..vision.blob import Blob
from ..vision.boxes import Floats, share_within
from ..vision.outline import outline_in_box
from ..vision.piles import is_whole_and_compact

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

    def with_strays(self, blobs: list[Blob]) -> "Found":
        """And, with no score, the whole and compact ones among `blobs` that touch none of these boxes."""
        assert self.scores is not None
        strays = [
            blob.box
            for blob in blobs
            if is_whole_and_compact(blob, self.picture) and not any(share_within(blob.box, box) for box in self.boxes)
        ]
        return Found(self.picture, self.boxes + strays, scores=np.pad(self.scores, ((0, len(strays)), (0, 0))))
