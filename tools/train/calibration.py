"""Making a classifier's scores mean what they say: 0.9 is right nine times in ten."""

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import nn

from edge.images import Image

from .loop import as_planes

T = TypeVar("T")

RUN = 5  # items in a row go to one side together, since neighbours in time are alike
EVERY = 14  # runs
LEAST, MOST = 40, 600  # items; with fewer, the measure would be worse than none
TEMPERATURES = torch.logspace(-1, 2, 61, base=2)
# Items set aside are from the lots that were learnt. Kernels and wheat from others needed 1.27 and 1.37 times as much.
ANOTHER_LOT = 1.3


def set_aside(items: Sequence[T]) -> tuple[list[T], list[T]]:
    """Those to learn from, and short runs from all through the rest to calibrate on."""
    every = max(EVERY, len(items) // MOST)
    aside = {index for index in range(len(items)) if index // RUN % every == every // 2}
    if len(aside) < LEAST:
        return list(items), []
    return [item for index, item in enumerate(items) if index not in aside], [items[index] for index in sorted(aside)]


def temperature(model: nn.Module, cutouts: Image, classes: Sequence[int]) -> float:
    """What to divide the logits by on another lot, from real items that the model has not learnt from."""
    with torch.no_grad():
        logits = torch.cat([model(as_planes(batch)) for batch in torch.from_numpy(cutouts).split(128)])
    losses = [nn.functional.cross_entropy(logits / each, torch.tensor(classes)) for each in TEMPERATURES]
    return ANOTHER_LOT * float(TEMPERATURES[torch.stack(losses).argmin()])
