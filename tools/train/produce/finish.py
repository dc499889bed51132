"""From trained networks to a pack, its figures and its card."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from torch import nn

from edge.files import write_atomically
from edge.packs.pack import Manifest, Pack

from ...build.graph import simplified, store_weights_as_fp16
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


def ordered_accuracy(truth: np.ndarray, chosen: np.ndarray, levels: int) -> str:
    """`levels` itself, in `chosen`, stands for no answer."""
    near = (np.abs(chosen - truth) <= 1) & (chosen < levels)
    return f"exact {np.mean(chosen == truth):.1%}, within one {near.mean():.1%}"
