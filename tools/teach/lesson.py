"""From the takes to a pack. Each stage keeps its result, so a second run does only what has changed."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.inference.cpu import CpuRunner
from edge.vision.belt_segmenter import BeltSegmenter
from edge.vision.blob import Blob
from edge.vision.learnt_segmenter import LearntSegmenter

from ..build.sample import MIN_IMAGES
from ..datasets import hold_out
from ..train.classifier import score_specimens, train_classifier
from ..train.cutouts import Specimen
from ..train.export import check_out
from .corrections import read_corrections
from .cutting import SHORTEST, OpenSegmenter, cut_items, item_size
from .doubts import find_doubts
from .finder import learn_belt
from .report import REPORT, Outcome, write_report
from .samples import ITEMS, Finder, Sampled, Samples
from .survey import Size, Survey
from .takes import Take

log = logging.getLogger(__name__)

FINDER_GRAPH = "belt.onnx"
STEPS, STEPS_AN_ITEM, ONE_CLASS_STEPS = (800, 2400), 1.5, 500  # of the classifier
DOUBT_SHARE = 0.25  # of those again
MOST_ITEMS = 10_000  # of all takes together; more would take memory and time, and the steps would not use them
FEWEST_ITEMS, FEW_ITEMS = 3, 50  # of a class


@dataclass(frozen=True)
class Lesson:
    finder: Literal["auto", "plain", "learnt"]
    doubted: Literal["keep", "drop", "move"]
    steps: int | None
    belt_steps: int

    def teach(self, samples: Samples, out: Path) -> Outcome:
        check_out(out)
        if not _loaded(takes := samples.takes):
            raise EdgesortError("no class has been filmed; film one first")
        finder = self._finder(samples, takes)
        open_segmenter = _segmenters(samples, finder)
        classes = [(take, Size(*px)) for take, px in zip(_loaded(takes), finder.usual_px, strict=True)]
        if samples.state.cut_with != finder.made_from or not (samples.folder / ITEMS).is_dir():
            _cut(samples, classes, open_segmenter, finder.made_from)
        items = samples.items()
        counts = _counted(samples, items)
        steps = self.steps or (
            round(np.clip(STEPS_AN_ITEM * len(items), *STEPS)) if len(counts) > 1 else ONE_CLASS_STEPS
        )
        specimens = [Specimen.cut(*item.crop, item.label) for item in items]
        labels = [item.label for item in items]
        doubts = find_doubts(np.stack([each.fitted for each in specimens]), labels, round(DOUBT_SHARE * steps))
        doubts = [None if item.chosen else doubt for item, doubt in zip(items, doubts, strict=True)]
        items = [samples.set_apart(item, doubt) for item, doubt in zip(items, doubts, strict=True)]
        if count := sum(map(bool, doubts)):
            log.info('%d look like another class: see the "looks like" folders in %s', count, samples.folder / ITEMS)

        # What is held out keeps the class that it was given, or a model would be marking its own work.
        learnt, held = hold_out(range(len(items)), lambda index: items[index].label)
        lessons = self._labelled({index: (items[index].label, doubts[index]) for index in learnt})
        train = [specimens[index]._replace(label=label) for index, label in lessons.items()]
        corrected = read_corrections(samples.folder, counts, takes[0].facts.geometry.mm_per_px)
        train += [Specimen.cut(*crop, label) for label, crop in corrected]
        used = len(train)
        if len(train) < 2 * MIN_IMAGES:  # too few to gate a build on
            train += [
                Specimen.cut(*each, label) for index, label in lessons.items() for each in _mirrored(items[index])
            ]
        held_out = [specimens[index] for index in held]
        log.info("Training on %d items, with %d held out", used, len(held))
        pack = train_classifier(
            train,
            out,
            held_out=held_out,
            item=samples.state.item,
            steps=steps,
            belt=(finder.belt, (samples.folder / FINDER_GRAPH).read_bytes()) if finder.belt else None,
            made_by=f"Made by `edgesort teach` in {steps} steps from {used} items.",
        )
        outlined = [_outlined(take, open_segmenter, SHORTEST * usual.length_px) for take, usual in classes]
        results = score_specimens(pack, held_out)
        outcome = Outcome(pack, items, doubts, self.doubted, held, results, outlined)
        write_report(samples.folder / REPORT, outcome)
        return outcome

    def _labelled(self, items: dict[int, tuple[str, str | None]]) -> dict[int, str]:
        """From each item's class and the one that it looks like, those to learn. No class is doubted away whole."""
        vouched = {label for label, doubt in items.values() if not doubt}
        return {
            index: doubt if doubt and self.doubted == "move" and label in vouched else label
            for index, (label, doubt) in items.items()
            if not (doubt and self.doubted == "drop" and label in vouched)
        }

    def _finder(self, samples: Samples, takes: list[Take]) -> Finder:
        made_from, finder = " ".join([self.finder, str(self.belt_steps), *samples.state.takes]), samples.state.finder
        if finder and finder.made_from == made_from and (not finder.belt or (samples.folder / FINDER_GRAPH).exists()):
            return finder
        survey, belt = Survey.of(takes), None
        if self.finder == "plain" or (self.finder == "auto" and survey.is_plain()):
            log.info("The belt is plain, and the items stand out from it")
            sizes = survey.sizes
        else:
            log.info("Colour alone would not tell the items from this belt, so it is being learnt")
            belt, graph, sizes = learn_belt(takes, survey, self.belt_steps)
            samples.state.finder = None
            samples.save()
            write_atomically(samples.folder / FINDER_GRAPH, graph.SerializeToString())
        samples.state.finder = finder = Finder(made_from=made_from, belt=belt, usual_px=[(*size,) for size in sizes])
        samples.save()
        return finder


