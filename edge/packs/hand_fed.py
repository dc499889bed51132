"""Grading a photo of one item that someone has put under a camera, or saying why that can't be done."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..images import Image
from ..inference.runner import Runner
from ..vision.fit import BOX_MARGIN, fit_picture, resized
from ..vision.marbling import measure_fat, meat_region
from ..vision.masks import outlines_of
from ..vision.quality import is_blank, is_blurred, is_dark
from ..vision.segment import find_in_photo
from .defects import DefectMeter, defect_ratio
from .grades import Grade, Graded, ReasonCode
from .masks import MaskGraph
from .pack import HandFed, Pack

Box = tuple[int, int, int, int]

IS_PRODUCT = 0.5  # the least sum of scores
DETAIL = 3  # a part of a photo, such as one fruit, still fills the input if it spans one in this many of its sides
GLANCE_PX = 128  # enough to tell an empty table from something else


@dataclass(frozen=True)
class _Side:
    """The part of a photo that the model was shown, and its answer."""

    box: Box
    fitted: Image
    scores: NDArray[np.float32]

    @property
    def scale(self) -> tuple[float, float]:
        x1, y1, x2, y2 = self.box
        return (x2 - x1) / self.fitted.shape[1], (y2 - y1) / self.fitted.shape[0]


class HandGrader:
    def __init__(self, pack: Pack, settings: HandFed, runner: Runner, min_score: float) -> None:
        self._pack, self._settings, self._runner, self._min_score = pack, settings, runner, min_score
        self._spec = pack.manifest.input
        self._meter = DefectMeter(pack) if pack.manifest.defects else None
        self._fat = MaskGraph(pack, marbling.graph, 1) if (marbling := pack.manifest.marbling) else None
        self.short_side_px = max(self._spec.width_px, self._spec.height_px) * DETAIL

    def grade(self, photos: list[Image], chosen: bool) -> Grade:
        """`photos` are the item's sides. `chosen` says that the first is a region that the user chose."""
        sides: list[_Side] = []
        for photo in photos:
            side = self._look(photo, chosen)
            if isinstance(side, str):
                grade = Grade.refused(side, self._settings.product)
                return Grade([], f"the other side: {grade.reason}", side) if sides else grade
            sides.append(side)
        item = self._by_defects(sides, self._meter) if self._meter else self._by_model(sides[0])
        return Grade([item]).moved(sides[0].scale, sides[0].box[:2]) if item else Grade.refused("no_item")

    def _look(self, photo: Image, chosen: bool) -> _Side | ReasonCode:
        height, width = photo.shape[:2]
        # Halved as a JPEG's decoder would have, so that a full and a reduced decoding give the same answer.
        shrink = 2 ** max(0, math.floor(math.log2(min(height, width) / self.short_side_px)))
        small = resized(photo, width // shrink, height // shrink) if shrink > 1 else photo
        whole = fit_picture(small, self._spec)[0]
        if is_dark(whole):
            return "dark"
        x1, y1, x2, y2 = self._place(small, whole, chosen)
        part = small[y1:y2, x1:x2]
        fitted = whole if part.shape == small.shape else fit_picture(part, self._spec)[0]
        # A crop around the most fruit-like part of anything can pass for a fruit, so the whole photo has a say too.
        scores = self._runner.run(np.stack([fitted, whole] if self._meter else [fitted]))["scores"].mean(0)
        if not scores.sum() >= IS_PRODUCT or is_blank(part):
            if not find_in_photo(resized(whole, GLANCE_PX, GLANCE_PX)):
                return "no_item"
            return "blurred" if is_blurred(small) else "wrong_product"
        # A small part looks soft when it is enlarged, and a plain table around a sharp item has no edges to judge.
        if is_blurred(small) and is_blurred(part):
            return "blurred"
        across, down = width / small.shape[1], height / small.shape[0]
        return _Side((round(x1 * across), round(y1 * down), round(x2 * across), round(y2 * down)), fitted, scores)

    def _place(self, photo: Image, fitted: Image, chosen: bool) -> Box:
        """The part to grade: the fruit with a margin, as a line crops it; the meat; or else all."""
        height, width = photo.shape[:2]
        if self._meter and (fruit := self._meter.find_fruit(fitted)).any():
            corner, size = np.reshape(cv2.boundingRect(fruit), (2, 2)) / fruit.shape[::-1]
            x1, y1 = np.floor((corner - BOX_MARGIN * size).clip(0) * (width, height)).astype(int).tolist()
            x2, y2 = np.ceil((corner + (1 + BOX_MARGIN) * size).clip(0, 1) * (width, height)).astype(int).tolist()
            return x1, y1, x2, y2
        return meat_region(photo) if self._fat and not chosen else (0, 0, width, height)

    def _by_model(self, side: _Side) -> Graded:
        item = self._item(side.scores, [0, 0, self._spec.width_px, self._spec.height_px])
        if self._fat:
            fat = (self._fat.run(side.fitted[None])[0, 0] > 0.5).astype(np.uint8)
            item.measures, item.outlines = measure_fat(fat), outlines_of(fat)
        return item

    def _by_defects(self, sides: list[_Side], meter: DefectMeter) -> Graded | None:
        skins = meter.skins(np.stack([side.fitted for side in sides]))
        if not all(skin.fruit.any() for skin in skins):
            return None
        scores, measures = meter.judge(defect_ratio(skins))
        x, y, width, height = cv2.boundingRect(skins[0].fruit)
        item = self._item(scores * min(side.scores.sum() for side in sides), [x, y, x + width, y + height])
        item.measures, item.outlines = measures, outlines_of(skins[0].defects)
        return item

    def _item(self, scores: NDArray[np.float32], box: list[float]) -> Graded:
        score = float(scores.max())
        return Graded(self._pack.labels[scores.argmax()], round(score, 4), box, score < self._min_score)
