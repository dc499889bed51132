"""A build from end to end. Nothing is written until every back end has a candidate that passes."""

import logging
import os
import platform
from pathlib import Path

import onnxruntime
from onnx import ModelProto, helper

from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.inference import store
from edge.inference.pack import Graphs, Pack
from edge.inference.runner import Backend

from .gate import MIN_AGREEMENT, unchecked_labels
from .graph import read_model
from .lint import lint
from .report import REPORT, Report
from .sample import CHECK, Sample, read_sample
from .trial import CPU, PREVIEW, Candidate, Precision, Trial

log = logging.getLogger(__name__)

CPU_GRAPH = "model.int8.onnx"


def build_pack(
    pack: Pack,
    images: Path | None = None,
    precision: Precision = "auto",
    backend: Backend = "auto",
    *,
    min_agreement: float = MIN_AGREEMENT,
    in_place: bool = True,
) -> Report:
    """Build and gate a pack on `images` or, by default, on those that an earlier build kept."""
    path = pack.folder / pack.manifest.graphs.reference
    read_model(path)
    reference = store.read_reference(pack)
    sample = read_sample(images or pack.folder / CHECK, pack.manifest, kept=not images)
    trial = Trial(pack.manifest, reference, sample, min_agreement)
    report = Report(trial.run(CPU, precision))
    if backend != "cpu" and not (problems := lint(trial.model)):
        report.candidates += trial.run(PREVIEW, precision)
    elif backend != "cpu":
        report.notes.append(f"TensorRT can't take this graph: {problems[0]}")
    for target in {each.target for each in report.candidates}:
        tried = [each for each in report.candidates if each.target is target]
        if not any(each.kept for each in tried) and precision != "auto":
            raise EdgesortError(f"{target.name} {precision.upper()} is refused: {tried[-1].failure}")
    cpu = next(each for each in report.candidates if each.kept)
    if cpu.precision == "int8":
        write_atomically(pack.folder / CPU_GRAPH, cpu.stored)
    graphs = Graphs(reference=path.name, cpu=CPU_GRAPH if cpu.precision == "int8" else None)
    Pack(pack.folder, pack.manifest.model_copy(update={"graphs": graphs})).save()
    write_atomically(pack.folder / REPORT, f"{report}\n".encode())
    return report
