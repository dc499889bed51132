"""Box overlap and Soft-NMS."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..strict import Table

Floats = NDArray[np.float32]


class Suppression(Table):
    method: Literal["gaussian", "linear", "hard", "none"] = "gaussian"
    per_class: bool | None = None  # a box suppresses only those of its own class
    iou: float = Field(0.5, gt=0, lt=1)
    sigma: float = Field(0.3, gt=0)


def shared_areas(a: Floats, b: Floats) -> Floats:
    """Of every box in `a` with every box in `b`."""
    sides = (np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])).clip(0)
    return sides[..., 0] * sides[..., 1]


def share_within(box: Sequence[float], other: Sequence[float]) -> float:
    width, height = (max(0, min(box[i + 2], other[i + 2]) - max(box[i], other[i])) for i in (0, 1))
    return width * height / max((box[2] - box[0]) * (box[3] - box[1]), 1)


def iou(a: Floats, b: Floats) -> Floats:
    """Intersection over union of every box in `a` with every box in `b`."""
    common = shared_areas(a, b)
    area_a, area_b = ((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]) for boxes in (a, b))
    return common / np.maximum(area_a[:, None] + area_b - common, 1e-9)


def soft_nms(
    boxes: Floats, scores: Floats, rule: Suppression, min_score: float, classes: NDArray[np.intp] | None = None
) -> tuple[list[int], list[float]]:
    """The indices that stay at or above `min_score`, best first, and their decayed scores.

    With `classes`, a box competes only with those of its own.
    """
    overlap = np.zeros((len(boxes),) * 2, np.float32) if rule.method == "none" else iou(boxes, boxes)
    if classes is not None:
        overlap *= classes[:, None] == classes
    if rule.method == "gaussian":
        decay = np.exp(-(overlap**2) / rule.sigma)
    else:
        decay = np.where(overlap > rule.iou, 1 - overlap if rule.method == "linear" else 0, 1)
    np.fill_diagonal(decay, 0)
    left, kept, kept_scores = scores.astype(np.float64), [], []
    while len(left) and left[best := int(left.argmax())] >= max(min_score, 1e-9):
        kept.append(best)
        kept_scores.append(float(left[best]))
        left *= decay[best]
    return kept, kept_scores
