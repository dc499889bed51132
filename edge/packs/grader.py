"""Grading still photos."""

import math
from collections.abc import Sequence

from ..errors import EdgesortError
from ..images import Image, ImageError
from ..inference.runner import Runner
from ..vision.fit import fit_items, fit_picture
from ..vision.segment import find_in_photo
from .detector import detect
from .grades import Grade, Graded
from .hand_fed import HandGrader
from .pack import Pack

__all__ = ["Grade", "Graded", "Grader"]

MIN_REGION_PX = 16


class Grader:
    def __init__(self, pack: Pack, runner: Runner, min_score: float | None = None) -> None:
        """Under `min_score` a detector's boxes are left out, and a classifier's answer is marked unsure."""
        self.pack, self.runner = pack, runner
        self.min_score = pack.manifest.min_score if min_score is None else min_score
        hand_fed = pack.manifest.hand_fed
        self._by_hand = HandGrader(pack, hand_fed, runner, self.min_score) if hand_fed else None

    @property
    def short_side_px(self) -> int | None:
        """For `decode_image`: how small a photo, or the region of it to grade, may be. None if every pixel counts."""
        return self._by_hand.short_side_px if self._by_hand else None

    @property
    def takes_other_side(self) -> bool:
        return self.pack.manifest.defects is not None

    def grade(self, photo: Image, *, region: Sequence[float] | None = None, other_side: Image | None = None) -> Grade:
        """Grade `photo`, or only its `region` (x1, y1, x2, y2). `other_side` is a second photo of the same item.

        Boxes and outlines are in the pixels of `photo`. A region that misses it raises ImageError.
        """
        if other_side is not None and not self.takes_other_side:
            raise EdgesortError(f"the pack {self.pack.name} grades from one photo; leave the other side out")
        x1, y1, x2, y2 = (0, 0, None, None) if region is None else _within(photo, region)
        part = photo[y1:y2, x1:x2]
        if self._by_hand:
            grade = self._by_hand.grade([part] if other_side is None else [part, other_side], region is not None)
        else:
            items = self._detect(part) if self.pack.manifest.task == "detect" else self._classify(part)
            grade = Grade(items) if items else Grade.refused("no_item")
        return grade if region is None else grade.moved(1, (x1, y1))

    def _detect(self, photo: Image) -> list[Graded]:
        found = detect(photo, self.pack.manifest, self.runner, self.min_score)
        sure_from = self.pack.manifest.min_score
        return [self._item(index, score, box, sure_from) for box, score, index in zip(*found, strict=True)]

    def _classify(self, photo: Image) -> list[Graded]:
        spec = self.pack.manifest.input
        if spec.fit == "cutout":
            blobs = find_in_photo(photo)
            if not blobs:
                return []
            batch, boxes = fit_items(photo, blobs, spec), [blob.box for blob in blobs]
        else:
            batch, boxes = fit_picture(photo, spec)[0][None], [(0, 0, photo.shape[1], photo.shape[0])]
        scores = self.runner.run(batch)["scores"]
        return [
            self._item(row.argmax(), row.max(), box, self.min_score) for row, box in zip(scores, boxes, strict=True)
        ]

    def _item(self, index: int, score: float, box: tuple[float, ...], sure_from: float) -> Graded:
        corners = [round(float(value), 1) for value in box]
        return Graded(self.pack.labels[index], round(float(score), 4), corners, bool(score < sure_from))


def _within(photo: Image, region: Sequence[float]) -> tuple[int, int, int, int]:
    height, width = photo.shape[:2]
    if len(region) != 4 or not all(map(math.isfinite, region)):
        raise ImageError("a region is four numbers: x1, y1, x2, y2")
    x1, y1, x2, y2 = (min(max(0, round(value)), end) for value, end in zip(region, (width, height) * 2, strict=True))
    if min(x2 - x1, y2 - y1) < MIN_REGION_PX:
        raise ImageError(
            f"the region must cover {MIN_REGION_PX} pixels or more each way of this {width}x{height} picture; "
            "give its top left corner, then its bottom right"
        )
    return x1, y1, x2, y2
