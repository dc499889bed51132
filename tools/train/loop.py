"""The training loop that the classifier recipes share."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import timm.optim
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from edge.errors import EdgesortError
from edge.images import Image
from edge.progress import track

Augment = Callable[[Tensor], Tensor]
HINT_WEIGHT = 5
DOUBT = 0.5  # the share of an item's label that gives way to what the model has made of its earlier views
FORGETTING = 0.3  # of those, with each new view


@dataclass(frozen=True)
class Examples:
    images: Image  # [N, height, width, 3], fitted to the pack's input
    classes: NDArray[np.int64]
    weights: NDArray[np.float64]  # how often each is drawn
    hints: NDArray[np.float32] | None = None  # what the model's last outputs should give; a row of zeros asks nothing
    sources: NDArray[np.int64] | None = None  # which item each shows; -1 for a drawn thing


@dataclass(frozen=True)
class Regimen:
    steps: int
    batch: int
    optimiser: Callable[[nn.Module], torch.optim.Optimizer]
    rate: Callable[[float], float]  # the learning rate's factor, by the share of the steps that are done
    averaging: float = 0.99  # the decay of the weights' moving average
    smoothing: float = 0.0
    doubts: bool = False  # the labels


class _Beliefs:
    """Samples are never pure. An item that keeps looking like another class is not forced into its own."""

    def __init__(self, sources: NDArray[np.int64], classes: Tensor) -> None:
        self.sources, self.classes = torch.from_numpy(sources).to(classes.device), classes
        self.seen: Tensor | None = None

    def targets(self, chosen: Tensor, logits: Tensor, done: float) -> Tensor:
        sources, labels = self.sources[chosen], nn.functional.one_hot(self.classes[chosen], logits.shape[1]).float()
        if self.seen is None:
            self.seen = labels.new_zeros(int(self.sources.max()) + 2, logits.shape[1])
            self.seen[self.sources, self.classes] = 1
        self.seen[sources] = belief = self.seen[sources].lerp(logits.detach().softmax(1), FORGETTING)
        return labels.lerp(belief, (sources >= 0)[:, None] * DOUBT * min(1.0, 3 * done))


def muon(rate: float, decay: float) -> Callable[[nn.Module], torch.optim.Optimizer]:
    """Muon for the convolutions, which learns far more from a short run than AdamW, and AdamW for the rest."""

    def make(model: nn.Module) -> torch.optim.Optimizer:
        kernels, rest = ([each for each in model.parameters() if (each.ndim == 4) == side] for side in (True, False))
        groups = [{"params": kernels}, {"params": rest, "use_fallback": True, "weight_decay": 0}]
        return timm.optim.Muon(groups, rate, decay, nesterov=True)

    return make


def warm_cosine(done: float) -> float:
    return min(0.02 + done / 0.04, (1 + math.cos(math.pi * done)) / 2)


def as_planes(images: Tensor) -> Tensor:
    """From a pack's input to a model's: NCHW RGB in 0..1."""
    return images.permute(0, 3, 1, 2).contiguous().flip(1).float().div_(255)


def fit(model: nn.Module, examples: Examples, augment: Augment, regimen: Regimen) -> nn.Module:
    """Train `model`, which gives logits, on a GPU if there is one. Returns the moving average of its weights."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model.to(device, memory_format=torch.channels_last).train()
    average = copy.deepcopy(model).eval()
    averaged, current = ([t for t in each.state_dict().values() if t.is_floating_point()] for each in (average, model))
    optimiser = regimen.optimiser(model)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: regimen.rate(step / regimen.steps))
    images, classes = (torch.from_numpy(each).to(device) for each in (examples.images, examples.classes))
    hints = None if examples.hints is None else torch.from_numpy(examples.hints).to(device)
    beliefs = _Beliefs(examples.sources, classes) if regimen.doubts and examples.sources is not None else None
    ends = torch.from_numpy(examples.weights.cumsum() / examples.weights.sum()).to(device)
    halves = torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))
    for step in track(range(regimen.steps), "Training"):
        chosen = torch.searchsorted(ends[:-1], torch.rand(regimen.batch, device=device, dtype=ends.dtype))
        planes = augment(as_planes(images[chosen])).contiguous(memory_format=torch.channels_last)
        with halves:
            logits, hint_loss = model(planes).float(), 0
        if hints is not None:
            wanted, (logits, given) = hints[chosen], logits.tensor_split([-hints.shape[1]], 1)
            hint_loss = HINT_WEIGHT * ((given - wanted).square() * wanted.any(1, keepdim=True)).mean()
        truth = beliefs.targets(chosen, logits, step / regimen.steps) if beliefs else classes[chosen]
        loss = nn.functional.cross_entropy(logits, truth, label_smoothing=regimen.smoothing) + hint_loss
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        # Short at first, so that the random start is soon forgotten.
        torch.optim.swa_utils.get_ema_multi_avg_fn(min(regimen.averaging, (1 + step) / (10 + step)))(
            averaged, current, 0
        )
    if not all(each.isfinite().all() for each in averaged):
        raise EdgesortError("training diverged; try another --seed or a larger --batch")
    return average


def has_bfloat16(device: torch.device) -> bool:
    """Where it is only emulated, it is far slower than FP32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
