"""From a torch module to a graph that keeps the contract in `edge.packs.pack`, and from there to a pack."""

import copy
import io
import os
import shutil
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
import torch

from edge.errors import EdgesortError
from edge.packs.pack import MANIFEST, Input, Manifest, Pack
from edge.packs.samples import SAMPLE

from ..build.opset import OPSET
from ..fingerprints import RECORD

IR_VERSION = 8  # the one that goes with OPSET
CARD = "README.md"


class _FromBytes(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, rgb: bool) -> None:
        super().__init__()
        self.model, self.rgb = model, rgb

    def forward(self, images: torch.Tensor) -> torch.Tensor | tuple[torch.Tensor, ...]:
        planes = images.float().permute(0, 3, 1, 2)  # TensorRT takes uint8 only straight into a cast
        return self.model(planes[:, [2, 1, 0]] / 255 if self.rgb else planes)


class Probabilities(torch.nn.Module):
    """Outputs beyond the labels mean "not the product": they take their share of the softmax, and are dropped."""

    def __init__(self, model: torch.nn.Module, labels: int) -> None:
        super().__init__()
        self.model, self.labels = model, labels

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        return self.model(planes).softmax(1)[:, : self.labels]


def export_graph(
    model: torch.nn.Module,
    spec: Input,
    outputs: Sequence[str] = ("scores",),
    *,
    batch: int | None = None,
    rgb: bool = True,
) -> onnx.ModelProto:
    """`model` takes NCHW RGB in 0..1 and returns `outputs` in order; `batch` fixes the batch size.

    With `rgb=False` it takes BGR in 0..255, which spares a small network two passes over its input.
    """
    wrapped = _FromBytes(copy.deepcopy(model), rgb).cpu().float().eval()
    example = torch.zeros(batch or 2, spec.height_px, spec.width_px, 3, dtype=torch.uint8)
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            wrapped,
            (example,),
            file,
            input_names=["images"],
            output_names=list(outputs),
            dynamic_axes=None if batch else {name: {0: "batch"} for name in ("images", *outputs)},
            opset_version=OPSET,
            dynamo=False,  # the newer exporter starts at opset 18
        )
    graph = onnx.load_from_string(file.getvalue())
    graph.ir_version = IR_VERSION
    onnx.checker.check_model(graph)
    return graph


def check_out(out: Path) -> None:
    """Call before training, so that nobody waits for a pack that can't be saved."""
    if out.exists() and not (out.is_dir() and ((out / MANIFEST).is_file() or not any(out.iterdir()))):
        raise EdgesortError(f"--out {out}: exists and is not a pack; name a new or empty folder")
    if Path.cwd().is_relative_to(out.resolve()):
        raise EdgesortError(f"--out {out}: is or holds the current folder; name a folder for the pack alone")
    parent = next(folder for folder in out.resolve().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
        raise EdgesortError(f"--out {out}: {parent} is not a folder that you can write to")


def write_pack(out: Path, manifest: Manifest, graph: onnx.ModelProto, files: Mapping[str, bytes]) -> Pack:
    """Write the pack aside, then swap it in. An older pack's model goes; the user's other files there stay."""
    check_out(out)
    target = out.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as work:
        new, old = Path(work, "new"), Path(work, "old")
        new.mkdir()
        if target.exists():
            stale = shutil.ignore_patterns("*.onnx", "*.engine", "*.engine.json", MANIFEST, CARD, RECORD, SAMPLE)
            shutil.copytree(
                target,
                new,
                symlinks=True,
                ignore=lambda folder, names: stale(folder, names) if Path(folder) == target else (),
                dirs_exist_ok=True,
            )
        onnx.save(graph, new / manifest.graphs.reference)
        for name, data in files.items():
            (new / name).write_bytes(data)
        Pack(new, manifest).save()
        try:
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
    return Pack(out, manifest)
