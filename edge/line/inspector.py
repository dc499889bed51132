"""From a view to decided items, with one pack."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..capture.frame import CameraError
from ..capture.views import View
from ..errors import EdgesortError
from ..images import Image
from ..inference.runner import open_runner
from ..packs.detector import detect, one_box_each
from ..packs.pack import Pack
from ..settings import LineSettings
from ..sorting.counting import ItemCounter
from ..sorting.geometry import Geometry
from ..sorting.item import Item
from ..sorting.rules import Rules
from ..vision.blob import Blob
from ..vision.fit import fit_items
from ..vision.outline import outline_in_box
from ..vision.segment import Segmenter
from .succession import geometry_for, settings_for

Box = tuple[float, float, float, float]
# Outlines and scores are worked out only for the boxes, given by index, that turn out to be new items.
Judge = Callable[[list[int]], tuple[list[Blob], NDArray[np.float32]]]

DOUBTFUL = 0.7  # a box that scores this share of the threshold is an item, though an unsure one
FOREIGN = 0.35  # scores that sum to less say that a thing is not the product
OVERSIZE = 1.25  # times the pack's longest item: a pile, or not the product


class Inspector:
    def __init__(self, settings: LineSettings, geometries: list[Geometry], pack: Pack) -> None:
        """Refuses a pack that lacks a label of the settings."""
        self.pack = pack
        product = settings.product
        self.min_score = pack.manifest.min_score if product.min_score is None else product.min_score
        stated = product.unsure, product.reject, product.optional_labels
        self.rules = Rules(pack.labels, settings.ejector, settings.rule, settings.robot, *stated)
        if settings.second_camera and not self.rules.routes.reject_known:  # the good side might win
            raise EdgesortError(self.rules.routes.question)
        self.geometries, self._product = geometries, pack.name
        self._started = settings, geometries, pack
        self.segmenters = [Segmenter(g.min_length_mm / g.mm_per_px, sideways=g.sideways) for g in geometries]
        # Small batches of small crops gain nothing from more threads, and capture needs a core.
        self.runner = open_runner(pack, product.backend, 1 if pack.manifest.input.fit == "cutout" else 0)
        if pack.manifest.defects:
            from ..packs.defects import DefectRunner  # loads onnxruntime, which a line on TensorRT can do without

            self.runner = DefectRunner(pack, self.runner)

    def successor(self, pack: Pack) -> "Inspector":
        """For the same line, with `pack`'s own sizes and threshold. It shares nothing, so both may run at once."""
        written, geometries, written_for = self._started
        settings = settings_for(pack, written_for, written)
        inspector = Inspector(settings, [geometry_for(pack, settings, each) for each in geometries], pack)
        inspector._started = self._started
        return inspector

    def inspect(self, camera: int, view: View, ledger: ItemCounter) -> list[Item]:
        """The view's new items, decided."""
        geometry = self.geometries[camera]
        detects = self.pack.manifest.task == "detect"
        boxes, judge = self._detect(view.picture) if detects else self._segment(camera, view.picture)
        if boxes and view.repeat:
            raise CameraError("the picture is frozen: the belt moves but its items do not")
        sightings = [geometry.place(box, view.start_mm, view.end_mm) for box in boxes]
        new = ledger.claim(sightings, view.start_mm, view.end_mm, last=view.last)
        if not new:
            return []
        blobs, scores = judge(new)
        items, scale = [sightings[i] for i in new], geometry.mm_per_px
        for item, blob in zip(items, blobs, strict=True):
            item.length_mm, item.width_mm = blob.length_px * scale, blob.width_px * scale
            item.area_mm2, item.angle_deg = blob.area_px * scale**2, geometry.belt_angle(blob.angle_deg)
            oversize = item.length_mm > OVERSIZE * geometry.max_length_mm
            item.reason = "oversize" if oversize else "cut" if item.cut else ""
            item.unsure, item.product = bool(item.reason), self._product
        self.rules.decide(items, scores, self.min_score)
        if detects:
            return items
        # Colour alone would also drop a reddish product from a red belt, so the model must agree.
        foreign, is_sheen = scores.sum(1) < FOREIGN, self.segmenters[camera].is_sheen
        return [item for i, item in enumerate(items) if not (foreign[i] and is_sheen(view.picture, blobs[i]))]

    def _segment(self, camera: int, picture: Image) -> tuple[list[Box], Judge]:
        blobs = self.segmenters[camera].find(picture)

        def judge(new: list[int]) -> tuple[list[Blob], NDArray[np.float32]]:
            chosen = [blobs[i] for i in new]
            return chosen, self.runner.run(fit_items(picture, chosen, self.pack.manifest.input))["scores"]

        return [blob.box for blob in blobs], judge

    def _detect(self, picture: Image) -> tuple[list[Box], Judge]:
        floor = DOUBTFUL * min(self.min_score, self.pack.manifest.min_score)
        found = one_box_each(detect(picture, self.pack.manifest, self.runner, floor), self.min_score)
        boxes: list[Box] = [tuple(box) for box in found.boxes.tolist()]
        scores = np.eye(len(self.pack.labels), dtype=np.float32)[found.classes] * found.scores[:, None]
        return boxes, lambda new: ([outline_in_box(picture, boxes[i]) for i in new], scores[new])
