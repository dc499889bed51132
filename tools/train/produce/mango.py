"""The mango recipe: a network that finds the fruit and its defects, one that knows a mango, and the grades' limits."""

import logging
import math
from collections.abc import Sequence
from contextlib import closing
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator

from edge.errors import EdgesortError
from edge.images import Image, read_image
from edge.packs.pack import Defects, HandFed, ItemSize, Manifest, Pack, bundled_packs
from edge.packs.tasks import open_task
from edge.progress import track
from edge.strict import suggest
from edge.vision.fit import resized

from ...datasets import hold_out
from ...spreadsheet import read_columns
from ..export import check_out
from ..finish import finish_pack
from ..names import SMALL_BACKBONE
from ..scenes.drawing import draw_many, pick
from . import sources
from .frozen import Alike, Features, Recognising, WithoutColours, learn_product
from .fruit import Fruit, draw_fruit, lift_mango
from .learning import learn_masks
from .masked import read_masked
from .networks import INPUT, MaskNet, as_graph
from .photos import fitted_others
from .scenes import SIZE, retaken
from .stages import bundled_words

log = logging.getLogger(__name__)

GRADES_FILE = "grades.csv"
ITEM = ItemSize(min_length_mm=60, max_length_mm=220)
READ_PX = 2 * INPUT.width_px
ROTTEN_SHARE = 0.15  # of the scenes
SCENES_A_STEP = 3
BANDS, USUAL_LIMITS = ["clean", "marked", "blemished"], (0.004, 0.03)
LIMIT_CHOICES = 25


class Mango(NamedTuple):
    grade: int
    sides: list[Path]


def read_mangoes(data: Path, grades: list[str]) -> tuple[list[Mango], list[Mango]]:
    """Those to train on, and those held out: every third fruit."""
    mangoes: dict[str, Mango] = {}
    for place, row, _ in read_columns(data / GRADES_FILE, ("fruit", "file", "grade")):
        if row["grade"] not in grades:
            raise EdgesortError(f"{place}: --grades has no grade {row['grade']!r}; {suggest(row['grade'], grades)}")
        mango = mangoes.setdefault(row["fruit"], Mango(grades.index(row["grade"]), []))
        if grades[mango.grade] != row["grade"] or len(mango.sides) == 2:
            raise EdgesortError(f"{place}: the fruit {row['fruit']!r} must have one grade, and one or two photos")
        mango.sides.append(data / row["file"])
    if not mangoes:
        raise EdgesortError(f"{data / GRADES_FILE}: lists no fruit")
    return hold_out(list(mangoes.values()), unordered=True)


def train_mango(
    data: Path, out: Path, others: Sequence[Path], steps: int, seed: int, grades: list[str], rot_masks: Path | None
) -> None:
    """With no `steps`, the bundled defect finder is kept."""
    check_out(out)
    manifest = mango_manifest(grades)
    train, held_out = read_mangoes(data, grades)
    torch.manual_seed(seed)
    features, foreign = Features(SMALL_BACKBONE, INPUT.width_px, INPUT), fitted_others(others)
    scenes, name = MangoScenes(train, rot_masks, foreign), Defects.model_fields["graph"].default
    if steps:
        finder = learn_masks(MaskNet(3, depth=4), draw_many(scenes.draw, SCENES_A_STEP * steps, seed), steps)
        masks = as_graph(finder, 2, "masks").SerializeToString()
    else:
        masks = (bundled_packs()["mango"] / name).read_bytes()
    mangoes = features.of_views(lambda _, rng: scenes.photograph(rng), sources.VIEWS, seed)
    product = learn_product([(mangoes, 1)], sources.see_others(features, foreign, foreign, seed))
    verdict: list[str] = []

    def adjust(pack: Pack) -> Manifest:
        chosen, figures = named_or_banded(pack, train, held_out)
        verdict.append(figures)
        return chosen

    finish_pack(
        out,
        manifest,
        as_graph(Recognising(WithoutColours(features), product, Alike(len(grades))), len(grades)),
        f"Made by `edgesort train mango --steps {steps} --seed {seed}` from {len(train)} fruit.",
        [(path, grades[mango.grade]) for mango in train for path in mango.sides],
        files={name: masks},
        adjust=adjust,
        score=lambda _: verdict[0],
    )


def mango_manifest(grades: list[str]) -> Manifest:
    """With the usual limits, until they are fitted."""
    if len(set(grades)) != len(grades) or len(grades) < 2 or not all(grades):
        raise EdgesortError("--grades: name two or more different grades, best first, with commas between")
    defects = Defects(limits=np.geomspace(*USUAL_LIMITS, len(grades) - 1).round(5).tolist())
    hand_fed = HandFed(product="a mango", several=True, min_product=0.15)  # a large patch makes it less like one
    return Manifest(task="classify", labels=grades, input=INPUT, item=ITEM, hand_fed=hand_fed, defects=defects)


