"""The beef paper's baseline: linear regression from the five measures of marbling to the level."""

from collections.abc import Sequence

import numpy as np

from edge.packs.task import Task
from edge.vision.marbling import MEASURES

from ...datasets import Photo
from ...evaluate.classifier import grade_photos


def ordered_accuracy(truth: np.ndarray, chosen: np.ndarray, levels: int) -> str:
    """`levels` itself, in `chosen`, stands for no answer."""
    near = (np.abs(chosen - truth) <= 1) & (chosen < levels)
    return f"exact {np.mean(chosen == truth):.1%}, within one {near.mean():.1%}"


def regression_report(grader: Task, train: Sequence[Photo], val: Sequence[Photo]) -> str:
    """Fit on `train` and score on `val`, with the measures that the pack reports."""
    levels = len(grader.pack.labels)
    (fit_rows, fit_truth), (rows, truth) = (_table(grader, photos) for photos in (train, val))
    measured = fit_rows[:, 0] > 0
    weights = np.linalg.lstsq(fit_rows[measured], fit_truth[measured], rcond=None)[0]
    chosen = np.where(rows[:, 0] > 0, np.rint(rows @ weights).clip(0, levels - 1), levels)
    terms = "".join(f" {weight:+.3g} {name}" for weight, name in zip(weights[1:], MEASURES, strict=True))
    return f"{ordered_accuracy(truth, chosen, levels)}; level = {weights[0]:.3g}{terms}"


def _table(grader: Task, photos: Sequence[Photo]) -> tuple[np.ndarray, np.ndarray]:
    """A row is 1 and the measures, or all zero for a photo that was refused."""
    results, measures = grade_photos(grader, photos)
    rows = [[bool(each), *(each.get(name, 0) for name in MEASURES)] for each in measures]
    return np.array(rows, float).reshape(-1, 1 + len(MEASURES)), results.truth
