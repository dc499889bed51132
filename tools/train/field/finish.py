"""From trained networks to a pack, its figures and its card."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from torch import nn

from edge.files import write_atomically
from edge.inference.grader import Grader
from edge.inference.pack import Manifest, Pack

from ...build.graph import simplified, store_weights_as_fp16
from ...datasets import Photo, read_each
from ...evaluate.metrics import Results
from ..classifier import _Scores
from ..export import CARD, export_graph, write_pack
from .networks import INPUT


def as_graph(model: nn.Module, classes: int, output: str = "scores") -> onnx.ModelProto:
    """Gives the probabilities of the first `classes` classes. Its weights are stored as FP16, which halves a pack."""
    return store_weights_as_fp16(simplified(export_graph(_Scores(model, classes), INPUT, (output,))))


def save(out: Path, manifest: Manifest, graph: onnx.ModelProto, more: Mapping[str, bytes], made_by: str) -> Pack:
    """`more` holds the pack's other graphs by file name."""
    pack = write_pack(out, manifest, graph, f"# {out.resolve().name}\n\n{made_by}\n")
    for name, data in more.items():
        write_atomically(out / name, data)
    return pack


def report(pack: Pack, title: str, figures: str) -> None:
    """Print figures, and add them to the card."""
    card = pack.folder / CARD
    write_atomically(card, card.read_bytes() + f"\n## {title}\n\n{figures}\n".encode())
    print(f"\n{title}:\n\n{figures}")


def grade_photos(grader: Grader, photos: Sequence[Photo]) -> tuple[Results, list[dict[str, float]]]:
    """What `edgesort grade` answers, where a refusal counts as wrong, and each photo's measures."""
    labels, truth, scores, measures = grader.pack.labels, [], [], []
    for photo, picture in read_each(photos, lambda photo: photo.path, "Grading", short_side_px=grader.short_side_px):
        items = grader.grade(picture).items
        truth.append(labels.index(photo.label))
        scores.append([items[0].score if items and items[0].label == label else 0 for label in labels])
        measures.append(items[0].measures if items else {})
    table = np.array(scores, np.float32).reshape(-1, len(labels))
    return Results(labels, np.array(truth, np.intp), table, grader.min_score), measures


def ordered_accuracy(truth: np.ndarray, chosen: np.ndarray, levels: int) -> str:
    """`levels` itself, in `chosen`, stands for no answer."""
    near = (np.abs(chosen - truth) <= 1) & (chosen < levels)
    return f"exact {np.mean(chosen == truth):.1%}, within one {near.mean():.1%}"
