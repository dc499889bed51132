"""The two detectors. Each takes RGB in 0..1 and gives a fixed number of boxes and scores, in training as in export."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import roi_align

from .backbone import STRIDE_PX, FusedBackbone
from .design import DetectorDesign
from .losses import Truth, boxes_around, centres_and_sizes, detection_loss, moved, overlaps, take

ANCHOR_PX = 48.0
OFF_PEAK = 0.3  # a cell beside a peak mostly repeats it, so it keeps only this share of its score
RARE_LOGIT = -4.0  # nearly everything is background, and training is steadier if it starts out knowing so


def _logits_layer(layer: nn.Module) -> nn.Module:
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.constant_(layer.bias, RARE_LOGIT)
    return layer


class DenseDetector(nn.Module):
    """A box and scores from one anchor in every cell: the fast detector, and Faster R-CNN's proposal network."""

    def __init__(self, design: DetectorDesign, classes: int, width: int, pretrained: bool) -> None:
        super().__init__()
        self.backbone = FusedBackbone(design.backbone, width, pretrained)
        self.head = RPNHead(width, num_anchors=1)
        self.head.cls_logits = _logits_layer(nn.Conv2d(width, classes, 1))
        across, down = (torch.arange(STRIDE_PX / 2, side, STRIDE_PX) for side in design.size_px)
        self.grid = len(down), len(across)
        centres = torch.cartesian_prod(down, across).flip(1)
        self.register_buffer("anchors", boxes_around(centres, torch.tensor(ANCHOR_PX)), persistent=False)

    def cells(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's box and logits, and a factor for its score: 1 where no neighbouring cell scores higher."""
        (logits,), (deltas,) = self.head([features])
        logits, deltas = logits.float(), deltas.float()
        best = logits.amax(1, keepdim=True)
        peaks = OFF_PEAK + (1 - OFF_PEAK) * (best >= functional.max_pool2d(best, 3, 1, 1)).float()
        deltas, logits, peaks = (planes.flatten(2).transpose(1, 2) for planes in (deltas, logits, peaks))
        return moved(self.anchors, deltas / 2), logits, peaks

    def cell_loss(self, boxes: Tensor, logits: Tensor, truth: Truth) -> Tensor:
        """The cells near an item's centre learn it. Their weight tapers, so that each item makes a peak of its own."""
        centres, sizes = centres_and_sizes(truth.boxes)
        reach = (sizes / 4).clamp(0.75 * STRIDE_PX, 1.5 * STRIDE_PX)
        offsets = (centres_and_sizes(self.anchors)[0][:, None] - centres[:, None]) / reach[:, None]
        distance, match = offsets.square().sum(-1).masked_fill(truth.classes[:, None] < 0, torch.inf).min(-1)
        return detection_loss(logits, boxes, truth, match, torch.where(distance < 1.5, 1 - 0.15 * distance, 0))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits, peaks = self.cells(self.backbone(images))
        scores = logits.sigmoid()
        return self._voted(boxes, scores), scores * peaks

    def _voted(self, boxes: Tensor, scores: Tensor) -> Tensor:
        """Each box averaged with its neighbours', in which a good score counts for much more than a fair one."""
        weights = scores.amax(-1, keepdim=True).square().square() + 1e-4
        planes = torch.cat([boxes * weights, weights], -1).transpose(1, 2).unflatten(2, self.grid)
        sums = functional.avg_pool2d(planes, 3, 1, 1).flatten(2).transpose(1, 2)
        return sums[..., :4] / sums[..., 4:]

    def loss(self, images: Tensor, truth: Truth) -> Tensor:
        boxes, logits, _ = self.cells(self.backbone(images))
        return self.cell_loss(boxes, logits, truth)


class FasterRcnn(nn.Module):
    """Proposals are thinned by peaks and a fixed top K in place of NMS, whose output has no fixed size."""

    WIDTH = 96
    HIDDEN = 256
    POOLED = 7
    CONTEXT = 1.25  # of a proposal that the head sees: it can't move an edge that it is not shown
    JITTERED = 32  # true boxes, shaken, that join the proposals in training

    def __init__(self, design: DetectorDesign, classes: int, proposals: int, pretrained: bool) -> None:
        super().__init__()
        self.rpn = DenseDetector(design, 1, self.WIDTH, pretrained)
        self.proposals = min(proposals, len(self.rpn.anchors))
        self.head = TwoMLPHead(self.WIDTH * self.POOLED**2, self.HIDDEN)
        self.logits = _logits_layer(nn.Linear(self.HIDDEN, classes))
        self.deltas = nn.Linear(self.HIDDEN, 4)
        nn.init.normal_(self.deltas.weight, std=0.001)
        nn.init.zeros_(self.deltas.bias)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.rpn.backbone(images)
        boxes, logits = self._refine(features, self._propose(*self.rpn.cells(features)))
        return boxes, logits.sigmoid()

    def loss(self, images: Tensor, truth: Truth) -> Tensor:
        features = self.rpn.backbone(images)
        boxes, logits, peaks = self.rpn.cells(features)
        with torch.no_grad():
            present = truth.classes >= 0
            picks = torch.rand(len(images), self.JITTERED, device=images.device) * present.sum(1, keepdim=True)
            picked = take(truth.boxes, picks.long())
            shaken = moved(picked, 0.08 * torch.randn_like(picked))
            proposals = torch.cat([self._propose(boxes, logits, peaks), shaken], 1)
            iou, match = (overlaps(proposals[:, :, None], truth.boxes[:, None])[0] * present[:, None]).max(-1)
        refined, class_logits = self._refine(features, proposals)
        second_stage = detection_loss(class_logits, refined, truth, match, (iou >= 0.5).float())
        return self.rpn.cell_loss(boxes, logits, truth) + second_stage

    def _propose(self, boxes: Tensor, logits: Tensor, peaks: Tensor) -> Tensor:
        rank = logits.sigmoid() * peaks.square()
        return take(boxes, rank.flatten(1).topk(self.proposals).indices)

    def _refine(self, features: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor]:
        batch, count, _ = proposals.shape
        centres, sizes = centres_and_sizes(proposals)
        owners = torch.arange(batch, device=proposals.device).view(-1, 1, 1).expand(-1, count, 1).float()
        regions = torch.cat([owners, boxes_around(centres, sizes * self.CONTEXT)], -1).flatten(0, 1)
        pooled = roi_align(features.float(), regions, self.POOLED, 1 / STRIDE_PX, sampling_ratio=1, aligned=True)
        hidden = self.head(pooled).view(batch, count, -1)
        return moved(proposals, self.deltas(hidden).float() / 10), self.logits(hidden).float()


def build_model(design: DetectorDesign, classes: int, most_items: int, pretrained: bool = True) -> nn.Module:
    """`most_items` is the largest number of items in a training photo."""
    if design.two_stage:
        return FasterRcnn(design, classes, max(100, round(1.5 * most_items)), pretrained)
    return DenseDetector(design, classes, 64, pretrained)
