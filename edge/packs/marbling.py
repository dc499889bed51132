"""Grading meat by its marbling: the main graph grades, and a second outlines the fat."""

import numpy as np

from ..images import Image
from ..inference.batching import Outputs
from ..vision.marbling import measure_fat, meat_region
from ..vision.masks import outlines_of
from .grades import Grade
from .hand_fed import Box, HandFedTask, Side
from .pack import Manifest
from .task import Graph


class MarblingTask(HandFedTask):
    suits_region = True

    @classmethod
    def graphs(cls, manifest: Manifest) -> list[Graph]:
        assert manifest.marbling
        spec = manifest.input
        masks = Graph(manifest.marbling.graph, spec, {"masks": (1, spec.height_px, spec.width_px)})
        return [*super().graphs(manifest), masks]

    def fat(self, inputs: Image) -> Image:
        """A mask for each input."""
        return (self.more[0].run(inputs)["masks"][:, 0] > 0.5).astype(np.uint8)

    def reported(self, inputs: Image) -> Outputs:
        return self.answer(inputs) | {"shares": self.fat(inputs).mean((1, 2), np.float32)[:, None]}

    def _place(self, photo: Image, fitted: Image, chosen: bool) -> Box:
        return super()._place(photo, fitted, chosen) if chosen else meat_region(photo)

    def _grade_sides(self, sides: list[Side]) -> Grade:
        grade, [fat] = super()._grade_sides(sides), self.fat(sides[0].fitted[None])
        grade.items[0].measures, grade.items[0].outlines = measure_fat(fat), outlines_of(fat)
        return grade
