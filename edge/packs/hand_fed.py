"""Grading a photo of one item that someone has put under a camera, or saying why that can't be done."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..images import Image
from ..inference.runner import Runner
from ..vision.fit import fit_picture, resized
from ..vision.quality import is_blank, is_blurred, is_dark
from ..vision.segment import find_in_photo
from .grades import Grade, ReasonCode
from .pack import Pack
from .task import Task

Box = tuple[int, int, int, int]

IS_PRODUCT = 0.5  # the least sum of scores
DETAIL = 3  # a part of a photo, such as one fruit, still fills the input if it spans one in this many of its sides
GLANCE_PX = 128  # enough to tell an empty table from something else


@dataclass(frozen=True)
class Side:
    """The part of a photo that the model was shown, and its answer."""

    box: Box
    fitted: Image
    scores: NDArray[np.float32]

    @property
    def scale(self) -> tuple[float, float]:
        x1, y1, x2, y2 = self.box
        return (x2 - x1) / self.fitted.shape[1], (y2 - y1) / self.fitted.shape[0]


class HandFedTask(Task):
    def __init__(self, pack: Pack, runner: Runner, *more: Runner) -> None:
        super().__init__(pack, runner, *more)
        assert pack.manifest.hand_fed
        self._product = pack.manifest.hand_fed.product
        self.short_side_px: int = max(self.spec.width_px, self.spec.height_px) * DETAIL

    def _grade(self, photos: list[Image], chosen: bool) -> Grade:
        sides: list[Side] = []
        for photo in photos:
            side = self._look(photo, chosen)
            if isinstance(side, str):
                grade = Grade.refused(side, self._product)
                return Grade([], f"the other side: {grade.reason}", side, 1) if sides else grade
            sides.append(side)
        return self._grade_sides(sides).moved(sides[0].scale, sides[0].box[:2])

    def _look(self, photo: Image, chosen: bool) -> Side | ReasonCode:
        height, width = photo.shape[:2]
        # Halved as a JPEG's decoder would have, so that a full and a reduced decoding give the same answer.
        shrink = 2 ** max(0, math.floor(math.log2(min(height, width) / self.short_side_px)))
        small = resized(photo, width // shrink, height // shrink) if shrink > 1 else photo
        whole = fit_picture(small, self.spec)[0]
        if is_dark(whole):
            return "dark"
        x1, y1, x2, y2 = self._place(small, whole, chosen)
        part = small[y1:y2, x1:x2]
        fitted = whole if part.shape == small.shape else fit_picture(part, self.spec)[0]
        scores = self._scores(fitted, whole)
        if not scores.sum() >= IS_PRODUCT or is_blank(part):
            if not find_in_photo(resized(whole, GLANCE_PX, GLANCE_PX)):
                return "no_item"
            return "blurred" if is_blurred(small) else "wrong_product"
        # A small part looks soft when it is enlarged, and a plain table around a sharp item has no edges to judge.
        if is_blurred(small) and is_blurred(part):
            return "blurred"
        across, down = width / small.shape[1], height / small.shape[0]
        return Side((round(x1 * across), round(y1 * down), round(x2 * across), round(y2 * down)), fitted, scores)

    def _place(self, photo: Image, fitted: Image, chosen: bool) -> Box:
        """The part of the photo to grade. `fitted` is all of it, as an input."""
        return 0, 0, photo.shape[1], photo.shape[0]

    def _scores(self, part: Image, whole: Image) -> NDArray[np.float32]:
        """The main graph's answer, whose sum says whether this is the product. Both pictures are fitted."""
        return self.runner.run(part[None])["scores"][0]

    def _grade_sides(self, sides: list[Side]) -> Grade:
        """In the pixels of the first side's input."""
        return self._graded(sides[0].scores[None], [(0, 0, self.spec.width_px, self.spec.height_px)])
