"""The kernel recipes' networks. Each takes NCHW RGB in 0..1 and gives logits."""

import copy

import torch
from torch import Tensor, nn

MID_GREY, SPREAD = 0.5, 0.25
# Channels, kernel and stride. Plain convolutions are what INT8 runs fastest, on a CPU and in TensorRT.
LAYERS = ((32, 4, 4), (64, 3, 1), (96, 3, 2), (96, 3, 1), (96, 3, 1), (160, 3, 2), (160, 3, 1))


class KernelNet(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        before = 3
        for channels, kernel, stride in LAYERS:
            convolution = nn.Conv2d(before, channels, kernel, stride, kernel // 2 if layers else 0, bias=False)
            layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
            before = channels
        head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(before, outputs)]
        self.layers = nn.Sequential(*layers, *head)

    def forward(self, planes: Tensor) -> Tensor:
        return self.layers((planes - MID_GREY) / SPREAD)

    def for_bytes(self) -> nn.Module:
        """The same network for BGR in 0..255. The first layer has no padding, so it can absorb the scaling exactly."""
        layers = copy.deepcopy(self.layers)
        first, norm = layers[:2]
        norm.running_mean += first.weight.data.sum((1, 2, 3)) * MID_GREY / SPREAD
        first.weight.data = first.weight.data.flip(1) / (255 * SPREAD)
        return layers


class PaperNet(nn.Module):
    """Zhao et al. (2018): a median filter, then two convolutions, two poolings and two dense layers at 100x100.

    Our copy of the paper lacks its table of layer sizes, so these are our own choice.
    """

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(16, 32, 5), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(32 * 21 * 21, 64), nn.ReLU(), nn.Linear(64, outputs)),
        )

    def forward(self, planes: Tensor) -> Tensor:
        return self.layers((median_3x3(planes) - MID_GREY) / SPREAD)


def median_3x3(planes: Tensor) -> Tensor:
    """Without the one-pixel rim. ONNX has no median, so this sorts each column and then compares three columns."""
    low, middle, high = _sorted(planes[:, :, :-2], planes[:, :, 1:-1], planes[:, :, 2:])
    low, middle, high = (_sorted(rank[..., :-2], rank[..., 1:-1], rank[..., 2:]) for rank in (low, middle, high))
    return _sorted(low[2], middle[1], high[0])[1]


def _sorted(a: Tensor, b: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = torch.minimum(a, b), torch.maximum(a, b)
    return torch.minimum(low, c), torch.maximum(low, torch.minimum(high, c)), torch.maximum(high, c)
