"""Running a classifier pack over labelled photos."""

from collections.abc import Container, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from edge.errors import EdgesortError
from edge.images import Image
from edge.packs.task import Task
from edge.vision.fit import fit_items, fit_picture

from ..datasets import Photo, read_each
from ..frames import items_in
from .metrics import Results

BATCH = 32


def score_photos(task: Task, photos: Sequence[Photo], left_out: Container[Path] = ()) -> Results:
    """A photo is judged by its largest item, and a recording by each item that no frame `left_out` shows first."""
    wanted = [photo for photo in photos if photo.path not in left_out]
    results = grade_photos(task, wanted)[0] if task.pack.manifest.hand_fed else _fitted(task, photos, left_out)
    if not len(results.truth):
        raise EdgesortError("none of the photos to score could be read")
    return results


def _inputs(task: Task, photos: Sequence[Photo], left_out: Container[Path]) -> Iterator[tuple[Photo, Image | None]]:
    if task.spec.fit == "cutout":
        for photo, crop, _ in items_in(photos):
            if photo.path not in left_out:
                yield photo, fit_items(crop.pixels, [crop.blob], task.spec)[0] if crop else None
    else:
        for photo, picture in read_each([p for p in photos if p.path not in left_out], lambda p: p.path, "Scoring"):
            yield photo, fit_picture(picture, task.spec)[0]


def _fitted(task: Task, photos: Sequence[Photo], left_out: Container[Path]) -> Results:
    pack, inputs, truth, scores = task.pack, _inputs(task, photos, left_out), [], []
    while batch := list(islice(inputs, BATCH)):
        found = [fitted for _, fitted in batch if fitted is not None]
        rows = iter(task.answer(np.stack(found))["scores"] if found else ())
        truth += [pack.labels.index(photo.label) for photo, _ in batch]
        scores += [np.zeros(len(pack.labels)) if fitted is None else next(rows) for _, fitted in batch]
    return Results(pack.labels, np.array(truth), np.array(scores, np.float32), pack.manifest.min_score)


def grade_photos(task: Task, photos: Sequence[Photo]) -> tuple[Results, list[dict[str, float]]]:
    """What `edgesort grade` answers, where a refusal counts as wrong, and each photo's measures."""
    labels, truth, scores, measures = task.pack.labels, [], [], []
    for photo, picture in read_each(photos, lambda photo: photo.path, "Grading", short_side_px=task.short_side_px):
        items = task.grade(picture).items
        truth.append(labels.index(photo.label))
        scores.append([items[0].score if items and items[0].label == label else 0 for label in labels])
        measures.append(items[0].measures if items else {})
    table = np.array(scores, np.float32).reshape(-1, len(labels))
    return Results(labels, np.array(truth, np.intp), table, task.min_score), measures
