"""Refusing a photo of a tray that a person couldn't grade either, for the packs that are made for belts."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..images import Image
from ..inference.runner import Runner
from ..vision.fit import BOX_MARGIN, resized
from ..vision.quality import glance, is_blurred
from .detector import DetectorTask
from .grades import Grade, Graded
from .hand_fed import DETAIL
from .pack import Pack
from .refusals import IS_PRODUCT, bad_light, why_nothing
from .task import Task

CROP_PX = 224  # a recogniser's input
SAMPLE = 5  # of the items
ITEM_PX = 48  # blur that doesn't show on an item at this size doesn't change its grade
MIN_SHARPNESS = 1.2


def sample_of(photo: Image, items: Sequence[Graded]) -> list[Image]:
    """A few of the items, evenly through the list, each with a margin."""
    crops = []
    for item in items[:: math.ceil(len(items) / SAMPLE) or 1]:
        corners = np.reshape(item.box, (2, 2))
        margin = 1 + BOX_MARGIN * (corners[1] - corners[0])
        (x1, y1), (x2, y2) = (corners + np.array([-margin, margin])).clip(0).astype(int)
        crops.append(photo[y1:y2, x1:x2])
    return [crop for crop in crops if crop.size]


class TrayTask(Task):
    """A pack with no `[item]` may be a model of anything, in any light, so it is asked about every photo."""

    def unchecked(self, photo: Image) -> Grade:
        return super()._grade([photo], False)

    def _grade(self, photos: list[Image], chosen: bool) -> Grade:
        [photo], manifest = photos, self.pack.manifest
        if not (manifest.item or manifest.recogniser):
            return self.unchecked(photo)
        if code := bad_light(small := glance(photo)):
            return Grade.refused(code)
        product = manifest.recogniser.product if manifest.recogniser else "the product"
        if not (crops := sample_of(photo, (grade := self.unchecked(photo)).items)):
            return Grade.refused(why_nothing(small), product)
        if all(is_blurred(glance(crop, ITEM_PX), MIN_SHARPNESS) for crop in crops):
            return Grade.refused("blurred")
        if not self._is_product(grade.items, crops):
            return Grade.refused("blurred" if is_blurred(small, MIN_SHARPNESS) else "wrong_product", product)
        return grade

    def _is_product(self, items: list[Graded], crops: list[Image]) -> bool:
        """A few stones among the product are unsure items, and no reason to refuse the tray."""
        least = IS_PRODUCT / len(self.pack.labels)  # with a best score under this, the sum can't reach IS_PRODUCT
        if not self.gives_boxes and np.mean([item.score >= least for item in items]) < 1 / 3:
            return False
        if not self.recogniser:
            return True
        total, needed = 0.0, IS_PRODUCT * len(crops)
        for seen, crop in enumerate(crops, 1):
            total += self.recogniser.run(resized(crop, CROP_PX, CROP_PX)[None])["scores"].item()
            if not total < needed <= total + len(crops) - seen:  # the rest can't change the verdict
                break
        return total >= needed

    @cached_property
    def recogniser(self) -> Runner | None:
        """Opened when it is first asked for, since a line has no use for it. It is too small for more threads."""
        from ..inference.cpu import CpuRunner

        settings = self.pack.manifest.recogniser
        return CpuRunner(self.pack.folder / settings.graph, 1) if settings else None


class DetectedTrayTask(TrayTask, DetectorTask):
    """The same checks, around a detector."""

    def __init__(self, pack: Pack, runner: Runner, *more: Runner) -> None:
        super().__init__(pack, runner, *more)
        if not self.spec.resample:  # another framework's filter must see the pixels that it would have seen there
            self.short_side_px = DETAIL * min(self.spec.width_px, self.spec.height_px)
