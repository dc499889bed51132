"""ImageNet networks by name, without their classifiers."""

import logging
from typing import Any

import timm
import torchvision
from torch import nn

from edge.errors import EdgesortError
from edge.strict import suggest

from .names import ALEXNET_1024, PAPER

TORCHVISION = "torchvision/"


class WeightsMissing(EdgesortError):
    """A backbone exists, but its pretrained weights can't be had."""


def check_name(name: str) -> None:
    in_torchvision = torchvision.models.list_models(torchvision.models)
    if not (name == ALEXNET_1024 or timm.is_model(name) or name.removeprefix(TORCHVISION) in in_torchvision):
        close = suggest(name, [*timm.list_models(), *in_torchvision])
        fix = close if close.startswith("did") else f"the paper's are {', '.join(PAPER)}"
        raise EdgesortError(f"neither timm nor torchvision has a backbone {name!r}; {fix}")


def load_backbone(name: str, whole: bool = False) -> tuple[nn.Module, tuple[float, ...], tuple[float, ...]]:
    """A network from pictures to feature vectors, and the mean and spread of the RGB that it was trained on.

    A name that both libraries have means timm's, unless it starts with `torchvision/`. Unless `whole`, a MobileNet
    loses its last layer, which has half of its weights and is of little use once the rest is fine-tuned.
    """
    check_name(name)
    if timm.is_model(name):
        body = from_timm(name, num_classes=0)
        if isinstance(body, timm.models.MobileNetV3) and not whole:  # V4 too
            body.conv_head = body.norm_head = body.act2 = nn.Identity()
        return body, body.pretrained_cfg["mean"], body.pretrained_cfg["std"]
    return _from_torchvision(name), timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD


def from_timm(name: str, pretrained: bool = True, **options: Any) -> nn.Module:
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns that the classifier's weights go unused
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except (OSError, RuntimeError) as error:
        raise WeightsMissing(
            f"can't get ImageNet weights for {name} from Hugging Face, and won't train it from scratch: "
            "connect to the internet once, point HF_HOME at a copy of its cache, or choose another backbone"
        ) from error


def _from_torchvision(name: str) -> nn.Module:
    plain = "alexnet" if name == ALEXNET_1024 else name.removeprefix(TORCHVISION)
    weights = torchvision.models.get_model_weights(plain).DEFAULT
    try:
        body = torchvision.models.get_model(plain, weights=weights)
    except (OSError, RuntimeError) as error:
        raise WeightsMissing(
            f"can't get ImageNet weights for {name}, and won't train it from scratch: "
            f"save {weights.url} in $TORCH_HOME/hub/checkpoints (by default ~/.cache/torch), or choose another backbone"
        ) from error
    if name == ALEXNET_1024:
        body.classifier = nn.Identity()
    elif dense := [place for place, layer in body.named_modules() if isinstance(layer, nn.Linear)]:
        body.set_submodule(dense[-1], nn.Identity())
    return body