def _loaded(takes: list[Take]) -> list[Take]:
    return [take for take in takes if take.facts.label]


def _segmenters(samples: Samples, finder: Finder) -> OpenSegmenter:
    if not (belt := finder.belt):
        return lambda take, shortest_px: BeltSegmenter(shortest_px, sideways=take.facts.geometry.sideways)
    runner = CpuRunner(samples.folder / FINDER_GRAPH)
    return lambda take, shortest_px: LearntSegmenter(
        belt,
        lambda tiles: runner.run(tiles)["masks"],
        take.facts.geometry.mm_per_px,
        shortest_px,
        sideways=take.facts.geometry.sideways,
    )


def _cut(samples: Samples, classes: list[tuple[Take, Size]], open_segmenter: OpenSegmenter, made_from: str) -> None:
    """The crops, which may take a gigabyte, are let go before they are read again."""
    most = max(MOST_ITEMS // len(classes), MOST_ITEMS // 20)
    cuts = [(take, cut_items(take, usual, open_segmenter, most)) for take, usual in classes]
    blobs = [[cut.crop.blob for cut in found] for _, found in cuts]
    samples.store(cuts, item_size(blobs, classes[0][0].facts.geometry.mm_per_px), made_from)


def _counted(samples: Samples, items: list[Sampled]) -> Counter[str]:
    counts = Counter(item.label for item in items)
    if not counts:
        raise EdgesortError(f"{samples.folder / ITEMS}: has no items left; delete that folder to cut them out again")
    for label, count in counts.items():
        if count < FEWEST_ITEMS:
            raise EdgesortError(f"{label!r} has only {count} items; film {FEW_ITEMS} or more, or leave the class out")
    size = samples.state.item
    assert size
    log.info("Items: %s", ", ".join(f"{label} {count}" for label, count in counts.items()))
    log.info("Anything from %g to %g mm long will be taken for one", size.min_length_mm, size.max_length_mm)
    if few := [label for label, count in counts.items() if count < FEW_ITEMS]:
        log.warning("Fewer than %d items show little of how a class varies: film more of %s", FEW_ITEMS, ", ".join(few))
    return counts


def _mirrored(item: Sampled) -> list[tuple[np.ndarray, Blob]]:
    pixels, blob = item.crop
    rim_px, (height, width, _) = float(blob.outline[:, 0].min()) - blob.box[0], pixels.shape
    return [
        (
            np.ascontiguousarray(np.flip(pixels, axis)),
            Blob.around(np.abs(blob.outline - end).astype(np.float32), rim_px),
        )
        for axis, end in ((0, (0, height)), (1, (width, 0)), ((0, 1), (width, height)))
    ]


def _outlined(take: Take, open_segmenter: OpenSegmenter, shortest_px: float) -> tuple[str, np.ndarray, list[Blob]]:
    """The fullest of a few of its pictures, with the things in it."""
    segmenter, count = open_segmenter(take, shortest_px), len(take.facts.stills)
    pictures = map(take.picture, range(0, count, 1 + count // 8))
    picture, blobs = max(((each, segmenter.find(each)) for each in pictures), key=lambda found: len(found[1]))
    return take.facts.label or "", picture, blobs
