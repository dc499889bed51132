"""The gate: does a candidate make the same decisions as its FP32 source?"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from edge.images import Image
from edge.inference.batching import Outputs, joined
from edge.packs.detector import decode
from edge.packs.pack import Manifest
from edge.packs.task import Task
from edge.progress import track
from edge.sorting.sureness import is_sure
from edge.vision.boxes import Floats, iou

MIN_AGREEMENT = 0.99
MIN_DECISIONS = 40
NEAR_TIE = 0.85  # the source gave the candidate's choice at least this share of its own choice's score
MAX_TIES = 0.03  # of the decisions; any more count as differences
SCORE_SLACK = 0.1  # a score may cross min_score by moving this little
MIN_IOU = 0.7
SHARE_SLACK = 0.005, 0.05  # a measured share of an area may move by this much, and by this much of itself more
CHUNK = 16


class Decision(Enum):
    SAME = auto()
    TIE = auto()
    DIFFERENT = auto()


@dataclass(frozen=True)
class Verdict:
    agreement: float
    decisions: int
    ties: int
    failure: str | None

    @property
    def inconclusive(self) -> bool:
        return self.decisions < MIN_DECISIONS


def run_all(task: Task, images: Image, description: str) -> Outputs:
    starts = range(0, len(images), CHUNK)
    return joined([task.reported(images[start : start + CHUNK]) for start in track(starts, description)], len(images))


def judge(source: Outputs, candidate: Outputs, manifest: Manifest, min_agreement: float = MIN_AGREEMENT) -> Verdict:
    if not all(np.isfinite(values).all() for values in candidate.values()):
        return Verdict(0, len(source["scores"]), 0, "it gives NaN or infinite values")
    outcomes = list(_outcomes(source, candidate, manifest))
    counts = Counter(outcome for _, outcome in outcomes)
    ties = min(counts[Decision.TIE], int(MAX_TIES * len(outcomes)))
    decisions = len(outcomes) - ties
    agreement = counts[Decision.SAME] / max(1, decisions)
    kept, lost = (
        Counter(index for index, each in outcomes if each is kind) for kind in (Decision.SAME, Decision.DIFFERENT)
    )
    collapsed = [index for index, count in lost.items() if count >= max(2, kept[index])]
    failure = None
    if decisions < MIN_DECISIONS:
        failure = f"too few decisions for a verdict: {decisions}, and {MIN_DECISIONS} are needed; give more images"
    elif agreement < min_agreement:
        failure = f"agreement is {agreement:.1%} on {decisions} decisions, under the {min_agreement:.1%} required"
    elif collapsed:
        index = collapsed[0]
        failure = (
            f"agreement is {agreement:.1%}, but the class {manifest.labels[index]!r} collapses: "
            f"{lost[index]} of its {lost[index] + kept[index]} decisions differ"
        )
    return Verdict(agreement, decisions, ties, failure)


def unchecked_labels(source: Outputs, manifest: Manifest) -> list[str]:
    """The classes that the source never chose, and about which the gate therefore says nothing."""
    chosen = {index for index, _ in _outcomes(source, source, manifest)}
    return [label for index, label in enumerate(manifest.labels) if index not in chosen]


def _outcomes(source: Outputs, candidate: Outputs, manifest: Manifest) -> Iterator[tuple[int, Decision]]:
    return (_boxes if "boxes" in source else _labels)(source, candidate, manifest)


def _labels(source: Outputs, candidate: Outputs, manifest: Manifest) -> Iterator[tuple[int, Decision]]:
    """A decision is the label and whether it is sure, since an unsure item is rejected."""
    crossings = is_sure(source["scores"], manifest.min_score) != is_sure(candidate["scores"], manifest.min_score)
    shares, given = (each.get("shares", source["scores"][:, :0]) for each in (source, candidate))
    mismeasured = (np.abs(given - shares) > SHARE_SLACK[0] + SHARE_SLACK[1] * shares).any(1)
    for wanted, got, crossed, off in zip(source["scores"], candidate["scores"], crossings, mismeasured, strict=True):
        label, choice = int(wanted.argmax()), int(got.argmax())
        if off or (crossed and abs(wanted[label] - got[choice]) > SCORE_SLACK):
            yield label, Decision.DIFFERENT
        elif choice == label:
            yield label, Decision.SAME
        else:
            yield label, Decision.TIE if wanted[choice] >= NEAR_TIE * wanted[label] else Decision.DIFFERENT


def _boxes(source: Outputs, candidate: Outputs, manifest: Manifest) -> Iterator[tuple[int, Decision]]:
    """A decision is a box that either side is sure of. It must be matched, one to one, on the other side."""
    floor = max(0.01, manifest.min_score - SCORE_SLACK)
    for index in range(len(source["scores"])):
        wanted, got = (
            decode(each["boxes"][index], each["scores"][index], manifest, floor) for each in (source, candidate)
        )
        overlap: Floats = iou(wanted.boxes, got.boxes) * (wanted.classes[:, None] == got.classes)
        unmatched = dict(enumerate(zip(got.classes, got.scores, strict=True)))
        missed = []
        for row, label, score in zip(overlap, wanted.classes, wanted.scores, strict=True):
            match = max(unmatched, key=row.__getitem__, default=None)
            if match is None or row[match] < MIN_IOU:
                missed.append((label, score))
            elif max(score, unmatched.pop(match)[1]) >= manifest.min_score:
                yield int(label), Decision.SAME
        for label, score in [*missed, *unmatched.values()]:
            if score >= manifest.min_score:
                yield int(label), Decision.TIE if score < manifest.min_score + SCORE_SLACK else Decision.DIFFERENT
