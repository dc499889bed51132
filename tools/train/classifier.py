"""Training a classifier for items that the line cuts out of a belt."""

import logging
import math
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from edge.errors import EdgesortError
from edge.images import natural_key
from edge.packs.pack import Input, ItemSize, Manifest, Pack
from edge.packs.samples import SAMPLE, write_sample
from edge.packs.tasks import open_task
from edge.progress import OnProgress, reporting
from edge.sorting.tradeoff import LabelledScores
from edge.strict import suggest
from edge.vision.learnt_segmenter import LearntBelt

from ..build.gate import run_all
from ..datasets import read_classes
from ..evaluate.metrics import Results, as_markdown
from .augment import vary_cutouts
from .calibration import set_aside, temperature
from .cutouts import CUTOUT, Specimen, make_examples, read_specimens
from .export import Probabilities, check_out, export_graph
from .finish import finish_pack
from .loop import Regimen, fit, muon, warm_cosine
from .networks import KernelNet, PaperNet
from .teacher import describe

log = logging.getLogger(__name__)

SHOWINGS_A_HINT = 32  # keeps the teacher to a fifth of the time
SHOWINGS = 6  # of each cutout from a belt, differently varied each time
CACHE_BYTES = 1 << 30  # for those cutouts
MIN_SCORE = 0.4


class CutoutDesign(NamedTuple):
    network: Callable[[int], nn.Module]
    spec: Input
    regimen: Callable[[int, int], Regimen]  # from the steps and the batch
    taught: bool = False


def _paper_sgd(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), 0.02, momentum=0.9, weight_decay=5e-4)


DESIGNS = {
    "cutout": CutoutDesign(
        KernelNet,
        CUTOUT,
        partial(Regimen, optimiser=muon(4e-3, 0.1), rate=warm_cosine, smoothing=0.05, doubts=True),
        True,
    ),
    # The paper's L2 penalty, its rate decay of 0.99 (here 300 times over a run) and its moving average of 0.99.
    "paper": CutoutDesign(
        PaperNet,
        Input(width_px=100, height_px=100, fit="cutout"),
        partial(Regimen, optimiser=_paper_sgd, rate=lambda done: 0.99 ** (300 * done)),
    ),
}


def train_on_folder(network: str, data: Path, out: Path, **options: Any) -> None:
    check_out(out)
    classes, spec = read_classes(data), DESIGNS[network].spec
    # Read together, so that an item which frames on both sides of the split show is on one.
    found, unseen = read_specimens(classes.train + classes.val, spec), set(classes.val)
    train, held_out = ([each for photo, each in found if each and (photo in unseen) == side] for side in (False, True))
    if lost := set(classes.labels) - {each.label for each in train}:
        raise EdgesortError(f"class {min(lost)!r} has no usable photo; each should show items on a plain background")
    missed, pictures = (
        [photo.label for photo, each in found if not each and photo in unseen],
        [p.path for p in classes.train],
    )
    train_classifier(train, out, held_out=held_out, missed=missed, pictures=pictures, network=network, **options)


