"""Random changes to a batch (NCHW RGB in 0..1) that leave its labels true."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from edge.vision.fit import BLANK_BGR

CUTOUT_CAST = 0.06
PIVOT = 0.7  # the grey that a change of contrast leaves as it is


def _spread(planes: Tensor, reach: float, channels: int = 1) -> Tensor:
    """For each picture, a number within `reach` of 0."""
    return planes.new_empty(len(planes), channels, 1, 1).uniform_(-reach, reach)


def relight(planes: Tensor, cast: float) -> Tensor:
    """Another lamp and camera. `cast` is the most that one channel's gain changes, as a natural logarithm."""
    height, width = planes.shape[2:]
    down, across = (torch.linspace(-1, 1, size, device=planes.device) for size in (height, width))
    slope = 1 + _spread(planes, 0.13) * down[:, None] + _spread(planes, 0.1) * across
    gamma = (_spread(planes, 0.2) + _spread(planes, cast / 2, 3)).exp()
    log_gain = _spread(planes, 0.25) - 0.06 + _spread(planes, cast, 3)  # more often dimmer: glare hides defects
    # In place from here on: on a CPU these passes would otherwise cost as much as the network.
    planes = planes.lerp(planes.mean(1, keepdim=True), _spread(planes, 2 * cast))
    planes.clamp_min_(1e-3).log_().mul_(gamma).add_(log_gain + (1 - gamma) * math.log(PIVOT)).exp_().mul_(slope)
    return planes.addcmul_(torch.randn_like(planes[:1]), _spread(planes, 0.02)).clamp_(0, 1)


def warp(planes: Tensor) -> Tensor:
    """Mirror either way and, mostly, stretch, shear and shift a little. What comes in from outside is zero."""
    change = _spread(planes, 0.07, 6).view(-1, 2, 3) * (_spread(planes, 1)[..., 0] < 0.5)
    change[:, 1] *= 2  # an item's length is fitted to the input, but its width is not
    mirror = _spread(planes, 1, 2).view(-1, 2, 1).sign()
    matrix = (torch.eye(2, 3, device=planes.device) + change) * mirror
    grid = functional.affine_grid(matrix, list(planes.shape), align_corners=False)
    return functional.grid_sample(planes, grid, "nearest", align_corners=False)  # as sharp as the line's inputs


def vary_cutouts(planes: Tensor) -> Tensor:
    """Change the items, and leave the blank around them as the line makes it."""
    blank = torch.tensor(BLANK_BGR[::-1]).to(planes.device, non_blocking=True).view(3, 1, 1) / 255
    moved = warp(planes - blank)
    outside = 1 - moved.abs().sum(1, keepdim=True).sign_()
    return relight(moved.add_(blank), CUTOUT_CAST).lerp_(blank, outside)
