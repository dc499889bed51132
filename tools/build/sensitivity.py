"""Which layers INT8 harms most."""

import math

import numpy as np
from onnx import ModelProto

from edge.images import Image
from edge.progress import track

from .graph import Editor
from .int8 import Quantizer
from .network import observe

IMAGES = 6
GROUPS_SEARCHED = 3


def most_sensitive(quantizer: Quantizer, calibration: Image) -> list[str]:
    """The layers, worst first, by how far the heads' outputs move when only that layer is quantized.

    Runs of layers are tried first, and only the worst runs layer by layer, which keeps a deep network to a minute.
    """
    names = [layer.name for layer in quantizer.layers]
    exact = _heads(quantizer.network.model, quantizer, calibration)

    def harm(chosen: list[str]) -> float:
        rough = _heads(quantizer.quantized(set(names) - set(chosen)), quantizer, calibration)
        return sum(
            float(np.square(a - b).mean() / (a.var() + 1e-30)) if a.shape == b.shape and a.size else 0
            for a, b in zip(exact, rough, strict=True)
        )

    size = math.isqrt(len(names))
    groups = [names[start : start + size] for start in range(0, len(names), size)]
    harms: dict[str, float] = {}
    for group in track(groups, "Finding sensitive layers"):
        harms |= dict.fromkeys(group, harm(group) / len(group))
    worst = sorted(groups, key=lambda group: -harms[group[0]])[: GROUPS_SEARCHED if size > 1 else 0]
    for name in track([name for group in worst for name in group], "Narrowing them down"):
        harms[name] = harm([name])
    return sorted(names, key=lambda name: -harms[name])


def _heads(model: ModelProto, quantizer: Quantizer, images: Image) -> list[np.ndarray]:
    editor = Editor(model, "heads")
    heads = {layer.name for layer in quantizer.network.layers} - {layer.name for layer in quantizer.layers}
    outputs = sorted((node.name, node.output[0]) for node in model.graph.node if node.name in heads)
    editor.set_outputs(name for _, name in outputs)
    runs = observe(editor.finish(), images[:IMAGES])
    # Sorted, since a two-stage detector's regions may come in another order.
    return [np.sort(values, 0) for run in runs for values in run]
