"""Grading meat by its marbling: the main graph grades, and a second outlines the fat."""

import cv2
import numpy as np

from ..images import Image
from ..inference.batching import Outputs
from ..vision.fit import resized
from ..vision.marbling import measure_fat, meat_region
from ..vision.masks import outlines_of
from .grades import Grade
from .hand_fed import HandFedTask, Part, Side, part_of
from .pack import Manifest
from .task import Graph


class MarblingTask(HandFedTask):
    suits_region = True

    @classmethod
    def graphs(cls, manifest: Manifest) -> list[Graph]:
        assert manifest.marbling
        spec = manifest.marbling.input or manifest.input
        masks = Graph(manifest.marbling.graph, spec, {"masks": (1, spec.height_px, spec.width_px)})
        return [*super().graphs(manifest), masks]

    def fat(self, meat: Image) -> Image:
        """The mask of the fat in a picture of meat, at the size that the second graph takes."""
        spec = self.graphs(self.pack.manifest)[1].input
        turned = (meat.shape[1] - meat.shape[0]) * (spec.width_px - spec.height_px) < 0
        fitted = resized(cv2.transpose(meat) if turned else meat, spec.width_px, spec.height_px)
        fat = (self.more[0].run(fitted[None])["masks"][0, 0] > 0.5).astype(np.uint8)
        return cv2.transpose(fat) if turned else fat

    def reported(self, inputs: Image) -> Outputs:
        shares = [self.fat(each).mean() for each in inputs]
        return self.answer(inputs) | {"shares": np.array(shares, np.float32)[:, None]}

    def _places(self, photo: Image, fitted: Image, chosen: bool) -> tuple[Part, list[Part]]:
        return part_of(photo, (0, 0, photo.shape[1], photo.shape[0]) if chosen else meat_region(photo)), []

    def _grade_sides(self, sides: list[Side]) -> Grade:
        grade, fat = super()._grade_sides(sides), self.fat(sides[0].pixels)
        scale = np.divide(sides[0].fitted.shape[1::-1], fat.shape[::-1])
        grade.items[0].measures = measure_fat(fat)
        grade.items[0].outlines = [(scale * outline).tolist() for outline in outlines_of(fat)]
        return grade
