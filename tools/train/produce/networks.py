"""The networks for produce. Each takes NCHW RGB in 0..1 and gives logits, the last of which means "none of them"."""

import onnx
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from edge.errors import EdgesortError
from edge.packs.pack import Input

from ...build.graph import simplified, store_weights_as_fp16
from ..backbones import from_timm, load_backbone
from ..export import Probabilities, export_graph
from ..names import ALEXNET_1024, FULL_SIDE_PX, SMALL_BACKBONE
from .quicker import without_planar_softmax

INPUT = Input(width_px=FULL_SIDE_PX, height_px=FULL_SIDE_PX)
LEVEL_SPREAD = 0.7  # how far apart, in levels, two looks at the same meat are taken to be


def as_graph(model: nn.Module, classes: int | None, output: str = "scores", spec: Input = INPUT) -> onnx.ModelProto:
    """Gives the probabilities of the first `classes` classes or, with None, what the model gives.

    Its weights are stored as FP16, which halves a pack.
    """
    graph = export_graph(Probabilities(model, classes) if classes else model, spec, (output,))
    return store_weights_as_fp16(without_planar_softmax(simplified(graph)))


class _Pretrained(nn.Module):
    def __init__(self, backbone: str, whole: bool = False) -> None:
        super().__init__()
        self.body, mean, spread = load_backbone(backbone, whole)
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("gain", 1 / torch.tensor(spread).view(3, 1, 1))

    def scaled(self, planes: Tensor) -> Tensor:
        return (planes - self.mean) * self.gain


class Transfer(_Pretrained):
    """A backbone, which sees pictures at `side_px`, under a new head. If `frozen`, only the head learns."""

    def __init__(self, backbone: str, side_px: int, outputs: int, *, frozen: bool = False, whole: bool = False) -> None:
        super().__init__(backbone, whole)
        self.side_px, self.frozen = side_px, frozen
        self.body.requires_grad_(not frozen).eval()
        try:
            with torch.no_grad():
                width = self.features(torch.zeros(1, 3, side_px, side_px)).shape[1]
        except (AssertionError, RuntimeError) as error:
            raise EdgesortError(f"{backbone} can't take pictures of {side_px} pixels; give its own --size") from error
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(width, outputs))
        if backbone == ALEXNET_1024:
            hidden = [layer for n in (width, 1024) for layer in (nn.Dropout(0.5), nn.Linear(n, 1024), nn.ReLU())]
            self.head = nn.Sequential(*hidden, nn.Linear(1024, outputs))

    def train(self, mode: bool = True) -> "Transfer":
        super().train(mode)
        self.body.train(mode and not self.frozen)
        return self

    def features(self, planes: Tensor) -> Tensor:
        if planes.shape[-1] != self.side_px:
            planes = functional.interpolate(planes, (self.side_px, self.side_px), mode="bilinear")
        return self.body(self.scaled(planes))

    def forward(self, planes: Tensor) -> Tensor:
        return self.head(self.features(planes))


def imagenet_classifier(backbone: str) -> nn.Linear | None:
    """The last layer, which `Transfer` drops, if it is one of timm's networks and has one."""
    last = from_timm(backbone).get_classifier() if timm.is_model(backbone) else None
    return last.requires_grad_(False) if isinstance(last, nn.Linear) else None


class Ordinal(nn.Module):
    """Places the item on a scale, and scores the levels by their distance from there.

    A far miss then costs more than a near one, and every photo teaches the same one number.
    """

    def __init__(self, backbone: str, side_px: int, outputs: int) -> None:
        super().__init__()
        self.network, self.side_px = Transfer(backbone, side_px, 2), side_px
        self.register_buffer("levels", torch.arange(outputs - 1) - (outputs - 2) / 2)

    def forward(self, planes: Tensor) -> Tensor:
        both = self.network(planes).float()
        nearness = (both[:, :1] - self.levels) ** 2 * (-0.5 / LEVEL_SPREAD**2)
        return torch.cat([nearness.log_softmax(1), both[:, 1:]], 1)


class MarblingPaperNet(nn.Sequential):
    """Zhao et al. (2020): a Gaussian filter, then convolutions of 5x5, 5x5, 3x3 and 3x3, each pooled.

    Our copy of the paper lacks its table of layer sizes, so the widths are our own choice.
    """

    side_px = INPUT.width_px

    def __init__(self, outputs: int) -> None:
        gaussian = nn.Conv2d(3, 3, 3, padding=1, groups=3).requires_grad_(False)
        taps = torch.tensor([1.0, 2.0, 1.0]) / 4
        gaussian.weight[:], gaussian.bias[:] = 4 * taps.outer(taps), -2  # also centres and scales the levels
        layers: list[nn.Module] = [gaussian]
        for before, after, kernel in ((3, 16, 5), (16, 32, 5), (32, 64, 3), (64, 64, 3)):
            layers += [nn.Conv2d(before, after, kernel, padding=kernel // 2), nn.ReLU(), nn.MaxPool2d(2)]
        dense = [nn.Linear(64 * 14 * 14, 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, outputs)]
        super().__init__(*layers, nn.Flatten(), *dense)


class MaskNet(_Pretrained):
    """Logits for each pixel: a MobileNet's first `depth` stages, each added back into the one before."""

    WIDTHS = (16, 24, 48, 64, 64)  # of the way back, at strides of 2, 4, 8, 16 and 32

    def __init__(self, outputs: int, depth: int) -> None:
        super().__init__(SMALL_BACKBONE)
        self.body = nn.ModuleList([nn.Sequential(self.body.conv_stem, self.body.bn1), *self.body.blocks[:depth]])
        with torch.no_grad():
            channels = [level.shape[1] for level in self.eval()._levels(torch.zeros(1, 3, 64, 64))]
        widths = self.WIDTHS[: depth + 1]
        self.across = nn.ModuleList(Conv2dNormActivation(n, w, 1) for n, w in zip(channels, widths, strict=True))
        self.up = nn.ModuleList(Conv2dNormActivation(w, self.WIDTHS[max(0, i - 1)]) for i, w in enumerate(widths))
        self.last = nn.Conv2d(widths[0], outputs, 1)

    def _levels(self, planes: Tensor) -> list[Tensor]:
        levels = [self.scaled(planes)]
        for stage in self.body:
            levels.append(stage(levels[-1]))
        return levels[1:]

    def forward(self, planes: Tensor) -> Tensor:
        fused = None
        for level, across, up in reversed(list(zip(self._levels(planes), self.across, self.up, strict=True))):
            fused = up(across(level) if fused is None else across(level) + _doubled(fused))
        return _doubled(self.last(fused))


def _doubled(planes: Tensor) -> Tensor:
    return functional.interpolate(planes, scale_factor=2.0, mode="bilinear")
