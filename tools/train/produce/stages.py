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
from edge.packs.pack import HandFed, ItemSize, Manifest, Pack, Words, bundled_packs, load_pack
from edge.packs.tasks import open_task

from ...datasets import Classes, read_classes
from ...evaluate.classifier import grade_photos
from ...evaluate.metrics import as_markdown
from ..export import check_out
from ..finish import finish_pack
from ..loop import Regimen
from ..scenes.drawing import draw_many, pick
from .fat import MARBLING, learn_fat
from .frozen import Features
from .learning import fine_tuning, learn_classes, paper_adam
from .masked import read_masked
from .networks import INPUT, MarblingPaperNet, Ordinal, Transfer, as_graph
from .photos import fitted_others, read_fitted
from .regression import ordered_accuracy, regression_report
from .scenes import not_product, piece, stage, subject
from .sources import PhotoSource, left_out_report, look_at, read_source, read_spans

SHARES = (0.68, 0.16, 0.16)  # of what is drawn: photos as they are, on drawn tables, and not of the product
MAX_SCENES = 4000  # of each of the last two


@dataclass(frozen=True)
class Produce:
    hand_fed: HandFed
    item: ItemSize | None
    min_score: float
    varied: float = 1  # in fine-tuning, the share of the photos whose light and pose are changed much
    meat: bool = False


# Colour shows through more blur than spots and fat do. Neighbouring stages differ by a tinge, which changing the light
# of every photo would hide.
BANANA = Produce(
    HandFed(product="a banana", several=True, min_sharpness=1.2, min_product=0.1),
    ItemSize(min_length_mm=80, max_length_mm=350),
    0.5,
    0.25,
)
# Neighbouring levels share the score even when the model is sure, so it stays under 0.6 in the middle of the scale.
BEEF = Produce(HandFed(product="beef", min_product=0.9), ItemSize(min_length_mm=50, max_length_mm=300), 0.35, meat=True)


@dataclass(frozen=True)
class StagesDesign:
    product: Produce
    # From the backbone's name, its input's side and the outputs. Without one, heads learn on frozen features.
    network: Callable[[str, int, int], nn.Module] | None = None
    regimen: Callable[[int], Regimen] = fine_tuning  # from the number of steps


DESIGNS = {
    "photo": StagesDesign(Produce(HandFed(product="the product"), None, 0.5)),
    "banana": StagesDesign(BANANA),
    "banana-paper": StagesDesign(BANANA, partial(Transfer, frozen=True), paper_adam),
    "beef": StagesDesign(BEEF, Ordinal),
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
    sources: Sequence[Path] = (),
    spans: Sequence[str] = (),
) -> None:
    check_out(out)
    design = DESIGNS[name]
    classes, product = read_classes(data), design.product
    if fat_masks and not product.meat:
        raise EdgesortError("--fat-masks is for beef; leave it out")
    if sources and design.network:
        raise EdgesortError("--source is for the networks `photo` and `banana`; put all the photos in DATA")
    meanings = read_spans(spans)
    every = [PhotoSource(data.name, classes.train, {label: [label] for label in classes.labels})]
    every += [read_source(folder, classes.labels, meanings) for folder in sources]
    masked = read_masked(fat_masks)[0] if fat_masks else None
    torch.manual_seed(seed)
    marbling, more, learner = None, {}, None
    if design.network:
        network = design.network(backbone, size, len(classes.labels) + 1)
        photos = read_fitted(classes.train, classes.labels, meat=product.meat)
        model = learn_stages(network, photos, fitted_others(others), product, design.regimen(steps), seed)
    else:
        learner = look_at(Features(backbone, size, INPUT), every, classes.labels, fitted_others(others), steps, seed)
        model = learner.model()
    if masked:
        marbling, more = MARBLING, {MARBLING.graph: learn_fat(masked, [photo for photo, _ in photos], steps, seed)}
    elif product.meat and (marbling := (beef := load_pack(bundled_packs()["beef"])).manifest.marbling):
        more = {marbling.graph: (beef.folder / marbling.graph).read_bytes()}

    manifest = Manifest(
        task="classify",
        labels=classes.labels,
        min_score=product.min_score,
        input=INPUT,
        item=item or product.item,
        hand_fed=product.hand_fed,
        marbling=marbling,
        words=bundled_words(classes.labels),
    )

    def score(pack: Pack) -> str:
        figures = [score_stages(pack, classes)] if classes.val else []
        return "\n\n".join(figures + ([left_out_report(pack, learner, every)] if learner and sources else []))

    paths = [photo.path for source in every for photo in source.photos]
    how = f"classifier --network {name} --backbone {backbone} --size {size} --steps {steps} --seed {seed}"
    finish_pack(
        out,
        manifest,
        as_graph(model, len(classes.labels)),
        f"Made by `edgesort train {how}` from {len(paths)} photos.",
        classes.train,
        pictures=paths,
        files=more,
        score=score if classes.val or sources else None,
    )


def bundled_words(labels: list[str]) -> dict[str, Words]:
    """Those of the bundled pack that has the same labels, if one has."""
    manifests = [load_pack(folder).manifest for folder in bundled_packs().values()]
    return next((manifest.words for manifest in manifests if manifest.labels == labels), {})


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
