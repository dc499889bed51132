"""Learning classes from several sources of photos, and judging that by leaving a whole source out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from edge.errors import EdgesortError
from edge.images import Image
from edge.inference.cpu import CpuRunner
from edge.packs.hand_fed import HandFedTask
from edge.packs.pack import Pack
from edge.packs.task import Task

from ...datasets import Photo, class_photos, read_each, split_folders
from ...markdown import markdown_table
from ..scenes.drawing import pick
from .frozen import (
    BLACK,
    COLOUR_CELLS,
    COLOURS,
    Features,
    Group,
    Head,
    Likeness,
    Recognising,
    imagined_others,
    learn_product,
    surprise,
)
from .networks import as_graph, imagenet_classifier
from .photos import read_fitted
from .scenes import not_product, retaken, stage, subject

VIEWS, VIEWS_A_PHOTO = 7000, (3, 16)  # of each source, and the range that this may come to
PLAIN_SHARE = 0.25  # of what a head sees: photos as they are
STAGED_SHARE = 0.15  # of the views: on a drawn table or belt
FOLDS, SMOOTHING = 4, 0.1
USUAL_TRUST = (0.6, 4.0)  # in the heads and in the likeness, which a few photos can't move far from
CONFIDENCE_BINS = 10
VIVID = 0.2  # of the middle of a photo: the share that is taken for the product
PRODUCT_ODDS = 2  # what is offered as the product mostly is, and a stranger's photo of it must not be refused
IMAGINED_SHARE = 0.35  # beside the photos of other things, which have 1


@dataclass(frozen=True)
class PhotoSource:
    """`meanings` gives the pack's labels that each of its own classes may be."""

    name: str
    photos: list[Photo]
    meanings: dict[str, list[str]]


def read_spans(spans: Sequence[str]) -> dict[str, list[str]]:
    if wrong := [span for span in spans if not re.fullmatch(r"[^=]+=[^=]+", span)]:
        raise EdgesortError(f"--spans {wrong[0]}: give a class, then the labels it may be, as in unripe=green,turning")
    return {name: labels.split(",") for name, labels in (span.split("=") for span in spans)}


def read_source(folder: Path, labels: list[str], spans: Mapping[str, list[str]]) -> PhotoSource:
    """A class is the label of its name, with or without a number before it, unless `spans` says otherwise."""
    named = {re.sub(r"^\d+[_ -]", "", label): [label] for label in labels} | {label: [label] for label in labels}
    named |= {name: each for name, each in spans.items() if set(each) <= set(labels)}
    found = class_photos(split_folders(folder)[0])
    if unknown := [name for name in found if name not in named]:
        raise EdgesortError(
            f"{folder / unknown[0]}: say which of {', '.join(labels)} this class is, "
            f"as in --spans {unknown[0]}={','.join(labels[:2])}"
        )
    return PhotoSource(folder.resolve().name, [photo for photos in found.values() for photo in photos], named)


@dataclass(frozen=True)
class SourceFeatures:
    """A source's features: for each photo as it is, and [views, photos, features] for its other views."""

    plain: Tensor
    views: Tensor
    right: Tensor  # [photos, labels]
    tints: Tensor  # [photos, 3]
    cells: Tensor  # [views, photos, 3, height, width]: the views, as small as their colours are taken from

    def __getitem__(self, photos: Tensor) -> "SourceFeatures":
        return SourceFeatures(
            self.plain[photos], self.views[:, photos], self.right[photos], self.tints[photos], self.cells[:, photos]
        )

    @property
    def groups(self) -> list[Group]:
        """A large source counts for more than a small one, but not in proportion: its photos are much alike."""
        share = len(self.plain) ** 0.5
        views = Group(self.views.flatten(0, 1), self.right.repeat(len(self.views), 1), (1 - PLAIN_SHARE) * share)
        return [Group(self.plain, self.right, PLAIN_SHARE * share), views]


