"""The recipes for small items on a plain belt: `edgesort train kernel` and `kernel-paper`."""

import math
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import torch
from torch import nn

from edge.errors import EdgesortError
from edge.inference.pack import Input, ItemSize, Manifest
from edge.strict import suggest

from ..datasets import read_classes
from .augment import vary_cutouts
from .classifier import deliver
from .cutouts import make_examples, read_items
from .export import check_out
from .loop import Plan, fit, muon, warm_cosine
from .networks import KernelNet, PaperNet
from .options import length_option

SHOWINGS = 6  # of each cutout from a belt, differently varied each time
CACHE_BYTES = 1 << 30  # for those cutouts
MIN_SCORE = 0.4


@dataclass(frozen=True)
class Recipe:
    name: str
    network: Callable[[int], nn.Module]
    size_px: tuple[int, int]
    plan: Plan


KERNEL = Recipe("kernel", KernelNet, (96, 48), Plan(4000, 64, muon(4e-3, 0.1), warm_cosine, smoothing=0.05))
# The paper's L2 penalty, its rate decay of 0.99 (here 300 times over a run) and its moving average of 0.99.
PAPER = Recipe(
    "kernel-paper",
    PaperNet,
    (100, 100),
    Plan(
        2000,
        64,
        lambda model: torch.optim.SGD(model.parameters(), 0.02, momentum=0.9, weight_decay=5e-4),
        lambda done: 0.99 ** (300 * done),
    ),
)


def _command(recipe: Recipe, summary: str) -> click.Command:
    @click.command(recipe.name, help=f"{summary}\n\nDATA has a folder for each class, and one item in each photo.")
    @click.argument("data", type=click.Path(path_type=Path))
    @click.option("--out", required=True, type=click.Path(path_type=Path), help="The pack's folder.")
    @length_option
    @click.option(
        "--favour",
        type=(str, click.FloatRange(0.01, 100)),
        metavar="LABEL FACTOR",
        help="Multiply one label's odds: above 1 for the good class loses less good product, and passes more defects.",
    )
    @click.option("--steps", type=click.IntRange(1), default=recipe.plan.steps, show_default=True)
    @click.option("--batch", type=click.IntRange(2), default=recipe.plan.batch, show_default=True)
    @click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True)
    def command(**options: Any) -> None:
        _train(recipe, **options)

    return command


def _train(
    recipe: Recipe,
    data: Path,
    out: Path,
    item: ItemSize | None,
    favour: tuple[str, float] | None,
    steps: int,
    batch: int,
    seed: int,
) -> None:
    check_out(out)
    classes = read_classes(data)
    if favour and favour[0] not in classes.labels:
        raise EdgesortError(f"--favour: {data} has no class {favour[0]!r}; {suggest(favour[0], classes.labels)}")
    width_px, height_px = recipe.size_px
    spec = Input(width_px=width_px, height_px=height_px, fit="cutout")
    manifest = Manifest(task="classify", labels=classes.labels, min_score=MIN_SCORE, input=spec, item=item)

    count = min(steps * batch // SHOWINGS, CACHE_BYTES // (3 * width_px * height_px))
    examples = make_examples(read_items(classes.train, spec), classes.labels, spec, count, seed)
    torch.manual_seed(seed)
    network = recipe.network(len(classes.labels) + 1)  # one more output, for foreign things
    model = fit(network, examples, vary_cutouts, replace(recipe.plan, steps=steps, batch=batch))

    how = f"{recipe.name} --steps {steps} --batch {batch} --seed {seed}"
    if favour:
        model.layers[-1].bias.data[classes.labels.index(favour[0])] += math.log(favour[1])
        how += f" --favour {shlex.quote(favour[0])} {favour[1]:g}"
    folds = isinstance(model, KernelNet)
    deliver(model.for_bytes() if folds else model, manifest, classes, out, how, rgb=not folds)


kernel = _command(KERNEL, "Train a small, fast classifier for items on a plain belt.")
kernel_paper = _command(PAPER, "Train the peanut paper's network, in the paper's way.")
