"""An ImageNet network whose four scales are fused into one feature level."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from ..backbones import from_timm
from .design import BACKBONES

STRIDE_PX = 8
# The first stage of the large networks is the dearest to train, and its edges and textures suit any product.
FROZEN = {"features_conv0", "features_norm0", "features_denseblock1", "conv1", "layer1"}


class FusedBackbone(nn.Module):
    """One level spares Faster R-CNN its routing of boxes to levels, which TensorRT can't parse."""

    def __init__(self, name: str, width: int, pretrained: bool) -> None:
        super().__init__()
        self.body = _body(name, pretrained)
        self.register_buffer("mean", torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN).view(3, 1, 1))
        self.register_buffer("gain", 1 / torch.tensor(timm.data.IMAGENET_DEFAULT_STD).view(3, 1, 1))
        with torch.no_grad():
            channels = [level.shape[1] for level in self.body.eval()(torch.zeros(1, 3, 64, 64))]
        self.lateral = nn.ModuleList(Conv2dNormActivation(n, width, 1, activation_layer=None) for n in channels)
        self.coarse = Conv2dNormActivation(width, width)
        self.fine = Conv2dNormActivation(width, width)

    def forward(self, images: Tensor) -> Tensor:
        first, *rest = self.body((images - self.mean) * self.gain)
        levels = [functional.avg_pool2d(first, 2), *rest]
        at_4, at_8, at_16, at_32 = (conv(level) for conv, level in zip(self.lateral, levels, strict=True))
        coarse = self.coarse(at_16 + functional.interpolate(at_32, scale_factor=2))
        return self.fine(at_4 + at_8 + functional.interpolate(coarse, scale_factor=2))


class _InFloat32(nn.Sequential):
    """On a CPU, a 5x5 depthwise convolution trains several times slower in bfloat16."""

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


def _body(name: str, pretrained: bool) -> nn.Module:
    body = from_timm(BACKBONES[name], pretrained=pretrained, features_only=True, out_indices=(1, 2, 3, 4))
    if name == "mobilenetv4":
        body.blocks[-1] = nn.Identity()  # only widens the features for ImageNet's classifier
    for key, layer in list(body.named_modules()):
        if isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.kernel_size[0] > 3:
            parent, _, child = key.rpartition(".")
            setattr(body.get_submodule(parent), child, _InFloat32(layer))
    for key, layer in list(body.named_children()):
        if key in FROZEN:
            layer.requires_grad_(False)
        if "transition" in key:  # DenseNet: pooling before the 1x1 convolution gives the same for a quarter of the work
            body[key] = nn.Sequential(layer.norm, layer.pool, layer.conv)
    return body