def see(
    features: Features, photos: Sequence[Image], right: Tensor, backgrounds: Sequence[Image], seed: int
) -> SourceFeatures:
    def draw(number: int, rng: Generator) -> Image:
        photo = photos[number % len(photos)]
        view = stage(subject(photo, rng), backgrounds, rng) if rng.random() < STAGED_SHARE else retaken(photo, rng)
        cells.append(_cells(view))
        return view

    cells: list[Tensor] = []
    each = int(np.clip(VIEWS // len(photos), *VIEWS_A_PHOTO))
    views = features.of_views(draw, each * len(photos), seed).unflatten(0, (each, -1))
    tints = torch.stack([_tint(_cells(photo)) for photo in photos])
    return SourceFeatures(features.of(photos), views, right, tints, torch.stack(cells).unflatten(0, (each, -1)))


def _cells(picture: Image) -> Tensor:
    return (
        torch.from_numpy(cv2.resize(picture, (COLOUR_CELLS,) * 2, interpolation=cv2.INTER_AREA))
        .permute(2, 0, 1)
        .flip(0)
    )


def _tint(cells: Tensor) -> Tensor:
    """The product's red, green and blue over its green, in logarithms."""
    middle = slice(COLOUR_CELLS // 4, -COLOUR_CELLS // 4)
    pixels = cells[:, middle, middle].flatten(1) / 255 + BLACK
    colour = pixels[:, (pixels.amax(0) - pixels.amin(0)).topk(round(VIVID * pixels.shape[1])).indices].mean(1)
    return (colour / colour[1]).log()


def as_others_see_it(features: Features, first: SourceFeatures, rest: Sequence[SourceFeatures]) -> SourceFeatures:
    """The first source, with the colours of its views moved to those that the other sources give the same classes.

    It is the largest, and often of one camera and lamp, whose cast would shift every stranger's photo by part of a
    stage. Its photos as they are keep their colours, so that camera is still known.
    """
    shifts = [
        source.tints[(source.right == meaning).all(1)].median(0).values - first.tints[own].median(0).values
        for source in rest
        for meaning in source.right.unique(dim=0)
        # A class that spans several may hold them in any mix.
        if meaning.sum() == 1 and (own := first.right @ meaning > 0).any()
    ]
    if not shifts:
        return first
    gains, views = torch.stack(shifts).mean(0).exp()[:, None, None] / 255, first.views.clone()
    for rows, cells in zip(views.flatten(0, 1).split(16), first.cells.flatten(0, 1).split(16), strict=True):
        rows[:, -COLOURS:] = features.colours((cells * gains).clamp(max=1))
    return replace(first, views=views)


def _by_class(group: Group) -> list[Group]:
    """Each as often as the others, since a source's mix of classes says nothing about the next photo."""
    classes = group.right.argmax(1)
    kinds = [classes == each for each in classes.unique()]
    return [Group(group.features[kind], group.right[kind], group.share / len(kinds)) for kind in kinds]


class Opinions(nn.Module):
    """Two heads that learnt from every source, and the likeness to the first one's photos, weighed by `trust`."""

    def __init__(self, sources: Sequence[SourceFeatures], steps: int, trust: Tensor | None = None) -> None:
        super().__init__()
        groups = [each for source in sources for group in source.groups for each in _by_class(group)]
        self.heads = nn.ModuleList(Head(groups, steps, SMOOTHING, by_colour=each) for each in (False, True))
        self.likeness = Likeness(sources[0].plain, sources[0].right)
        self.trust = nn.Buffer(torch.tensor(USUAL_TRUST) if trust is None else trust)

    def each(self, features: Tensor) -> Tensor:
        return torch.stack([sum(head(features) for head in self.heads), self.likeness(features)], 2)

    def forward(self, features: Tensor) -> Tensor:
        return (self.each(features) * self.trust).sum(2)


class Learner:
    """Calibrates on photos that the heads did not see: folds of the first source, and each other source whole."""

    def __init__(
        self, features: Features, sources: list[SourceFeatures], others: list[tuple[Tensor, float]], steps: int
    ) -> None:
        self._features, self._sources, self._others, self._steps = features, sources, others, steps
        self._without = cache(self._sources_without)
        first, *rest = self._without(None)
        fold = torch.arange(len(first.plain)) % FOLDS
        folds = [self._trial([first[fold != each], *rest], first[fold == each]) for each in fold.unique()]
        self._trials = [torch.cat(folds), *(self._trial(self._without(i), each) for i, each in enumerate(rest, 1))]

    def _sources_without(self, index: int | None) -> list[SourceFeatures]:
        first, *rest = (source for each, source in enumerate(self._sources) if each != index)
        return [as_others_see_it(self._features, first, rest), *rest]

    def _trial(self, known: list[SourceFeatures], unseen: SourceFeatures) -> Tensor:
        """[photos, labels, 3]: the two opinions, and what is right."""
        return torch.cat([Opinions(known, self._steps).each(unseen.plain).detach(), unseen.right[..., None]], 2)

    def model(self, left_out: int | None = None) -> nn.Module:
        sources = self._without(left_out)
        trust = calibrated([trial for each, trial in enumerate(self._trials) if each != left_out])
        product = [(group.features, group.share) for source in sources for group in source.groups]
        others = self._others
        if classifier := imagenet_classifier(self._features.name):
            imagined = imagined_others(classifier, sources[0].plain, torch.cat([each for each, _ in others]))
            others = [*others, (imagined, IMAGINED_SHARE)]
        knows = learn_product(product, others, PRODUCT_ODDS)
        return Recognising(self._features, knows, Opinions(sources, self._steps, trust))


def look_at(
    features: Features,
    sources: Sequence[PhotoSource],
    labels: list[str],
    others: Sequence[Image],
    steps: int,
    seed: int,
) -> Learner:
    seen: list[SourceFeatures] = []
    backgrounds = list(others)
    for source in sources:
        photos, classes = zip(
            *read_fitted(source.photos, own := sorted({each.label for each in source.photos})), strict=True
        )
        meanings = torch.tensor([[label in source.meanings[name] for label in labels] for name in own]).float()
        backgrounds += photos * (not seen)  # a source that is left out must lend nothing
        seen.append(see(features, photos, meanings[list(classes)], backgrounds, seed + len(seen)))
    return Learner(features, seen, see_others(features, others, backgrounds, seed), steps)


def see_others(
    features: Features, others: Sequence[Image], backgrounds: Sequence[Image], seed: int
) -> list[tuple[Tensor, float]]:
    """What is not the product, with each kind's share: drawn things and tables, and `others` in many views."""
    drawn = features.of_views(lambda _, rng: not_product(others, backgrounds, rng), VIEWS // 2, seed)
    if not others:
        return [(drawn, 1)]
    views = features.of_views(lambda _, rng: retaken(pick(rng, others), rng), VIEWS // 2, seed + 1)
    return [(drawn, 0.2), (views, 0.45), (features.of(others), 0.35)]


def calibrated(trials: list[Tensor]) -> Tensor:
    """The trust under which what was right is least surprising."""
    change, count = torch.zeros(2, requires_grad=True), sum(map(len, trials))
    optimiser = torch.optim.Adam([change], 0.05)
    for _ in range(150):
        trust = torch.tensor(USUAL_TRUST) * change.exp()
        losses = torch.stack([surprise(trial[..., :2] @ trust, trial[..., 2]) for trial in trials])
        optimiser.zero_grad()
        (losses.mean() + change.square().sum() / count).backward()
        optimiser.step()
    return trust.detach()


def left_out_report(pack: Pack, learner: Learner, sources: Sequence[PhotoSource]) -> str:
    """For each source but the first, what `edgesort grade` makes of it with a model that learnt from the others."""
    rows = [["Source left out", *SOURCE_FIGURES]]
    for index, source in enumerate(sources[1:], 1):
        runner = CpuRunner(as_graph(learner.model(index), len(pack.labels)).SerializeToString())
        rows.append([source.name, *source_figures(HandFedTask(pack, runner), source)])
    return markdown_table(rows)


SOURCE_FIGURES = ("Photos", "Refused", "Right", "Mean score", "Calibration error")


def source_figures(task: Task, source: PhotoSource) -> list[str]:
    """A photo is judged by its largest item, and a refusal counts as wrong."""
    answers, count = [], 0
    for photo, picture in read_each(source.photos, lambda each: each.path, "Grading", short_side_px=task.short_side_px):
        count += 1
        answers += [(item.score, item.label in source.meanings[photo.label]) for item in task.grade(picture).items[:1]]
    scores, right = np.array(answers, float).reshape(-1, 2).T
    shares = 1 - len(scores) / max(1, count), right.sum() / max(1, count), scores.sum() / max(1, len(scores))
    return [str(count), *(f"{share:.1%}" for share in (*shares, calibration_error(scores, right)))]


def calibration_error(scores: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between the score and the share that is right, among answers of like score."""
    bins = (scores * CONFIDENCE_BINS).astype(int).clip(0, CONFIDENCE_BINS - 1)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / max(1, len(scores)))
