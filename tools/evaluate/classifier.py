"""Running a classifier pack over labelled photos."""

from collections.abc import Sequence

import numpy as np

from edge.errors import EdgesortError
from edge.inference.pack import Pack
from edge.inference.runner import Runner
from edge.vision.fit import fit_photo

from ..datasets import Photo, read_each
from .metrics import Results


def score_photos(pack: Pack, runner: Runner, photos: Sequence[Photo]) -> Results:
    """A photo is judged by its largest item, fitted as `grade` fits it."""
    truth, scores = [], []
    for photo, picture in read_each(photos, lambda photo: photo.path, "Scoring"):
        fitted = fit_photo(picture, pack.manifest.input)
        truth.append(pack.labels.index(photo.label))
        scores.append(np.zeros(len(pack.labels)) if fitted is None else runner.run(fitted[None])["scores"][0])
    if not truth:
        raise EdgesortError("none of the photos to score could be read")
    return Results(pack.labels, np.array(truth), np.array(scores, np.float32), pack.manifest.min_score)
