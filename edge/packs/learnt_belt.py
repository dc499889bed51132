"""A classifier whose pack has also learnt its belt: a second graph finds the things on it."""

import zlib

import cv2
import numpy as np

from ..images import Image
from ..inference.batching import Outputs
from ..vision.boxes import Floats
from ..vision.fit import BLANK_BGR
from ..vision.learnt_segmenter import LearntSegmenter
from .pack import Manifest
from .task import Graph, Task

GATED_ONE_IN = 8  # of the gate's items; a tile costs as much as twenty of them
GATED_CELLS = 20  # the length at which each is shown


class LearntBeltTask(Task):
    @classmethod
    def graphs(cls, manifest: Manifest) -> list[Graph]:
        belt = manifest.belt
        assert belt
        masks = Graph(belt.graph, belt.input, {"masks": (2, belt.along_cells, belt.across_cells)})
        return [*super().graphs(manifest), masks]

    def segmenter(self, mm_per_px: float, min_length_px: float, sideways: bool) -> LearntSegmenter:
        assert self.pack.manifest.belt
        return LearntSegmenter(self.pack.manifest.belt, self._masks, mm_per_px, min_length_px, sideways=sideways)

    def reported(self, inputs: Image) -> Outputs:
        """Some of the items are strewn over the belt's colours, and the areas of things and of cores are compared."""
        shares = np.zeros((len(inputs), 2), np.float32)
        if chosen := [i for i, cutout in enumerate(inputs) if not zlib.crc32(cutout.tobytes()) % GATED_ONE_IN]:
            shares[chosen] = (self._masks(np.stack([self._strewn(inputs[i]) for i in chosen])) > 0.5).mean((2, 3))
        return self.answer(inputs) | {"shares": shares}

    def _masks(self, tiles: Image) -> Floats:
        return self.more[0].run(tiles)["masks"]

    def _strewn(self, cutout: Image) -> Image:
        belt = self.pack.manifest.belt
        assert belt
        shape, colours = (belt.along_cells, belt.across_cells), np.array(belt.colours_bgr, np.uint8)
        small = cv2.resize(cutout, (GATED_CELLS, GATED_CELLS // 2), interpolation=cv2.INTER_NEAREST)
        spaced = cv2.copyMakeBorder(small, 0, 5, 0, 7, cv2.BORDER_CONSTANT, value=BLANK_BGR)
        items = np.pad(spaced, [*((0, side) for side in shape), (0, 0)], "wrap")[: shape[0], : shape[1]]
        lanes = colours[np.maximum(0, np.arange(-shape[1], shape[1], 2) * len(colours) // shape[1])]
        return np.where((items == BLANK_BGR).all(2, keepdims=True), lanes, items)
