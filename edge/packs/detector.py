"""Products whose model finds them too: from its raw outputs to boxes in the picture."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..images import Image
from ..inference.runner import Runner
from ..vision.blob import Blob
from ..vision.boxes import Floats, Suppression, shared_areas, soft_nms
from ..vision.fit import fit_picture, placement
from .found import Found
from .grades import Grade
from .pack import Manifest
from .task import CANDIDATES, Graph, Task

MAX_CANDIDATES = 1000  # bounds the square matrix of overlaps
DOUBTFUL = 0.7  # a box that scores this share of the threshold is an item, though an unsure one
SAME_BOX = 0.75  # of the smaller box: two that share more are one item reported twice


class Detections(NamedTuple):
    """Best first."""

    boxes: Floats  # [N, 4]: x1, y1, x2, y2
    scores: Floats  # [N], after suppression
    classes: NDArray[np.intp]  # [N]

    def table(self, labels: int) -> Floats:
        """[N, labels]: each box's score under its class."""
        return np.eye(labels, dtype=np.float32)[self.classes] * self.scores[:, None]


class DetectorTask(Task):
    """It is its own finder. In a photo, boxes under `min_score` are left out."""

    gives_boxes = True

    @classmethod
    def graphs(cls, manifest: Manifest) -> list[Graph]:
        scores = CANDIDATES, len(manifest.labels)
        return [Graph(manifest.graphs.reference, manifest.input, {"scores": scores, "boxes": (CANDIDATES, 4)})]

    def find(self, picture: Image, blobs: list[Blob], min_score: float) -> Found:
        manifest = self.pack.manifest
        floor = DOUBTFUL * min(min_score, manifest.min_score)
        found = one_box_each(detect(picture, manifest, self.runner, floor), min_score)
        boxes = [tuple(box) for box in found.boxes.tolist()]
        return Found(picture, boxes, scores=found.table(len(manifest.labels))).with_strays(blobs)

    def _grade(self, photos: list[Image], chosen: bool) -> Grade:
        manifest = self.pack.manifest
        found = detect(photos[0], manifest, self.runner, self.min_score)
        return self._graded(found.table(len(manifest.labels)), found.boxes.tolist(), manifest.min_score)


def decode(boxes: Floats, scores: Floats, manifest: Manifest, min_score: float) -> Detections:
    """One image's outputs, suppressed across classes unless the pack says otherwise: a thing is of one kind only."""
    best = scores.T.copy().max(0)  # several times faster than along so short an axis
    candidates = np.flatnonzero(best >= min_score)
    candidates = candidates[np.argsort(-best[candidates], kind="stable")[:MAX_CANDIDATES]]
    rule = manifest.suppression or Suppression()
    classes = scores[candidates].argmax(1) if rule.per_class else None
    kept, decayed = soft_nms(boxes[candidates], best[candidates], rule, min_score, classes)
    chosen = candidates[kept]
    return Detections(boxes[chosen], np.array(decayed, np.float32), scores[chosen].argmax(1))


def detect(picture: Image, manifest: Manifest, runner: Runner, min_score: float) -> Detections:
    """Food on a belt has no way up, so a tall picture is laid on its side where that fills a letterbox better.

    A centred letterbox is another framework's, which leaves the picture as it is.
    """
    spec, (height, width) = manifest.input, picture.shape[:2]
    sideways = spec.fit == "letterbox" and not spec.centred and height > width and spec.width_px > spec.height_px
    shown = cv2.transpose(picture) if sideways else picture
    fitted, scales = fit_picture(shown, spec)
    outputs = runner.run(fitted[None])
    found = decode(outputs["boxes"][0], outputs["scores"][0], manifest, min_score)
    boxes = (found.boxes - placement(shown, spec)[1] * 2) / (scales * 2)
    boxes = (boxes[:, [1, 0, 3, 2]] if sideways else boxes).clip(0, (width, height) * 2).astype(np.float32)
    seen = (boxes[:, 2:] > boxes[:, :2]).all(1)  # a box in the padding is not in the picture
    return Detections(boxes[seen], found.scores[seen], found.classes[seen])


def one_box_each(found: Detections, min_score: float) -> Detections:
    """Without the repeats that Soft-NMS leaves in.

    The box of a long shell that lies aslant can hold a small one whole, so a sure box of another kind and size stays.
    """
    shared = shared_areas(found.boxes, found.boxes)
    areas = shared.diagonal()
    smaller, larger = np.minimum.outer(areas, areas), np.maximum.outer(areas, areas)
    apart = (found.classes[:, None] != found.classes) & (2 * smaller < larger) & (found.scores[:, None] >= min_score)
    repeats = (shared > SAME_BOX * smaller) & ~apart
    kept: list[int] = []
    for index in range(len(areas)):
        if not repeats[index, kept].any():
            kept.append(index)
    return Detections(found.boxes[kept], found.scores[kept], found.classes[kept])
