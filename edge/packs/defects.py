"""Grading fruit by the share of its skin that is defective, after Zhang et al.'s mango method."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import EdgesortError
from ..images import Image
from ..inference.cpu import open_session, run_session
from ..inference.runner import Outputs, Runner
from ..vision.blemishes import dark_spots, diameter_px, patches
from ..vision.masks import disc, largest_part
from .masks import MaskGraph
from .pack import Pack

# The doubt that a score allows a ratio: this much of it, and this much more. A choice, not a calibration.
DOUBT_SHARE, DOUBT_FLOOR = 0.15, 0.0002


class Skin(NamedTuple):
    """Masks of one side of one fruit."""

    fruit: Image
    defects: Image


def defect_ratio(sides: Sequence[Skin]) -> float:
    """The defects' area over the skin's. Both sides have one outline, so they weigh alike however near each was."""
    return float(np.mean([cv2.countNonZero(side.defects) / max(1, cv2.countNonZero(side.fruit)) for side in sides]))


def _largest_fruit(masks: NDArray[np.float32]) -> Image:
    return largest_part((masks.sum(0) > 0.5).astype(np.uint8))


class DefectMeter:
    def __init__(self, pack: Pack) -> None:
        if not (settings := pack.manifest.defects):
            raise EdgesortError(f"the pack {pack.name} does not measure defects; `mango` does")
        self._settings = settings
        self._masks = MaskGraph(pack, settings.graph, 2)
        self._rot = open_session(pack.folder / settings.rot.graph) if settings.rot else None

    def find_fruit(self, image: Image) -> Image:
        return _largest_fruit(self._masks.run(image[None])[0])

    def skins(self, images: Image) -> list[Skin]:
        """For each input, its largest fruit and the defects on that which are more than specks."""
        skins = []
        for image, masks in zip(images, self._masks.run(images), strict=True):
            fruit = _largest_fruit(masks)
            marks = patches(image, fruit, masks[1]) | dark_spots(image, fruit)
            speck = disc(self._settings.speck * diameter_px(fruit))
            skins.append(Skin(fruit, cv2.morphologyEx(marks, cv2.MORPH_OPEN, speck)))
        return skins

    def judge(self, ratio: float) -> tuple[NDArray[np.float32], dict[str, float]]:
        """Each grade's score, and the measures. The grade whose limits hold the ratio has the highest."""
        measures, graded, limits = {"defect_ratio": round(ratio, 5)}, ratio, self._settings.limits
        if self._rot and (rot := self._settings.rot):
            predicted = run_session(self._rot, {"defect_ratio": np.array([[ratio]], np.float32)})[0].item()
            measures["rot_ratio"] = round(predicted, 5)
            if rot.limits:
                graded, limits = predicted, rot.limits
        past = np.maximum(np.array([-np.inf, *limits]) - graded, graded - np.array([*limits, np.inf]))
        weights = np.exp(-np.maximum(past - past.min(), 0) / (DOUBT_SHARE * graded + DOUBT_FLOOR))
        return (weights / weights.sum()).astype(np.float32), measures


class DefectRunner:
    """For a line: the model says whether each item is the product, and its defects say which grade."""

    def __init__(self, pack: Pack, runner: Runner) -> None:
        self._meter, self._runner = DefectMeter(pack), runner
        self.backend = runner.backend

    def run(self, images: Image) -> Outputs:
        scores = self._runner.run(images)["scores"]
        for row, skin in zip(scores, self._meter.skins(images), strict=True):
            row[:] = row.sum() * skin.fruit.any() * self._meter.judge(defect_ratio([skin]))[0]
        return {"scores": scores}

    def close(self) -> None:
        self._runner.close()
