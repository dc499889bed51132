"""The recipes for small items on a plain belt: `edgesort train kernel` and `kernel-paper`."""

import math
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import nn

from edge.errors import EdgesortError
from edge.packs.pack import Input, ItemSize, Manifest
from edge.strict import suggest

from ..datasets import read_classes
from .augment import vary_cutouts
from .classifier import deliver
from .cutouts import make_examples, read_items
from .export import check_out
from .loop import Plan, fit, muon, warm_cosine
from .networks import KernelNet, PaperNet

SHOWINGS = 6  # of each cutout from a belt, differently varied each time
CACHE_BYTES = 1 << 30  # for those cutouts
MIN_SCORE = 0.4


@dataclass(frozen=True)
class Recipe:
    network: Callable[[int], nn.Module]
    size_px: tuple[int, int]
    plan: Callable[[int, int], Plan]  # from the steps and the batch


def _paper_plan(steps: int, batch: int) -> Plan:
    """The paper's L2 penalty, its rate decay of 0.99 (here 300 times over a run) and its moving average of 0.99."""
    return Plan(
        steps,
        batch,
        lambda model: torch.optim.SGD(model.parameters(), 0.02, momentum=0.9, weight_decay=5e-4),
        lambda done: 0.99 ** (300 * done),
    )


RECIPES = {
    "kernel": Recipe(KernelNet, (96, 48), partial(Plan, optimiser=muon(4e-3, 0.1), rate=warm_cosine, smoothing=0.05)),
    "kernel-paper": Recipe(PaperNet, (100, 100), _paper_plan),
}


def train_kernels(
    name: str,
    data: Path,
    out: Path,
    item: ItemSize | None,
    favour: tuple[str, float] | None,
    steps: int,
    batch: int,
    seed: int,
) -> None:
    check_out(out)
    recipe, classes = RECIPES[name], read_classes(data)
    if favour and favour[0] not in classes.labels:
        raise EdgesortError(f"--favour: {data} has no class {favour[0]!r}; {suggest(favour[0], classes.labels)}")
    width_px, height_px = recipe.size_px
    spec = Input(width_px=width_px, height_px=height_px, fit="cutout")
    manifest = Manifest(task="classify", labels=classes.labels, min_score=MIN_SCORE, input=spec, item=item)

    count = min(steps * batch // SHOWINGS, CACHE_BYTES // (3 * width_px * height_px))
    examples = make_examples(read_items(classes.train, spec), classes.labels, spec, count, seed)
    torch.manual_seed(seed)
    network = recipe.network(len(classes.labels) + 1)  # one more output, for foreign things
    model = fit(network, examples, vary_cutouts, recipe.plan(steps, batch))

    how = f"{name} --steps {steps} --batch {batch} --seed {seed}"
    if favour:
        model.layers[-1].bias.data[classes.labels.index(favour[0])] += math.log(favour[1])
        how += f" --favour {shlex.quote(favour[0])} {favour[1]:g}"
    folds = isinstance(model, KernelNet)
    deliver(model.for_bytes() if folds else model, manifest, classes, out, how, rgb=not folds)
