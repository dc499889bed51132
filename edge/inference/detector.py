"""From a detector's raw outputs to boxes in the picture."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..images import Image
from ..vision.boxes import Floats, soft_nms
from ..vision.fit import fit_picture
from .pack import Manifest, Suppression
from .runner import Runner

MAX_CANDIDATES = 1000  # bounds the square matrix of overlaps


class Detections(NamedTuple):
    """Best first."""

    boxes: Floats  # [N, 4]: x1, y1, x2, y2
    scores: Floats  # [N], after suppression
    classes: NDArray[np.intp]  # [N]


def decode(boxes: Floats, scores: Floats, manifest: Manifest, min_score: float) -> Detections:
    """One image's outputs, suppressed across classes: a thing is of one kind only."""
    best = scores.max(1)
    candidates = np.flatnonzero(best >= min_score)
    candidates = candidates[np.argsort(-best[candidates], kind="stable")[:MAX_CANDIDATES]]
    kept, decayed = soft_nms(boxes[candidates], best[candidates], manifest.suppression or Suppression(), min_score)
    chosen = candidates[kept]
    return Detections(boxes[chosen], np.array(decayed, np.float32), scores[chosen].argmax(1))


def detect(picture: Image, manifest: Manifest, runner: Runner, min_score: float) -> Detections:
    fitted, scales = fit_picture(picture, manifest.input)
    outputs = runner.run(fitted[None])
    found = decode(outputs["boxes"][0], outputs["scores"][0], manifest, min_score)
    height, width = picture.shape[:2]
    boxes = (found.boxes / (scales * 2)).clip(0, (width, height) * 2).astype(np.float32)
    return found._replace(boxes=boxes)
