"""A build from end to end. Nothing is written until every back end has a candidate that passes."""

import os
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnxruntime
import tomlkit
from onnx import ModelProto

from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.inference.gpu import USE_CPU, Gpu, open_gpu
from edge.inference.runner import Backend, uses_tensorrt
from edge.inference.tensorrt_runner import TensorRtRunner
from edge.packs import store
from edge.packs.engines import engine_key, save_engine
from edge.packs.pack import MANIFEST, Manifest, Pack
from edge.packs.tasks import open_task, task_for

from .contest import CPU, PREVIEW, Candidate, Contest, Precision, Target
from .engine import WORKSPACE_MB, build_plan, usual_batch
from .gate import MIN_AGREEMENT, NEAR_TIE, SCORE_SLACK, unchecked_labels
from .graph import nested_nodes, read_model
from .lint import lint
from .report import REPORT, BuildReport
from .sample import MIN_IMAGES, Sample, read_sample

CPU_GRAPH = "model.int8.onnx"
OTHER_RCNN = "`edgesort train shellfish` trains a Faster R-CNN, for any classes, whose graph suits TensorRT"


@dataclass(frozen=True)
class Settings:
    precision: Precision = "auto"
    backend: Backend = "auto"
    min_agreement: float = MIN_AGREEMENT
    workspace_mb: int = WORKSPACE_MB


def build_pack(
    pack: Pack,
    images: Path | None = None,
    settings: Settings | None = None,
    *,
    reference: bytes | None = None,
    more_from: Path | None = None,
    in_place: bool = True,
    notes: Sequence[str] = (),
) -> BuildReport:
    """Build and gate a pack on `images` or, by default, on those that an earlier build kept.

    `reference` is a new model for the pack, whose folder need not exist yet; its other graphs are then copied from
    the folder `more_from`. The results go to this machine's state instead of the pack if it is read-only, or if
    `in_place` is false. `notes` go into the report. A refusal raises EdgesortError.
    """
    settings = settings or Settings()
    gpu = open_gpu() if uses_tensorrt(settings.backend) else None
    is_new = reference is not None
    origin, main = Pack(more_from or pack.folder, pack.manifest), pack.manifest.graphs.reference
    files = {
        name: reference if reference is not None and name == main else _read_graph(origin, name)
        for name in pack.manifest.with_built({}).graph_files
    }
    sources = {graph.name: files[graph.name] for graph in task_for(pack.manifest).graphs(pack.manifest)}
    hashes = {name: store.sha256(data) for name, data in sources.items()}
    if not (folder := images or store.check_images(pack, reference)):
        raise EdgesortError(f"{pack.name} keeps no images to check it on; give a folder of yours with --images")
    is_kept = not images or is_kept_sample(folder)
    needs_verdict = gpu is not None or settings.precision != "fp32"
    sample = read_sample(folder, pack.manifest, kept=is_kept, least=MIN_IMAGES if needs_verdict else 1)
    report = _try(Contest(origin, sources, sample, settings.min_agreement), pack, sample, settings, gpu)
    report.notes[:0] = notes

    local = store.local_folder(hashes[main])
    home = pack.folder if is_new or (in_place and os.access(pack.folder, os.W_OK)) else local
    # What is large, or shows other people's photos, stays out of the packs that we ship.
    annex = local if store.is_bundled(pack) else home
    report.folders = list(dict.fromkeys([home, annex]))
    for each in report.folders:
        each.mkdir(parents=True, exist_ok=True)
    olds = [each / store.CHECK for each in (local, annex)]
    if len(sample.files) >= MIN_IMAGES and not any(folder.resolve().is_relative_to(old.resolve()) for old in olds):
        if annex != local:
            shutil.rmtree(local / store.CHECK, ignore_errors=True)  # it would be found first
        sample.save(annex / store.CHECK)
    kept = [each for each in report.candidates if each.kept]
    _save_for_tensorrt(annex / store.TENSORRT, [each for each in kept if each.target is not CPU], hashes, gpu)
    cpu = [each for each in kept if each.target is CPU]
    if is_new:
        for name, data in files.items():
            write_atomically(pack.folder / name, data)
    if home == local:
        for form in cpu:
            (place := store.local_folder(hashes[form.graph.name])).mkdir(parents=True, exist_ok=True)
            write_atomically(place / store.LOCAL_CPU_GRAPH, form.stored)
    elif cpu or is_new:
        _save_for_cpu(pack, cpu, hashes, is_new)
    write_atomically(home / REPORT, f"{report}\n".encode())
    return report


def is_kept_sample(folder: Path) -> bool:
    """Whether an earlier build wrote the folder, so that its images are already fitted."""
    return folder.name == store.CHECK and (folder.parent / REPORT).is_file()


def is_ready(pack: Pack, backend: Backend = "auto") -> bool:
    """Whether the pack runs on this machine as it is."""
    try:
        with closing(open_task(pack, backend)):
            return True
    except EdgesortError:
        return False


def _read_graph(pack: Pack, name: str) -> bytes:
    read_model(pack.folder / name)  # for its refusals, which say more than onnxruntime's
    return store.read_graph(pack, name)


