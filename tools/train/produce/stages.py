"""The recipes that grade a photo into ordered stages: a banana's ripeness, and beef's marbling."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from numpy.random import Generator
from torch import nn

from edge.errors import EdgesortError
from edge.images import Image
from edge.packs.pack import HandFed, ItemSize, Manifest, Marbling, Pack, bundled_packs
from edge.packs.tasks import open_task

from ...datasets import Classes, read_classes
from ...evaluate.classifier import grade_photos
from ...evaluate.metrics import as_markdown
from ..export import check_out
from ..finish import finish_pack
from ..loop import Regimen
from ..scenes.drawing import draw_many, pick
from .fat import train_fat
from .learning import close_fitting, fine_tuning, learn_classes, paper_adam
from .masked import read_masked
from .networks import INPUT, MarblingPaperNet, Ordinal, Transfer, as_graph
from .photos import fitted_others, read_fitted
from .regression import ordered_accuracy, regression_report
from .scenes import not_product, piece, stage, subject

SHARES = (0.68, 0.16, 0.16)  # of what is drawn: photos as they are, on drawn tables, and not of the product
MAX_SCENES = 4000  # of each of the last two


@dataclass(frozen=True)
class Produce:
    name: str
    item: ItemSize | None
    min_score: float
    varied: float  # the share of the photos whose light and pose are changed much
    meat: bool = False


# Neighbouring stages differ by a tinge, which changing the light of every photo would hide.
BANANA = Produce("a banana", ItemSize(min_length_mm=80, max_length_mm=350), 0.5, 0.25)
# Neighbouring levels share the score even when the model is sure, so it stays under 0.6 in the middle of the scale.
BEEF = Produce("beef", ItemSize(min_length_mm=50, max_length_mm=300), 0.35, 1, meat=True)


@dataclass(frozen=True)
class StagesDesign:
    product: Produce
    network: Callable[[str, int, int], nn.Module]  # from the backbone's name, its input's side and the outputs
    regimen: Callable[[int], Regimen]  # from the number of steps


DESIGNS = {
    "photo": StagesDesign(Produce("the product", None, 0.5, 0.5), Transfer, close_fitting),
    "banana": StagesDesign(BANANA, Transfer, close_fitting),
    "banana-paper": StagesDesign(BANANA, partial(Transfer, frozen=True), paper_adam),
    "beef": StagesDesign(BEEF, Ordinal, fine_tuning),
    "beef-paper": StagesDesign(BEEF, lambda *args: MarblingPaperNet(args[-1]), paper_adam),
}


def train_stages(
    name: str,
    data: Path,
    out: Path,
    others: Sequence[Path],
    steps: int,
    seed: int,
    backbone: str,
    size: int,
    fat_masks: Path | None,
    item: ItemSize | None,
) -> None:
    check_out(out)
    design = DESIGNS[name]
    classes, product = read_classes(data), design.product
    if fat_masks and not product.meat:
        raise EdgesortError("--fat-masks is for beef; leave it out")
    torch.manual_seed(seed)
    network = design.network(backbone, size, len(classes.labels) + 1)
    masked = read_masked(fat_masks)[0] if fat_masks else None
    photos = read_fitted(classes.train, classes.labels, meat=product.meat)
    marbling, more = Marbling() if product.meat else None, {}
    if marbling and masked:
        fat = train_fat(masked, [photo for photo, _ in photos], steps, seed)
        more[marbling.graph] = as_graph(fat, 1, "masks").SerializeToString()
    elif marbling:
        more[marbling.graph] = (bundled_packs()["beef"] / marbling.graph).read_bytes()
    model = learn_stages(network, photos, fitted_others(others), product, design.regimen(steps), seed)

    manifest = Manifest(
        task="classify",
        labels=classes.labels,
        min_score=product.min_score,
        input=INPUT,
        item=item or product.item,
        hand_fed=HandFed(product=product.name),
        marbling=marbling,
    )
    how = f"classifier --network {name} --backbone {backbone} --size {size} --steps {steps} --seed {seed}"
    made_by = f"Made by `edgesort train {how}` from {len(photos)} photos."
    score = partial(score_stages, classes=classes) if classes.val else None
    finish_pack(out, manifest, as_graph(model, len(classes.labels)), made_by, classes.train, files=more, score=score)


def learn_stages(
    network: nn.Module,
    photos: list[tuple[Image, int]],
    others: list[Image],
    product: Produce,
    regimen: Regimen,
    seed: int,
) -> nn.Module:
    # A close-up of meat has no background: all of it can be laid on a table, and none of it shows an empty one.
    backgrounds = others if product.meat else [*others, *(photo for photo, _ in photos)]
    foreign = 1 + max(index for _, index in photos)

    def staged(rng: Generator) -> tuple[Image, int]:
        photo, index = pick(rng, photos)
        return stage((piece if product.meat else subject)(photo, rng), backgrounds, rng), index

    count = min(MAX_SCENES, 2 * regimen.steps)
    groups = (
        photos,
        draw_many(staged, count, seed),
        draw_many(lambda rng: (not_product(others, backgrounds, rng), foreign), count, seed + 1),
    )
    return learn_classes(network, list(zip(groups, SHARES, strict=True)), regimen, product.varied)


def score_stages(pack: Pack, classes: Classes) -> str:
    with closing(open_task(pack, "cpu")) as grader:  # a new pack has no TensorRT engine yet
        results = grade_photos(grader, classes.val)[0]
        if not len(results.truth):
            return "None of the held-out photos could be read."
        lines = [
            as_markdown(results.summary()),
            f"As ordered stages: {ordered_accuracy(results.truth, results.chosen, len(pack.labels))}.",
        ]
        if pack.manifest.marbling:
            lines.append(f"The five-measure regression: {regression_report(grader, classes.train, classes.val)}.")
    return "\n".join(lines)
