"""Grading fruit by the share of its skin that is defective, after Zhang et al.'s mango method."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import EdgesortError
from ..images import Image
from ..vision.masks import disc, largest_part
from .cpu import CpuRunner, open_session, run_session
from .pack import Pack
from .runner import Outputs, Runner

# The doubt that a score allows a ratio: this much of it, and this much more. A choice, not a calibration.
DOUBT_SHARE, DOUBT_FLOOR = 0.15, 0.0002


class Skin(NamedTuple):
    """Masks of one side of one fruit."""

    fruit: Image
    defects: Image


def defect_ratio(sides: Sequence[Skin], pixel_areas: Sequence[float]) -> float:
    """All the defects' area over all the skin's. `pixel_areas` says how much of each side one pixel stands for."""
    skin, defects = np.array(pixel_areas) @ np.array([[np.count_nonzero(mask) for mask in side] for side in sides])
    return float(defects / skin) if skin else 0.0


class DefectMeter:
    def __init__(self, pack: Pack) -> None:
        if not (settings := pack.manifest.defects):
            raise EdgesortError(f"the pack {pack.name} does not measure defects; `mango` does")
        self._settings = settings
        self._masks = CpuRunner(pack.folder / settings.graph)
        self._rot = open_session(pack.folder / settings.rot.graph) if settings.rot else None

    def skins(self, images: Image) -> list[Skin]:
        """For each input, its largest fruit and the defects on that which are more than specks."""
        skins = []
        for is_fruit, is_defect in (self._masks.run(images)["masks"] > 0.5).astype(np.uint8):
            fruit = largest_part(is_fruit)
            diameter_px = math.sqrt(4 / math.pi * np.count_nonzero(fruit))
            speck = disc(self._settings.speck * diameter_px)
            skins.append(Skin(fruit, cv2.morphologyEx(is_defect & fruit, cv2.MORPH_OPEN, speck)))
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
            row[:] = row.sum() * skin.fruit.any() * self._meter.judge(defect_ratio([skin], [1]))[0]
        return {"scores": scores}

    def close(self) -> None:
        self._runner.close()
