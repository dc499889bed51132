"""The mango recipe: a network that finds the fruit and its defects, one that knows a mango, and the grades' limits."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from edge.errors import EdgesortError
from edge.images import Image, read_image
from edge.packs.pack import Defects, HandFed, ItemSize, Manifest, Pack
from edge.packs.tasks import open_task
from edge.progress import track
from edge.strict import suggest
from edge.vision.fit import resized

from ...datasets import hold_out
from ...spreadsheet import read_columns
from ..export import check_out
from ..finish import finish_pack
from ..names import SMALL_BACKBONE, SMALL_SIDE_PX
from ..scenes.drawing import draw_many, pick
from .fruit import BACKGROUND, DEFECT, Fruit, draw_fruit, lift_mango
from .learning import fine_tuning, learn_classes, learn_masks
from .masked import read_masked
from .networks import INPUT, MaskNet, Transfer, as_graph
from .photos import fitted_others
from .scenes import not_product

log = logging.getLogger(__name__)

GRADES_FILE = "grades.csv"
ITEM = ItemSize(min_length_mm=60, max_length_mm=220)
READ_PX = 2 * INPUT.width_px
ROTTEN_SHARE = 0.15  # of the scenes
SCENES_A_STEP = 3
PLAINLY_BAD = 0.01  # a scene with this share of defects has the worst grade, whatever its fruit had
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
    check_out(out)
    manifest = mango_manifest(grades)
    train, held_out = read_mangoes(data, grades)
    torch.manual_seed(seed)
    finder, knower = MaskNet(3, depth=4), Transfer(SMALL_BACKBONE, SMALL_SIDE_PX, len(grades) + 1)
    scenes = MangoScenes(train, rot_masks, fitted_others(others), len(grades))
    drawn = draw_many(scenes.draw, SCENES_A_STEP * steps, seed)
    masks = as_graph(learn_masks(finder, [scene[:2] for scene in drawn], steps), 2, "masks").SerializeToString()
    graph = as_graph(scenes.learn_product(knower, drawn, steps, seed), len(grades))
    made_by = f"Made by `edgesort train mango --steps {steps} --seed {seed}` from {len(train)} fruit."
    finish_pack(
        out,
        manifest,
        graph,
        made_by,
        [(path, grades[mango.grade]) for mango in train for path in mango.sides],
        files={Defects.model_fields["graph"].default: masks},
        adjust=partial(with_limits, mangoes=train),
        score=partial(score_mangoes, train=train, held_out=held_out) if held_out else None,
    )


def mango_manifest(grades: list[str]) -> Manifest:
    """With evenly spread limits, until they are fitted."""
    if len(set(grades)) != len(grades) or len(grades) < 2 or not all(grades):
        raise EdgesortError("--grades: name two or more different grades, best first, with commas between")
    defects = Defects(limits=[index / len(grades) for index in range(1, len(grades))])
    hand_fed = HandFed(product="a mango")
    return Manifest(task="classify", labels=grades, input=INPUT, item=ITEM, hand_fed=hand_fed, defects=defects)


class MangoScenes:
    def __init__(self, mangoes: list[Mango], rot_masks: Path | None, others: list[Image], grades: int) -> None:
        self._rotten = [Fruit(*each) for each in read_masked(rot_masks)[0] if each.item.any()] if rot_masks else []
        self._others, self._grades = others, grades
        self._sound = []
        for grade, path in track([(grade, path) for grade, sides in mangoes for path in sides], "Reading"):
            photo = read_image(path, short_side_px=READ_PX)
            scale = min(1, READ_PX / min(photo.shape[:2]))
            if fruit := lift_mango(resized(photo, round(scale * photo.shape[1]), round(scale * photo.shape[0]))):
                self._sound.append((fruit, grade))
            else:
                log.warning("left out %s: found no fruit on a white or grey table", path)
        if not self._sound:
            raise EdgesortError("found no fruit in any photo; photograph each alone, on a white or grey table")

    def draw(self, rng: Generator) -> tuple[Image, Image, int]:
        """A photo, its pixels' labels and its grade."""
        real_rot = bool(self._rotten) and rng.random() < ROTTEN_SHARE
        fruit, grade = pick(rng, self._sound)
        if real_rot:
            fruit = pick(rng, self._rotten)
        photo, labels = draw_fruit(fruit, self._rotten, self._others, rng, paint=not real_rot and rng.random() < 0.85)
        bad = np.count_nonzero(labels == DEFECT) > PLAINLY_BAD * np.count_nonzero(labels != BACKGROUND)
        return photo, labels, self._grades - 1 if bad else grade

    def learn_product(
        self, network: nn.Module, drawn: list[tuple[Image, Image, int]], steps: int, seed: int
    ) -> nn.Module:
        """Only whether it is a mango is used. Its guess at the grade gives `edgesort build` decisions to check."""
        mangoes = [(photo, grade) for photo, _, grade in drawn]
        foreign = draw_many(
            lambda rng: (not_product(self._others, self._others, rng), self._grades), len(drawn), seed + 1
        )
        return learn_classes(network, [(mangoes, 0.5), (foreign, 0.5)], fine_tuning(max(1, 2 * steps // 3)))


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


def with_limits(pack: Pack, mangoes: list[Mango]) -> Manifest:
    ratios, grades = measure_mangoes(pack, mangoes), np.array([mango.grade for mango in mangoes])
    seen = ~np.isnan(ratios)
    if not (seen.any() and (limits := best_limits(ratios[seen], grades[seen], len(pack.labels) - 1))):
        log.warning("Too few different defect ratios to fit the grades' limits; set them in the pack's pack.toml")
        return pack.manifest
    return pack.manifest.model_copy(update={"defects": Defects(limits=limits)})


def score_mangoes(pack: Pack, train: list[Mango], held_out: list[Mango]) -> str:
    ratios, grades = measure_mangoes(pack, held_out), np.array([mango.grade for mango in held_out])
    limits = pack.manifest.defects.limits if pack.manifest.defects else []
    right = (np.searchsorted(limits, ratios) == grades) & ~np.isnan(ratios)
    commonest = Counter(mango.grade for mango in train).most_common(1)[0][0]
    return (
        f"With the limits {limits}, {right.mean():.1%} of {len(held_out)} fruit get their grade, and "
        f"{np.isnan(ratios).sum()} are refused. Always guessing {pack.labels[commonest]!r}, the commonest grade in "
        f"training, gets {np.mean(grades == commonest):.1%}."
    )