def _try(contest: Contest, pack: Pack, sample: Sample, settings: Settings, gpu: Gpu | None) -> BuildReport:
    precision = settings.precision
    report = BuildReport()
    targets = [CPU]
    if settings.backend != "cpu" and (unsuited := next(filter(None, map(_unsuited, contest.models.values())), None)):
        if gpu or precision == "fp16":
            raise EdgesortError(f"{unsuited}; {USE_CPU}")
        report.notes.append(f"It runs on the CPU only, since {unsuited}.")
    elif gpu:
        compile_ = partial(build_plan, gpu, settings.workspace_mb)
        targets = [Target("TensorRT", compile_, partial(TensorRtRunner, gpu))]
    elif settings.backend != "cpu":
        targets += [PREVIEW] * (precision != "fp32")
        report.notes.append(
            "TensorRT is not installed here, so its graphs were checked on onnxruntime only. "
            "The engine is still to be built and gated on the device: run `edgesort build` on this pack there."
        )
    elif precision == "fp16":
        raise EdgesortError("CPUs run FP16 slower than FP32, so it is built only for TensorRT; drop --backend cpu")
    for target in targets:
        for tried in contest.run(target, precision):
            report.candidates += tried
            # A preview is refused only in a precision that was asked for, and that is asked of the main graph.
            must_pass = target is not PREVIEW or (precision != "auto" and tried[0].graph is contest.graphs[0])
            if must_pass and not any(each.kept for each in tried):
                worst = tried[0] if precision == "auto" else tried[-1]
                repair = f" (with {worst.note})" if worst.note else ""
                raise EdgesortError(
                    f"{target.name} {worst.precision.upper()} is refused{repair}: {worst.failure}. Nothing was changed"
                )
    report.notes[:0] = _method(contest, pack.manifest, sample, settings, gpu)
    return report


def _unsuited(model: ModelProto) -> str | None:
    if not (problems := lint(model)):
        return None
    more = f" (and {len(problems) - 1} more)" if problems[1:] else ""
    if any(node.op_type == "RoiAlign" for node in nested_nodes(model.graph.node)):
        return f"this graph can't suit TensorRT: {problems[0]}{more}. {OTHER_RCNN}"
    # Exporting without NMS also removes the nodes around it.
    first = next((each for each in problems if each.startswith("NonMaxSuppression")), problems[0])
    return f"this graph can't suit TensorRT: {first}{more}"


def _method(contest: Contest, manifest: Manifest, sample: Sample, settings: Settings, gpu: Gpu | None) -> list[str]:
    engine = f"TensorRT {gpu.tensorrt_version} on {gpu.name}" if gpu else f"onnxruntime {onnxruntime.__version__}"
    notes = [f"Run with {engine}, and timed in batches of {usual_batch(contest.graphs[0])}."]
    if gpu or settings.precision != "fp32":
        margin = f"near-ties within {1 - NEAR_TIE:.0%}, or within {SCORE_SLACK} of min_score,"
        notes.append(
            f"Calibrated on {len(sample.calibration)} images and gated on {len(sample.images[sample.held_out])} "
            f"others: {settings.min_agreement:.1%} of the source's decisions must agree, with {margin} set aside."
        )
    if unchecked := unchecked_labels(contest.source, manifest):
        names = ", ".join(unchecked[:5]) + (f" and {len(unchecked) - 5} more" if unchecked[5:] else "")
        notes.append(f"Not checked, since the source found none in these images: {names}.")
    return notes


def _save_for_tensorrt(folder: Path, kept: list[Candidate], hashes: dict[str, str], gpu: Gpu | None) -> None:
    """Keep the engines or, without TensorRT, the graphs that passed. No graph of an earlier build is left."""
    for precision in ("fp16", "int8"):
        for path in folder.glob(f"*{precision}.onnx"):
            path.unlink()
    main = next(iter(hashes))
    for each in kept:
        folder.mkdir(exist_ok=True)
        name = each.graph.name
        if gpu:
            save_engine(folder, engine_key(each.graph.input, hashes[name], gpu), each.precision, each.stored)
        else:
            write_atomically(folder / f"{name.removesuffix('onnx') * (name != main)}{each.precision}.onnx", each.stored)


def _save_for_cpu(pack: Pack, kept: list[Candidate], hashes: dict[str, str], is_new: bool) -> None:
    names = {name: f"{Path(name).stem}.int8.onnx" for name in hashes} | {pack.manifest.graphs.reference: CPU_GRAPH}
    built = {}
    for each in kept:
        if each.precision == "int8":
            name, graph = each.graph.name, ModelProto.FromString(each.stored)
            graph.metadata_props.add(key=store.SOURCE_KEY, value=hashes[name])
            built[name] = names[name]
            write_atomically(pack.folder / built[name], graph.SerializeToString())
    manifest = pack.manifest.with_built(built)
    if is_new:
        Pack(pack.folder, manifest).save()
    else:
        _name_cpu_graphs(pack.folder / MANIFEST, manifest)
    for name, model_sha256 in hashes.items():
        if names[name] not in manifest.graph_files:
            (pack.folder / names[name]).unlink(missing_ok=True)
        (store.local_folder(model_sha256) / store.LOCAL_CPU_GRAPH).unlink(missing_ok=True)


def _name_cpu_graphs(path: Path, manifest: Manifest) -> None:
    """Edit only the keys that change, so that the user's comments stay."""
    document = tomlkit.parse(before := path.read_text("utf-8-sig"))
    for key, value in manifest.graphs.model_dump(exclude={"reference"}).items():
        if value is None:
            document.get("graphs", {}).pop(key, None)
        elif document.get("graphs", {}).get(key) != value:
            document.setdefault("graphs", {})[key] = value
    if document.get("format", 1) < manifest.least_format:
        document["format"] = manifest.least_format
    if (after := tomlkit.dumps(document)) != before:
        write_atomically(path, after.encode())
