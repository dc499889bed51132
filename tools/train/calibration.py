"""Making a classifier's scores mean what they say: 0.9 is right nine times in ten."""

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import nn

from .loop import Examples, as_planes

T = TypeVar("T")

RUN = 5  # items in a row go to one side together, since neighbours in time are alike
EVERY = 14  # runs
LEAST, MOST = 40, 600  # items; with fewer, the measure would be worse than none
TEMPERATURES = torch.logspace(-1, 2, 61, base=2)


def set_aside(items: Sequence[T]) -> tuple[list[T], list[T]]:
    """Those to learn from, and short runs from all through the rest to calibrate on."""
    every = max(EVERY, len(items) // MOST)
    aside = {index for index in range(len(items)) if index // RUN % every == every // 2}
    if len(aside) < LEAST:
        return list(items), []
    return [item for index, item in enumerate(items) if index not in aside], [items[index] for index in sorted(aside)]


def temperature(model: nn.Module, unseen: Examples) -> float:
    """What to divide the logits by, for the best log-likelihood on examples that the model has not learnt from."""
    with torch.no_grad():
        logits = torch.cat([model(as_planes(batch)) for batch in torch.from_numpy(unseen.images).split(128)])
    classes, weights = torch.from_numpy(unseen.classes), torch.from_numpy(unseen.weights)
    losses = [
        (nn.functional.cross_entropy(logits / each, classes, reduction="none") * weights).sum() for each in TEMPERATURES
    ]
    return float(TEMPERATURES[torch.stack(losses).argmin()])
