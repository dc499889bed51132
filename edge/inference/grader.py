"""Grading still photos."""

from dataclasses import dataclass, field

from ..images import Image
from ..vision.fit import fit_items, fit_picture
from ..vision.segment import find_in_photo
from .detector import detect
from .pack import Pack
from .runner import Runner


@dataclass
class Graded:
    label: str
    score: float
    box: list[float]
    unsure: bool
    measures: dict[str, float] = field(default_factory=dict)


@dataclass
class Grade:
    """The items in a photo or, if there are none, the reason."""

    items: list[Graded]
    reason: str | None = None


class Grader:
    def __init__(self, pack: Pack, runner: Runner, min_score: float | None = None) -> None:
        """Under `min_score` a detector's boxes are left out, and a classifier's answer is marked unsure."""
        self.pack, self.runner = pack, runner
        self.min_score = pack.manifest.min_score if min_score is None else min_score

    def grade(self, photo: Image) -> Grade:
        items = self._detect(photo) if self.pack.manifest.task == "detect" else self._classify(photo)
        return Grade(items, None if items else "no item found")

    def _detect(self, photo: Image) -> list[Graded]:
        found = detect(photo, self.pack.manifest, self.runner, self.min_score)
        sure_from = self.pack.manifest.min_score
        return [self._item(index, score, box, sure_from) for box, score, index in zip(*found, strict=True)]

    def _classify(self, photo: Image) -> list[Graded]:
        spec = self.pack.manifest.input
        if spec.fit == "cutout":
            blobs = find_in_photo(photo)
            if not blobs:
                return []
            batch, boxes = fit_items(photo, blobs, spec), [blob.box for blob in blobs]
        else:
            batch, boxes = fit_picture(photo, spec)[0][None], [(0, 0, photo.shape[1], photo.shape[0])]
        scores = self.runner.run(batch)["scores"]
        return [
            self._item(row.argmax(), row.max(), box, self.min_score) for row, box in zip(scores, boxes, strict=True)
        ]

    def _item(self, index: int, score: float, box: tuple[float, ...], sure_from: float) -> Graded:
        corners = [round(float(value), 1) for value in box]
        return Graded(self.pack.labels[index], round(float(score), 4), corners, bool(score < sure_from))
