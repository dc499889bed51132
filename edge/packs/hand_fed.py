"""Grading a photo of produce that someone has put under a camera, or saying why that can't be done."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..images import Image
from ..inference.runner import Runner
from ..vision.apart import things_apart
from ..vision.fit import fit_picture, resized
from ..vision.masks import Box
from ..vision.quality import is_blank, is_blurred
from .grades import Grade, ReasonCode
from .pack import Pack
from .refusals import IS_PRODUCT, bad_light, why_nothing
from .task import Task

Part = tuple[Box, Image]

DETAIL = 3  # a part of a photo, such as one fruit, still fills the input if it spans one in this many of its sides


@dataclass(frozen=True)
class Side:
    """The part of a photo that the model was shown, and its answer."""

    box: Box
    pixels: Image
    fitted: Image
    scores: NDArray[np.float32]

    @property
    def scale(self) -> tuple[float, float]:
        x1, y1, x2, y2 = self.box
        return (x2 - x1) / self.fitted.shape[1], (y2 - y1) / self.fitted.shape[0]


def part_of(photo: Image, box: Box) -> Part:
    return box, photo[box[1] : box[3], box[0] : box[2]]


class HandFedTask(Task):
    def __init__(self, pack: Pack, runner: Runner, *more: Runner) -> None:
        super().__init__(pack, runner, *more)
        assert pack.manifest.hand_fed
        self._by_hand = pack.manifest.hand_fed
        self.short_side_px: int = max(self.spec.width_px, self.spec.height_px) * DETAIL

    def _grade(self, photos: list[Image], chosen: bool) -> Grade:
        seen: list[list[Side]] = []
        for photo in photos:
            sides = self._look(photo, chosen and not seen)
            if isinstance(sides, str):
                grade = Grade.refused(sides, self._by_hand.product)
                return Grade([], f"the other side: {grade.reason}", sides, 1) if seen else grade
            seen.append(sides)
        # Nothing says which fruit in one photo is which in another, so two photos are of the largest.
        things = [[side] for side in seen[0]] if len(seen) == 1 else [[sides[0] for sides in seen]]
        grades = [self._grade_sides(sides).moved(sides[0].scale, sides[0].box[:2]) for sides in things]
        items = [item for grade in grades for item in grade.items]
        return Grade(items) if items else Grade.refused("no_item")

    def _look(self, photo: Image, chosen: bool) -> list[Side] | ReasonCode:
        """One side of each item, largest first."""
        height, width = photo.shape[:2]
        # Halved as a JPEG's decoder would have, so that a full and a reduced decoding give the same answer.
        shrink = 2 ** max(0, math.floor(math.log2(min(height, width) / self.short_side_px)))
        small = resized(photo, width // shrink, height // shrink) if shrink > 1 else photo
        whole = fit_picture(small, self.spec)[0]
        if code := bad_light(whole):
            return code

        def accepted(parts: list[Part], least: float) -> list[Side]:
            fitted = [whole if each.shape == small.shape else fit_picture(each, self.spec)[0] for _, each in parts]
            scores = self._scores(np.stack(fitted), whole)
            sides = []
            for (box, pixels), shown, row in zip(parts, fitted, scores, strict=True):
                x1, y1, x2, y2 = map(round, np.multiply(box, (width / small.shape[1], height / small.shape[0]) * 2))
                if row.sum() >= least and not is_blank(pixels):
                    sides.append(Side((x1, y1, x2, y2), pixels, shown, row))
            return sides

        alone, several = self._places(small, whole, chosen)
        sides = accepted(several, IS_PRODUCT) if len(several) > 1 else []
        if len(sides) < 2 and not (sides := accepted([alone], self._by_hand.min_product or IS_PRODUCT)):
            return why_nothing(small)
        # A small part looks soft when it is enlarged, and a plain table around a sharp item has no edges to judge.
        blurred = all(is_blurred(each, self._by_hand.min_sharpness) for each in (small, sides[0].pixels))
        return "blurred" if blurred else sides

    def _places(self, photo: Image, fitted: Image, chosen: bool) -> tuple[Part, list[Part]]:
        """What to grade if the photo holds one item, and what may be several. `fitted` is all of it, as an input."""
        whole = (0, 0, photo.shape[1], photo.shape[0]), photo
        return whole, things_apart(photo) if self._by_hand.several else []

    def _scores(self, parts: Image, whole: Image) -> NDArray[np.float32]:
        """The main graph's answers, whose sums say whether each part is the product. All are fitted."""
        return self.runner.run(parts)["scores"]

    def _grade_sides(self, sides: list[Side]) -> Grade:
        """One item, in the pixels of its first side's input."""
        return self._graded(sides[0].scores[None], [(0, 0, self.spec.width_px, self.spec.height_px)])