def train_classifier(
    specimens: Sequence[Specimen],
    out: Path,
    *,
    held_out: Sequence[Specimen] = (),
    missed: Sequence[str] = (),
    pictures: Sequence[Path] = (),
    item: ItemSize | None = None,
    network: str = "cutout",
    favour: tuple[str, float] | None = None,
    steps: int = 4000,
    batch: int = 64,
    seed: int = 0,
    belt: tuple[LearntBelt, bytes] | None = None,
    made_by: str | None = None,
    on_progress: OnProgress | None = None,
) -> Pack:
    """From cut-out items, in the order that they were seen, to a built and gated pack at `out`.

    The card scores it on `held_out`, and counts as wrong the `missed` labels: of photos in which no item was found.
    `pictures` are those that show `specimens`, which the pack records so that `eval` leaves them out. `belt` is a
    learnt finder with its graph, and `made_by` begins the card. With one class, it learns only what is foreign.
    """
    check_out(out)
    design, counts = DESIGNS[network], Counter(each.label for each in specimens)
    labels, spec = sorted(counts, key=lambda label: natural_key(Path(label))), design.spec
    if not labels:
        raise EdgesortError("there are no items to train on")
    if favour and favour[0] not in labels:
        raise EdgesortError(f"--favour: there is no class {favour[0]!r}; {suggest(favour[0], labels)}")
    manifest = Manifest(
        task="classify", labels=labels, min_score=MIN_SCORE, input=spec, item=item, belt=belt and belt[0]
    )
    how = f"classifier --network {network} --steps {steps} --batch {batch} --seed {seed}"
    with reporting(on_progress):
        model = _learn(design, specimens, labels, steps, batch, seed)
        if favour:
            model.layers[-1].bias.data[labels.index(favour[0])] += math.log(favour[1])
            how += f" --favour {shlex.quote(favour[0])} {favour[1]:g}"
        folds = isinstance(model, KernelNet)
        graph = export_graph(Probabilities(model.for_bytes() if folds else model, len(labels)), spec, rgb=not folds)
        each_class = ", ".join(f"{label} {counts[label]}" for label in labels)
        return finish_pack(
            out,
            manifest,
            graph,
            made_by or f"Made by `edgesort train {how}` from {len(specimens)} items: {each_class}.",
            [(each.fitted, each.label) for each in specimens],
            pictures=pictures,
            files={belt[0].graph: belt[1]} if belt else None,
            score=(lambda pack: _tested(pack, held_out, missed)) if held_out else None,
        )


def _learn(
    design: CutoutDesign, items: Sequence[Specimen], labels: list[str], steps: int, batch: int, seed: int
) -> nn.Module:
    """Gives calibrated logits: one for each label, and one more for foreign things."""
    learnt, aside = set_aside(items)
    if len({each.label for each in learnt}) < len(labels):
        learnt, aside = list(items), []
    torch.manual_seed(seed)
    spec, outputs = design.spec, len(labels) + 1
    hints = describe([each.fitted for each in learnt], steps * batch // SHOWINGS_A_HINT) if design.taught else None
    count = min(steps * batch // SHOWINGS, CACHE_BYTES // (3 * spec.width_px * spec.height_px))
    network = design.network(outputs + (0 if hints is None else hints.shape[1]))
    examples = make_examples(learnt, labels, spec, count, seed, hints)
    model = fit(network, examples, vary_cutouts, design.regimen(steps, batch)).cpu()
    last = model.layers[-1]
    last.weight, last.bias = (nn.Parameter(each[:outputs].detach().clone(), False) for each in (last.weight, last.bias))
    if aside:
        by = temperature(model, np.stack([each.fitted for each in aside]), [labels.index(each.label) for each in aside])
        log.info("Calibrated on %d items that were set aside: the temperature is %.2f", len(aside), by)
        last.weight /= by
        last.bias /= by
    return model


def _tested(pack: Pack, held_out: Sequence[Specimen], missed: Sequence[str]) -> str:
    """The figures for the card. The scores are kept too, for a line to hold tolerances by."""
    results = score_specimens(pack, held_out, missed)
    write_sample(pack.folder / SAMPLE, pack, LabelledScores(results.scores, results.truth))
    return as_markdown(results.summary())


def score_specimens(pack: Pack, specimens: Sequence[Specimen], missed: Sequence[str] = ()) -> Results:
    with closing(open_task(pack, "cpu")) as task:
        scores = run_all(task, np.stack([each.fitted for each in specimens]), "Scoring")["scores"]
    truth = np.array([pack.labels.index(label) for label in (*(each.label for each in specimens), *missed)])
    return Results(pack.labels, truth, np.pad(scores, ((0, len(missed)), (0, 0))), pack.manifest.min_score)
