"""Grading fruit by the share of its skin that is defective, after Zhang et al.'s mango method."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import EdgesortError
from ..images import Image
from ..inference.batching import Outputs
from ..inference.runner import Runner
from ..vision.blemishes import dark_spots, diameter_px, patches
from ..vision.masks import box_around, disc, large_parts, largest_part, outlines_of
from .grades import Grade
from .hand_fed import HandFedTask, Part, Side, part_of
from .pack import Manifest, Pack
from .task import Graph

# The doubt that a score allows a ratio: this much of it, and this much more. A choice, not a calibration.
DOUBT_SHARE, DOUBT_FLOOR = 0.15, 0.0002
LEAST_OF_LARGEST = 0.3  # a smaller part of the mask is not another fruit


class Skin(NamedTuple):
    """Masks of one side of one fruit."""

    fruit: Image
    defects: Image


def defect_ratio(sides: Sequence[Skin]) -> float:
    """The defects' area over the skin's. Both sides have one outline, so they weigh alike however near each was."""
    return float(np.mean([cv2.countNonZero(side.defects) / max(1, cv2.countNonZero(side.fruit)) for side in sides]))


def _open_curve(path: Path) -> Callable[[float], float]:
    """The rot graph takes one number and has ten weights, so it always runs as it is, on the CPU."""
    from ..inference.cpu import open_session, run_session

    session = open_session(path)
    return lambda ratio: run_session(session, {"defect_ratio": np.array([[ratio]], np.float32)})[0].item()


class DefectTask(HandFedTask):
    """The main graph says whether a thing is the product. A second outlines its defects, which say which grade."""

    takes_other_side = True

    @classmethod
    def graphs(cls, manifest: Manifest) -> list[Graph]:
        assert manifest.defects
        spec = manifest.input
        masks = Graph(manifest.defects.graph, spec, {"masks": (2, spec.height_px, spec.width_px)})
        return [*super().graphs(manifest), masks]

    def __init__(self, pack: Pack, runner: Runner, *more: Runner) -> None:
        super().__init__(pack, runner, *more)
        assert pack.manifest.defects
        self._settings = pack.manifest.defects
        rot_limits = self._settings.rot and self._settings.rot.limits
        self.limited = "rot_ratio" if rot_limits else "defect_ratio"  # the measure that decides the grade
        self.limits = rot_limits or self._settings.limits  # its highest for each label but the last
        self._rot = _open_curve(pack.folder / self._settings.rot.graph) if self._settings.rot else None

    def answer(self, inputs: Image) -> Outputs:
        scores = self.runner.run(inputs)["scores"]
        for row, skin in zip(scores, self.skins(inputs), strict=True):
            row[:] = row.sum() * skin.fruit.any() * self._weigh(self._measures([skin]), self.limits)
        return {"scores": scores}

    def skins(self, images: Image) -> list[Skin]:
        """For each input, its largest fruit and the defects on that which are more than specks."""
        skins = []
        for image, masks in zip(images, self.more[0].run(images)["masks"], strict=True):
            fruit = self._fruit(masks)[0]
            marks = patches(image, fruit, masks[1]) | dark_spots(image, fruit)
            speck = disc(self._settings.speck * diameter_px(fruit))
            skins.append(Skin(fruit, cv2.morphologyEx(marks, cv2.MORPH_OPEN, speck)))
        return skins

    def _measures(self, sides: Sequence[Skin]) -> dict[str, float]:
        ratio = defect_ratio(sides)
        return {"defect_ratio": round(ratio, 5)} | ({"rot_ratio": round(self._rot(ratio), 5)} if self._rot else {})

    def check_limits(self, limits: Sequence[float]) -> list[float]:
        """For a buyer's own."""
        if len(limits) != len(self.limits) or not all(0 <= low < high for low, high in pairwise([*limits, 1])):
            raise EdgesortError(
                f"give {len(self.limits)} limits, each larger than the one before, as shares from 0 to under 1: "
                f"the highest {self.limited} of {', then of '.join(self.pack.labels[:-1])}"
            )
        return list(limits)

    def regrade(self, measures: Mapping[str, float], limits: Sequence[float]) -> tuple[str, float, bool]:
        """The label, score and unsureness that `grade` gives a fruit with these measures, under these limits."""
        [item] = self._graded(self._weigh(measures, self.check_limits(limits))[None], [(0, 0, 0, 0)]).items
        return item.label, item.score, item.unsure

    def _weigh(self, measures: Mapping[str, float], limits: Sequence[float]) -> NDArray[np.float32]:
        """Each label's score. That whose limits hold the measure has the highest."""
        graded = measures[self.limited]
        past = np.maximum(np.array([-np.inf, *limits]) - graded, graded - np.array([*limits, np.inf]))
        weights = np.exp(-np.maximum(past - past.min(), 0) / (DOUBT_SHARE * graded + DOUBT_FLOOR))
        return (weights / weights.sum()).astype(np.float32)

    def _fruit(self, masks: NDArray[np.float32]) -> list[Image]:
        """Largest first. If there is none, there is one empty mask."""
        skin = (masks.sum(0) > 0.5).astype(np.uint8)
        return large_parts(skin, LEAST_OF_LARGEST) if self._by_hand.several else [largest_part(skin)]

    def _places(self, photo: Image, fitted: Image, chosen: bool) -> tuple[Part, list[Part]]:
        fruit = self._fruit(self.more[0].run(fitted[None])["masks"][0])
        parts = [part_of(photo, box_around(each if each.any() else 1 - each, photo)) for each in fruit]
        return parts[0], parts

    def _scores(self, parts: Image, whole: Image) -> NDArray[np.float32]:
        """A crop around the most fruit-like part of anything can pass for a fruit, so the whole photo has a say too."""
        scores = self.runner.run(np.concatenate([parts, whole[None]]))["scores"]
        return (scores[:-1] + scores[-1]) / 2

    def _grade_sides(self, sides: list[Side]) -> Grade:
        skins = self.skins(np.stack([side.fitted for side in sides]))
        if not all(skin.fruit.any() for skin in skins):
            return Grade.refused("no_item")
        measures = self._measures(skins)
        x, y, width, height = cv2.boundingRect(skins[0].fruit)
        grade = self._graded(self._weigh(measures, self.limits)[None], [(x, y, x + width, y + height)])
        grade.items[0].measures, grade.items[0].outlines = measures, outlines_of(skins[0].defects)
        return grade
