"""Running a classifier pack over labelled photos."""

from collections.abc import Container, Iterator, Sequence
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path

import numpy as np

from edge.errors import EdgesortError
from edge.images import Image
from edge.packs.many import Each, in_turn
from edge.packs.task import Task
from edge.progress import track
from edge.vision.fit import fit_items, fit_picture

from ..datasets import Photo, read_each
from ..frames import items_in
from .metrics import Results

Row = tuple[str, list[float]]  # the true label, and the score for each

BATCH = 32


def score_photos(task: Task, photos: Sequence[Photo], left_out: Container[Path] = (), each: Each = in_turn) -> Results:
    """A photo is judged by its largest item, and a recording by each item that no frame `left_out` shows first."""
    wanted = [photo for photo in photos if photo.path not in left_out]
    if task.pack.manifest.hand_fed:
        results = grade_photos(task, wanted, each)[0]
    else:
        # A folder may be a recording, whose items are followed from frame to frame.
        parts = _by_folder(photos) if task.spec.fit == "cutout" else _in_batches(wanted)
        scored = track(each(lambda part: _scored(task, part, left_out), parts), "Scoring", len(parts))
        results = _results(task, [row for rows in scored for row in rows], task.pack.manifest.min_score)
    if not len(results.truth):
        raise EdgesortError("none of the photos to score could be read")
    return results


def grade_photos(task: Task, photos: Sequence[Photo], each: Each = in_turn) -> tuple[Results, list[dict[str, float]]]:
    """What `edgesort grade` answers, where a refusal counts as wrong, and each photo's measures."""

    def graded(part: Sequence[Photo]) -> list[tuple[Row, dict[str, float]]]:
        answers = []
        for photo, picture in _read(part, task.short_side_px):
            items = task.grade(picture).items
            scores = [items[0].score if items and items[0].label == label else 0 for label in task.pack.labels]
            answers.append(((photo.label, scores), items[0].measures if items else {}))
        return answers

    parts = _in_batches(photos)
    answers = [answer for some in track(each(graded, parts), "Grading", len(parts)) for answer in some]
    return _results(task, [row for row, _ in answers], task.min_score), [measures for _, measures in answers]


def _in_batches(photos: Sequence[Photo]) -> list[Sequence[Photo]]:
    return [photos[start : start + BATCH] for start in range(0, len(photos), BATCH)]


def _by_folder(photos: Sequence[Photo]) -> list[Sequence[Photo]]:
    folder = attrgetter("path.parent")
    return [list(group) for _, group in groupby(sorted(photos, key=folder), folder)]


def _read(photos: Sequence[Photo], short_side_px: int | None = None) -> Iterator[tuple[Photo, Image]]:
    return read_each(photos, lambda photo: photo.path, "Reading", short_side_px=short_side_px)


def _inputs(task: Task, photos: Sequence[Photo], left_out: Container[Path]) -> Iterator[tuple[Photo, Image | None]]:
    if task.spec.fit == "cutout":
        for photo, crop, _ in items_in(photos):
            if photo.path not in left_out:
                yield photo, fit_items(crop.pixels, [crop.blob], task.spec)[0] if crop else None
    else:
        yield from ((photo, fit_picture(picture, task.spec)[0]) for photo, picture in _read(photos))


def _scored(task: Task, photos: Sequence[Photo], left_out: Container[Path]) -> list[Row]:
    inputs, rows, nothing = _inputs(task, photos, left_out), [], [0.0] * len(task.pack.labels)
    while batch := list(islice(inputs, BATCH)):
        found = [fitted for _, fitted in batch if fitted is not None]
        scores = iter(task.answer(np.stack(found))["scores"].tolist() if found else ())
        rows += [(photo.label, nothing if fitted is None else next(scores)) for photo, fitted in batch]
    return rows


def _results(task: Task, rows: list[Row], min_score: float) -> Results:
    labels = task.pack.labels
    scores = np.array([scores for _, scores in rows], np.float32).reshape(-1, len(labels))
    return Results(labels, np.array([labels.index(label) for label, _ in rows], np.intp), scores, min_score)
