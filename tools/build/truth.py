"""The gate's other half: is the source itself right about the user's labelled photos, and if not, why?"""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge.errors import EdgesortError
from edge.inference.cpu import CpuRunner
from edge.packs.detector import detect
from edge.packs.pack import Manifest, Pack
from edge.packs.task import Task
from edge.packs.tasks import task_for
from edge.vision.boxes import iou
from edge.vision.fit import fit_photo

from .bare import BareModel
from .examples import Example
from .gate import run_all
from .hints import IMAGENET, Hints, label_of

MIN_CASES = 24  # labelled photos or boxes
MIN_PER_CLASS = 4
ABOVE_CHANCE = 0.2  # of the way from chance to perfect, under which a model is near chance
MIN_FOUND = 0.1  # of the labelled boxes
CLEAR_GAIN = 0.15  # in accuracy, by which another setting shows that this one is wrong
CLEAR_SIGMAS = 3
SLIGHT_GAIN = 0.05  # by which a remedy displaces a likelier one
GLANCE = 4  # a rival that gains nothing on one in this many of the photos is not run on the rest
MIN_IOU = 0.5
NOTHING = -1
SCALINGS = {
    "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225": IMAGENET,
    "--mean 0 --std 1": ((0,), (1,)),
    "--mean 0.5 --std 0.5": ((0.5,), (0.5,)),
    "--mean 0 --std 1/255": ((0,), (1 / 255,)),
}
CAFFE = "--mean 0.485,0.458,0.408 --std 1/255 --bgr", (0.485, 0.458, 0.408), (1 / 255,)  # Keras' ResNet and VGG
NO_CHECK = "To build it as it is, give photos with no labels. Nothing was changed"

Indices = NDArray[np.intp]
Rival = tuple[str, Manifest, bytes]  # the flags that it takes, and what they make of the model


@dataclass(frozen=True)
class _Answers:
    """For each labelled photo or box, its class and the model's."""

    truth: Indices
    given: Indices

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.equal(self.truth, self.given)

    @property
    def accuracy(self) -> float:
        """Each class counts alike, or always naming the commonest would look good."""
        return float(np.mean([self.right[self.truth == each].mean() for each in np.unique(self.truth)]))

    def beats(self, other: "_Answers") -> bool:
        """By much, and by more than luck: McNemar's test."""
        won, lost = (self.right & ~other.right).sum(), (other.right & ~self.right).sum()
        return self.accuracy >= other.accuracy + CLEAR_GAIN and won - lost >= CLEAR_SIGMAS * math.sqrt(won + lost)

    def reordered(self, classes: int) -> tuple[list[int], "_Answers"]:
        """The class that each output seems to stand for, and the answers if it does."""
        rows = np.unique(self.truth).tolist()
        shares = np.array([np.bincount(self.given[self.truth == row] + 1, minlength=classes + 1) for row in rows])
        shares = shares[:, 1:] / shares.sum(1, keepdims=True)
        meant: dict[int, int] = {}
        while len(rows) > 1 and shares.max() > 0:
            row, output = divmod(int(shares.argmax()), classes)
            meant[output] = rows[row]
            shares[row] = shares[:, output] = 0
        taken = set(meant.values())
        spare = iter(sorted(meant.keys() - taken))
        order = [meant[each] if each in meant else next(spare) if each in taken else each for each in range(classes)]
        return order, _Answers(self.truth, np.array([*order, NOTHING])[self.given])


def check_truth(
    manifest: Manifest, graph: bytes, examples: list[Example], bare: tuple[BareModel, Hints] | None = None
) -> str:
    """Refuse a model that is near chance, or much better in another order or fed otherwise.

    `bare` is the model and the flags that the graph was made from. Returns a note for the report.
    """
    examples = [each for each in examples if any(label_of(name, manifest.labels) for name in each.names)]
    answers = _answers(manifest, graph, examples)
    if len(answers.truth) < MIN_CASES:
        return "Not checked against the truth, since too few of the images are labelled with the model's classes."
    cases = f"{len(answers.truth)} labelled {'boxes' if examples[0].boxes.size else 'photos'}"
    found = f"gets {answers.accuracy:.0%} of {cases} right"
    is_poor = _is_near_chance(answers, manifest)
    tries: Iterable[Rival] = _rivals(*bare, is_poor) if bare and len(set(answers.truth)) > 1 else ()
    if cure := _cure(answers, manifest, examples, tries):
        raise EdgesortError(f"the model {found}, but {cure}. {NO_CHECK}")
    if is_poor:
        causes = "the order of its labels, --mean and --std" if bare else "the order of the labels in pack.toml"
        raise EdgesortError(
            f"the model {found}, which is near chance. Check {causes}, and that it was trained on photos like these. "
            + NO_CHECK
        )
    return f"The source {found}, with each class counting alike."


