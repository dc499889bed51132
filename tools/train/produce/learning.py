"""How the produce recipes use the shared loop."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import timm.optim
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge.images import Image
from edge.progress import track

from ..augment import relight
from ..loop import Examples, Regimen, fit, warm_cosine

BATCH, MASK_BATCH = 32, 16
CAST = 0.04  # little, since colour is what ripeness and fat are told by
MASK_CAST = 0.07


def fine_tuning(steps: int, rate: float = 1e-3, batch: int = BATCH) -> Regimen:
    return Regimen(steps, batch, partial(_adamw, rate=rate), warm_cosine)


def paper_adam(steps: int) -> Regimen:
    """Adam at a constant 0.001, with an L2 penalty."""
    return Regimen(
        steps, BATCH, lambda model: torch.optim.Adam(model.parameters(), 1e-3, weight_decay=1e-4), lambda _: 1
    )


def _adamw(model: nn.Module, rate: float) -> torch.optim.Optimizer:
    return timm.optim.create_optimizer_v2(model, "adamw", rate, weight_decay=0.05)


def descend(model: nn.Module, loss: Callable[[int], Tensor], regimen: Regimen) -> None:
    """For the small networks whose losses are not the shared loop's. `loss` takes the step's number."""
    optimiser = regimen.optimiser(model.train())
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: regimen.rate(step / regimen.steps))
    for step in track(range(regimen.steps), "Training"):
        optimiser.zero_grad()
        loss(step).backward()
        optimiser.step()
        schedule.step()
    model.eval()


def vary_photos(planes: Tensor, side_px: int, share: float) -> Tensor:
    """Turn, mirror and zoom, as different phones and hands would; then change the light. `share` are changed much."""
    count = len(planes)

    def uniform(low: float, high: float, width: int = 1) -> Tensor:
        return planes.new_empty(count, width).uniform_(low, high)

    much = (torch.arange(count, device=planes.device) < share * count)[:, None]
    reach = torch.where(much, 1, 0.4)
    angle = uniform(0, 4).floor() * (torch.pi / 2) * much + uniform(-0.8, 0.8) * (uniform(0, 1) < 0.4) * reach
    turn = torch.cat([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    zoom = ((uniform(-0.22, 0.05) + uniform(-0.1, 0.1, 2)) * reach).exp() * uniform(-1, 1, 2).sign()
    matrix = torch.cat([turn * zoom[:, None], (uniform(-0.1, 0.1, 2) * reach)[..., None]], 2)
    grid = functional.affine_grid(matrix, [count, 3, side_px, side_px], align_corners=False)
    planes = functional.grid_sample(planes, grid, padding_mode="reflection", align_corners=False)
    relit = math.ceil(share * count)
    planes[:relit] = relight(planes[:relit], CAST)
    return planes


def learn_classes(
    model: nn.Module, groups: Sequence[tuple[Sequence[tuple[Image, int]], float]], regimen: Regimen, varied: float = 1
) -> nn.Module:
    """Each group is pictures with their classes, and its share of what is drawn. Rare classes are drawn more often."""
    weights = []
    for examples, share in groups:
        classes = np.array([index for _, index in examples])
        each = np.bincount(classes)[classes] ** -0.5
        weights.append(share * each / each.sum())
    pairs = [pair for examples, _ in groups for pair in examples]
    return _fit(
        model, pairs, np.concatenate(weights), partial(vary_photos, side_px=model.side_px, share=varied), regimen
    )


def learn_masks(model: nn.Module, scenes: Sequence[tuple[Image, np.ndarray]], steps: int) -> nn.Module:
    """The loop's loss takes a class for each pixel as it does one for each picture."""
    return _fit(
        model, scenes, np.ones(len(scenes)), partial(relight, cast=MASK_CAST), fine_tuning(steps, 3e-3, MASK_BATCH)
    )


def _fit(
    model: nn.Module, pairs: Sequence[tuple], weights: np.ndarray, augment: Callable[[Tensor], Tensor], regimen: Regimen
) -> nn.Module:
    images, classes = zip(*pairs, strict=True)
    return fit(model, Examples(np.stack(images), np.array(classes, np.int64), weights), augment, regimen)
