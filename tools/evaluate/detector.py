"""Scoring a detector with COCO's evaluator, and drawing the photos that it gets most wrong."""

import io
import json
import logging
import re
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.images import Image
from edge.inference.batching import Outputs
from edge.inference.runner import Runner
from edge.packs.detector import Detections, detect
from edge.packs.many import Each, in_turn
from edge.packs.pack import Manifest, Pack
from edge.progress import track
from edge.strict import suggest
from edge.vision.boxes import Floats, Suppression, iou
from edge.vision.warp import resized

from ..labels.folder import labels_of, read_labelled
from ..labels.photo import LabelledPhoto
from ..markdown import markdown_table
from .held_out import Unseen

log = logging.getLogger(__name__)

FAINTEST_SCORE = 0.01  # AP needs the whole precision-recall curve
MATCH_IOU = 0.5
MAX_GROUPS = 8
WORST = 8
DRAWN_SIDE_PX = 1000
TRUE_BGR, MISSED_BGR, RIGHT_BGR, FALSE_BGR = (0, 200, 0), (0, 220, 255), (255, 140, 0), (0, 0, 255)
HEADS = {
    "photos": "Photos",
    "items": "Items",
    "ap50": "AP50",
    "ap50_95": "AP50-95",
    "missed": "Missed",
    "false": "False",
}


@dataclass
class Scored:
    photo: LabelledPhoto
    truth: Detections
    found: Detections
    min_score: float

    @cached_property
    def pairs(self) -> dict[int, int]:
        """For each box at or above `min_score`: the true item that it finds, or -1."""
        overlap = iou(self.found.boxes, self.truth.boxes) * (self.found.classes[:, None] == self.truth.classes)
        pairs = {}
        for index in np.flatnonzero(self.found.scores >= self.min_score).tolist():
            pairs[index] = -1
            if overlap[index].max(initial=0) >= MATCH_IOU:
                pairs[index] = int(overlap[index].argmax())
                overlap[:, pairs[index]] = 0
        return pairs

    @property
    def missed(self) -> list[int]:
        return [index for index in range(len(self.truth.boxes)) if index not in self.pairs.values()]

    @property
    def false(self) -> list[int]:
        return [index for index, item in self.pairs.items() if item < 0]

    @property
    def mistakes(self) -> int:
        return len(self.missed) + len(self.false)

    @property
    def badness(self) -> float:
        """Mistakes first; among photos with none, the loosest box."""
        fits = iou(self.truth.boxes, self.found.boxes[list(self.pairs)]).max(1, initial=0)
        return self.mistakes + 1 - float(fits.min(initial=1))


def evaluate_detector(pack: Pack, runner: Runner, data: Path, out: Path, each: Each = in_turn) -> None:
    labelled = read_labelled(data)
    photos = labelled.val or labelled.train
    usual_training = [] if labelled.val else [photo.path for photo in labelled.split().train]
    unseen = Unseen.among(pack, data, [photo.path for photo in photos], usual_training)
    photos = [photo for photo in photos if photo.path not in (unseen.trained or ())]
    names = labels_of(photos)
    unknown = [name for name in names if name not in pack.labels]
    for name in unknown:
        problem = f"{data}: the pack has no label {name!r}; {suggest(name, pack.labels)}"
        if unknown == names:
            raise EdgesortError(problem)
        log.warning("%s (until then, a box on such an item counts as false)", problem)
    out.mkdir(parents=True, exist_ok=True)
    results = score_photos(pack.manifest, runner, photos, each)
    figures = summarise(results, pack.labels) | unseen.figures
    print(f"{as_markdown(figures)}\n{unseen.note}")
    if pack.labels[1:] and (ap50 := _ap50_every_label(pack.manifest, runner, photos, each)) is not None:
        figures["ap50_every_label"] = ap50
        print(f"There a box has one label, as on a line. Entered under each label, as in papers, mAP50 is {ap50:.3f}.")
    figures["worst"] = {}
    for rank, result in enumerate(sorted(results, key=lambda result: -result.badness)[:WORST], 1):
        write_atomically(out / f"worst-{rank}.jpg", _drawn(result, pack.labels))
        figures["worst"][f"worst-{rank}.jpg"] = str(result.photo.path)
    write_atomically(out / "metrics.json", json.dumps(figures, indent=1).encode())
    print(f"Wrote metrics.json and the worst photos in {out}")
    print("In them, true boxes are green, or yellow if missed; the pack's are blue, or red if false.")