def _is_near_chance(answers: _Answers, manifest: Manifest) -> bool:
    if task_for(manifest).gives_boxes:  # guessing finds no boxes, and a box that it misses says nothing of the classes
        seen = answers.given != NOTHING
        if seen.mean() < MIN_FOUND:
            return True
        answers = _Answers(answers.truth[seen], answers.given[seen])
    present = len(set(answers.truth))
    chance = 1 / (present if present > 1 else max(2, len(manifest.labels)))
    return answers.accuracy < chance + ABOVE_CHANCE * (1 - chance)


def _cure(answers: _Answers, manifest: Manifest, examples: list[Example], rivals: Iterable[Rival]) -> str | None:
    """What would clearly have worked."""
    best, cure = answers, None
    for flags, tried in _tried(answers, examples, rivals):
        order, reordered = tried.reordered(len(manifest.labels))
        if (
            tried.beats(answers)
            and tried.accuracy > best.accuracy + SLIGHT_GAIN
            and not _is_near_chance(tried, manifest)
        ):
            best, cure = tried, f"{tried.accuracy:.0%} with {flags}: it is probably not fed as it was trained"
        if reordered.beats(best) and reordered.beats(tried) and not _is_near_chance(reordered, manifest):
            labels = ",".join(f'"{name}"' if "," in name else name for name in (manifest.labels[i] for i in order))
            best = reordered
            cure = (
                f"{best.accuracy:.0%} with {flags and flags + ' and '}the labels in the order {labels}: "
                "its labels are probably out of order, or else the photos are mislabelled"
            )
        if best.accuracy > 1 - (SLIGHT_GAIN if cure else CLEAR_GAIN):
            break
    return cure


def _tried(answers: _Answers, examples: list[Example], rivals: Iterable[Rival]) -> Iterator[tuple[str, _Answers]]:
    yield "", answers
    for flags, rival, graph in rivals:
        glance = _answers(rival, graph, examples[: len(examples) // GLANCE])
        if (
            len(glance.truth) < MIN_CASES
            or glance.reordered(len(rival.labels))[1].accuracy > answers.accuracy + SLIGHT_GAIN
        ):
            yield flags, _answers(rival, graph, examples)


def _rivals(model: BareModel, flags: Hints, is_poor: bool) -> Iterator[Rival]:
    """The usual other ways to feed a model. What its own files say is doubted only if it does badly."""
    now = flags.over(model.stated)
    changes: dict[str, Hints] = {}
    if is_poor or flags.mean or flags.std or flags.bgr:
        for bgr in (bool(now.bgr), not now.bgr):
            order = ("" if bgr == bool(now.bgr) else " and no --bgr") if not bgr else " --bgr"
            changes[f"the same --mean and --std{' and' * bgr}{order}"] = replace(flags, bgr=bgr)
            changes |= {text + order: replace(flags, mean=m, std=s, bgr=bgr) for text, (m, s) in SCALINGS.items()}
        changes[CAFFE[0]] = replace(flags, mean=CAFFE[1], std=CAFFE[2], bgr=True)
    if is_poor or flags.fit or not model.stated.fit:
        changes |= {f"--fit {fit}": replace(flags, fit=fit, resize_px=None) for fit in ("stretch", "crop", "letterbox")}
    seen = {_feeding(now)}
    for text, changed in changes.items():
        if (feeding := _feeding(changed.over(model.stated))) not in seen:
            seen.add(feeding)
            with suppress(EdgesortError):  # such as three means for a grey model
                yield text, *model.convert(changed)


def _feeding(hints: Hints) -> tuple[object, ...]:
    return hints.mean, hints.std, bool(hints.bgr), hints.fit or ("crop" if hints.resize_px else "stretch")


def _answers(manifest: Manifest, graph: bytes, examples: list[Example]) -> _Answers:
    names = [label_of(name, manifest.labels) for each in examples for name in each.names]
    truth = np.array([manifest.labels.index(name) if name else NOTHING for name in names], np.intp)
    given = np.full(len(truth), NOTHING)
    if len(truth) >= MIN_CASES:
        with closing(task_for(manifest)(Pack(Path(), manifest), CpuRunner(graph))) as task:
            task.graphs(manifest)[0].check(task.runner)
            given = (_boxes if examples[0].boxes.size else _labels)(task, examples)
    classes, counts = np.unique(truth[truth != NOTHING], return_counts=True)
    judged = np.isin(truth, classes[counts >= MIN_PER_CLASS])
    return _Answers(truth[judged], given[judged])


def _labels(task: Task, examples: list[Example]) -> Indices:
    fitted = {i: each for i, one in enumerate(examples) if (each := fit_photo(one.photo, task.spec)) is not None}
    given = np.full(len(examples), NOTHING)
    if fitted:
        scores = run_all(task, np.stack(list(fitted.values())), "Checking the labels")["scores"]
        given[list(fitted)] = scores.argmax(1)
    return given


def _boxes(task: Task, examples: list[Example]) -> Indices:
    """For each labelled box, the class of the surest box on it."""
    given = []
    for each in examples:
        found = detect(each.photo, task.pack.manifest, task.runner, task.min_score)
        given += [next(iter(found.classes[row >= MIN_IOU]), NOTHING) for row in iou(each.boxes, found.boxes)]
    return np.array(given, np.intp)
