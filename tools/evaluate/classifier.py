"""Running a classifier pack over labelled photos."""

from collections.abc import Sequence

import numpy as np

from edge.errors import EdgesortError
from edge.packs.task import Task
from edge.vision.fit import fit_photo

from ..datasets import Photo, read_each
from .metrics import Results


def score_photos(task: Task, photos: Sequence[Photo]) -> Results:
    """A photo is judged by its largest item, fitted as `grade` fits it."""
    results = grade_photos(task, photos)[0] if task.pack.manifest.hand_fed else _fitted(task, photos)
    if not len(results.truth):
        raise EdgesortError("none of the photos to score could be read")
    return results


def _fitted(task: Task, photos: Sequence[Photo]) -> Results:
    pack, truth, scores = task.pack, [], []
    for photo, picture in read_each(photos, lambda photo: photo.path, "Scoring"):
        fitted = fit_photo(picture, pack.manifest.input)
        truth.append(pack.labels.index(photo.label))
        scores.append(np.zeros(len(pack.labels)) if fitted is None else task.answer(fitted[None])["scores"][0])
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