class _EveryLabel:
    """Gives a box once for each label that it has any score for."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self.backend = runner, ""

    def run(self, images: Image) -> Outputs:
        outputs = self._runner.run(images)
        (boxes,), (scores,) = outputs["boxes"], outputs["scores"]
        rows, labels = np.nonzero(scores >= FAINTEST_SCORE)
        alone = scores[rows] * (labels[:, None] == np.arange(scores.shape[1]))
        return {"boxes": boxes[None, rows], "scores": alone[None]}

    def close(self) -> None:
        pass


def _ap50_every_label(manifest: Manifest, runner: Runner, photos: list[LabelledPhoto], each: Each) -> float | None:
    """RetinaNet's and YOLO's own evaluations count so, and a second guess then earns some credit."""
    rule = (manifest.suppression or Suppression()).model_copy(update={"per_class": True})
    results = score_photos(manifest.model_copy(update={"suppression": rule}), _EveryLabel(runner), photos, each)
    return _figures(results, list(range(len(manifest.labels))))["ap50"]


def score_photos(manifest: Manifest, runner: Runner, photos: list[LabelledPhoto], each: Each = in_turn) -> list[Scored]:
    floor, results = min(FAINTEST_SCORE, manifest.min_score), []
    detections = each(lambda photo: detect(photo.read(), manifest, runner, floor), photos)
    for photo, found in zip(photos, track(detections, "Scoring", len(photos)), strict=True):
        shapes = [shape for shape in photo.shapes if shape.label in manifest.labels]
        truth = Detections(
            np.array([shape.box for shape in shapes], np.float32).reshape(-1, 4),
            np.ones(len(shapes), np.float32),
            np.array([manifest.labels.index(shape.label) for shape in shapes], np.intp),
        )
        results.append(Scored(photo, truth, found, manifest.min_score))
    return results


def summarise(results: list[Scored], labels: list[str]) -> dict[str, Any]:
    """Over all photos, for each class, and for each group of photos whose names start alike (`com_*`)."""
    groups = defaultdict(list)
    for result in results:
        groups[re.sub(r"(?<=[_\- ]).*|\d.*", "", result.photo.path.stem) + "*"].append(result)
    every = list(range(len(labels)))
    shown = groups if 1 < len(groups) <= MAX_GROUPS else {}
    return {
        "min_score": results[0].min_score,
        "all": _figures(results, every),
        "classes": {label: _figures(results, [index]) for index, label in enumerate(labels)},
        "groups": {name: _figures(members, every) for name, members in shown.items()},
    }


def as_markdown(figures: dict[str, Any]) -> str:
    rows = [["", *HEADS.values()]]
    for name, row in [("all", figures["all"]), *figures["classes"].items(), *figures["groups"].items()]:
        cells = (f"{row[key]:.3f}" if isinstance(row[key], float) else row[key] for key in HEADS)
        rows.append([name, *("-" if cell is None else str(cell) for cell in cells)])
    return (
        f"{markdown_table(rows)}\n\nAP is COCO's, and over several classes their mean (mAP). "
        f"Missed and false boxes are counted at a score of {figures['min_score']:g} and an IoU of {MATCH_IOU}."
    )


def _figures(results: list[Scored], classes: list[int]) -> dict[str, float | None]:
    counts = [int(np.isin(result.truth.classes, classes).sum()) for result in results]
    ap50, ap50_95 = _average_precision(results, classes) if any(counts) else (None, None)
    return {
        "photos": len(results),
        "items": sum(counts),
        "ap50": ap50,
        "ap50_95": ap50_95,
        "missed": sum(int(np.isin(each.truth.classes[each.missed], classes).sum()) for each in results),
        "false": sum(int(np.isin(each.found.classes[each.false], classes).sum()) for each in results),
    }


def _average_precision(results: list[Scored], classes: list[int]) -> tuple[float, float]:
    with redirect_stdout(io.StringIO()):  # pycocotools narrates every step
        truth, found = (_as_coco([getattr(each, side) for each in results], classes) for side in ("truth", "found"))
        evaluator = COCOeval(truth, found, "bbox")
        evaluator.params.areaRng = evaluator.params.areaRng[:1]
        evaluator.params.maxDets = [max(100, *(2 * len(each.truth.boxes) for each in results))]
        evaluator.evaluate()
        evaluator.accumulate()
    precision = np.ma.masked_less(evaluator.eval["precision"], 0)  # -1 marks a class with no true item
    return float(precision[0].mean()), float(precision.mean())


def _as_coco(images: list[Detections], classes: list[int]) -> COCO:
    notes: list[dict[str, Any]] = []
    for image, (boxes, scores, kinds) in enumerate(images):
        for (x1, y1, x2, y2), score, kind in zip(boxes.tolist(), scores.tolist(), kinds.tolist(), strict=True):
            place = {"image_id": image, "bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
            notes.append({"id": len(notes) + 1, "category_id": kind, "score": score, "iscrowd": 0, **place})
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": kind} for kind in classes],
        "annotations": notes,
    }
    coco.createIndex()
    return coco


def _drawn(result: Scored, labels: list[str]) -> bytes:
    scale = DRAWN_SIDE_PX / max(result.photo.size_px)
    picture = resized(result.photo.read(), *(max(1, round(side * scale)) for side in result.photo.size_px))

    def draw(box: Floats, colour: tuple[int, int, int], kind: int, score: float | None = None) -> None:
        x1, y1, x2, y2 = (box * scale).round().astype(int).tolist()
        name = labels[kind] if labels[kind].isascii() else f"class {kind + 1}"  # OpenCV 4 draws only ASCII
        text, place = (name, (x1 + 3, y2 - 5)) if score is None else (f"{name} {score:.2f}", (x1 + 3, y1 + 14))
        cv2.rectangle(picture, (x1, y1), (x2, y2), colour, 2)
        cv2.putText(picture, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)

    for index, (box, _, kind) in enumerate(zip(*result.truth, strict=True)):
        draw(box, MISSED_BGR if index in result.missed else TRUE_BGR, kind)
    boxes, scores, kinds = result.found
    for index, item in result.pairs.items():
        draw(boxes[index], FALSE_BGR if item < 0 else RIGHT_BGR, kinds[index], scores[index])
    return cv2.imencode(".jpg", picture)[1].tobytes()