class MangoScenes:
    def __init__(self, mangoes: list[Mango], rot_masks: Path | None, others: list[Image]) -> None:
        self._rotten = [Fruit(*each) for each in read_masked(rot_masks)[0] if each.item.any()] if rot_masks else []
        self._others = others
        self._sound = []
        for path in track([path for mango in mangoes for path in mango.sides], "Reading"):
            photo = read_image(path, short_side_px=READ_PX)
            scale = min(1, READ_PX / min(photo.shape[:2]))
            if fruit := lift_mango(resized(photo, round(scale * photo.shape[1]), round(scale * photo.shape[0]))):
                self._sound.append(fruit)
            else:
                log.warning("left out %s: found no fruit on a white or grey table", path)
        if not self._sound:
            raise EdgesortError("found no fruit in any photo; photograph each alone, on a white or grey table")

    def draw(self, rng: Generator) -> tuple[Image, Image]:
        """A photo and its pixels' labels. Now and then the fruit is another kind, with real rot."""
        if self._rotten and rng.random() < ROTTEN_SHARE:
            return draw_fruit(pick(rng, self._rotten), self._rotten, self._others, rng, paint=False)
        return self._mango(rng)

    def _mango(self, rng: Generator) -> tuple[Image, Image]:
        return draw_fruit(pick(rng, self._sound), self._rotten, self._others, rng, paint=rng.random() < 0.85)

    def photograph(self, rng: Generator) -> Image:
        """Of one mango, or of several side by side."""
        if (kind := rng.random()) < 0.1:
            rows, columns = pick(rng, [(1, 2), (2, 1), (2, 2), (2, 3)])
            grid = np.vstack([np.hstack([self._mango(rng)[0] for _ in range(columns)]) for _ in range(rows)])
            return resized(grid, *SIZE)
        return retaken(resized(pick(rng, self._sound).pixels, *SIZE), rng) if kind < 0.25 else self._mango(rng)[0]


def measure_mangoes(pack: Pack, mangoes: list[Mango]) -> np.ndarray:
    """Each fruit's defect ratio, from both sides together, or NaN if it was refused."""
    ratios = []
    with closing(open_task(pack, "cpu")) as grader:
        for mango in track(mangoes, "Measuring"):
            first, *rest = (read_image(path, short_side_px=grader.short_side_px) for path in mango.sides)
            items = grader.grade(first, other_side=rest[0] if rest else None).items
            ratios.append(items[0].measures["defect_ratio"] if items else np.nan)
    return np.array(ratios)


def best_limits(ratios: np.ndarray, grades: np.ndarray, count: int) -> list[float] | None:
    """The `count` limits that grade most fruit right, or None if the ratios are too alike to place them."""
    choices = np.unique(np.quantile(ratios, np.linspace(0, 0.98, LIMIT_CHOICES)).round(4).clip(0, 0.99)).tolist()
    sets = map(list, combinations(choices, count))
    return max(sets, key=lambda limits: np.sum(np.searchsorted(limits, ratios) == grades), default=None)


def named_or_banded(pack: Pack, train: list[Mango], held_out: list[Mango]) -> tuple[Manifest, str]:
    """The pack keeps the grades' names only if limits fitted to them beat guessing, on held-out fruit. And why."""
    (ratios, grades), (unseen, truth) = (
        (measure_mangoes(pack, mangoes), np.array([mango.grade for mango in mangoes], int))
        for mangoes in (train, held_out)
    )
    seen, count = ~np.isnan(ratios), len(pack.labels)
    figures = "There are too few fruit, or their defect ratios are too alike, to fit limits and try them."
    if held_out and seen.any() and (limits := best_limits(ratios[seen], grades[seen], count - 1)):
        right = np.mean((np.searchsorted(limits, unseen) == truth) & ~np.isnan(unseen))
        guessed = np.mean(truth == (commonest := np.bincount(grades).argmax()))
        figures = (
            f"With the fitted limits {limits}, {right:.1%} of {len(held_out)} fruit get their grade, and "
            f"{np.isnan(unseen).sum()} are refused. Always guessing {pack.labels[commonest]!r}, the commonest grade in "
            f"training, gets {guessed:.1%}."
        )
        if right > guessed + math.sqrt(guessed * (1 - guessed) / len(truth)):  # by more than luck usually gives
            return pack.manifest.model_copy(update={"defects": Defects(limits=limits)}), figures
    labels = BANDS if count == len(BANDS) else [f"band_{number + 1}" for number in range(count)]
    banded = pack.manifest.model_copy(update={"labels": labels, "words": bundled_words(labels)})
    return banded, f"{figures} So the pack names no grade: its labels are bands of the ratio, whose limits you set."
