"""Box arithmetic and losses on whole padded batches.

No shape here depends on the data, so a training step never waits for the GPU and can be replayed as a CUDA graph.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

BOX_WEIGHT = 2.0
MAX_LOG_GROWTH = 4.0


class Truth(NamedTuple):
    boxes: Tensor  # [batch, M, 4]
    classes: Tensor  # [batch, M]; -1 pads


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = boxes[..., :2], boxes[..., 2:]
    return (low + high) / 2, high - low


def boxes_around(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def moved(boxes: Tensor, deltas: Tensor) -> Tensor:
    """R-CNN's box coding: a shift in units of the box's size, and the log of its growth."""
    centres, sizes = centres_and_sizes(boxes)
    return boxes_around(centres + deltas[..., :2] * sizes, sizes * deltas[..., 2:].clamp(max=MAX_LOG_GROWTH).exp())


def take(rows: Tensor, index: Tensor) -> Tensor:
    """[batch, M, 4] and [batch, N] give [batch, N, 4]."""
    return rows.gather(1, index[..., None].expand(-1, -1, 4))


def overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU, with broadcasting."""
    common = _area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    hull = _area(torch.minimum(a[..., :2], b[..., :2]), torch.maximum(a[..., 2:], b[..., 2:])) + 1e-6
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - common + 1e-6
    return common / union, common / union - (hull - union) / hull


def detection_loss(logits: Tensor, boxes: Tensor, truth: Truth, match: Tensor, weight: Tensor) -> Tensor:
    """Each prediction against the true box that `match` names; where `weight` is 0 it is background.

    The score learns the box's IoU (quality focal loss), so that suppression keeps the best-placed box.
    With a single logit, every class counts as that one.
    """
    iou, generalised = overlaps(boxes, take(truth.boxes, match))
    target = (weight * iou.detach())[..., None]
    if logits.shape[-1] > 1:
        target = target * (
            truth.classes.gather(1, match)[..., None] == torch.arange(logits.shape[-1], device=iou.device)
        )
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    scoring = (entropy * (logits.sigmoid() - target).square()).sum()
    return (scoring + BOX_WEIGHT * (weight * (1 - generalised)).sum()) / weight.sum().clamp(min=1)


def _area(low: Tensor, high: Tensor) -> Tensor:
    sides = (high - low).clamp(min=0)
    return sides[..., 0] * sides[..., 1]
