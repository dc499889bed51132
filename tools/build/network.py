"""Telling a graph's network, which may lose precision, from its scaling and box arithmetic, which may not."""

import math
from collections.abc import Callable, Collection, Iterable
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto

from edge.images import Image
from edge.inference.batching import batches
from edge.inference.cpu import open_session, run_session
from edge.progress import track

from .graph import WEIGHTED, Editor, attribute, constants, consumers, producers, tensor_types

# What carries features from one layer to the next.
GLUE = {
    *("Relu", "Clip", "LeakyRelu", "PRelu", "Elu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Erf", "Gelu"),
    *("Softplus", "Mish", "Add", "Sub", "Mul", "Div", "Sum", "BatchNormalization", "LayerNormalization"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax", "Resize"),
    *("Concat", "Split", "Slice", "Pad", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity"),
    *("SpaceToDepth", "DepthToSpace"),
}
BOX_MATRIX_SIZE = 16  # detectors decode boxes with small fixed matrices, which are not layers


def observe(model: ModelProto, images: Image, description: str = "") -> Iterable[list[NDArray[np.float32]]]:
    """The model's outputs, for as few images at a time as it takes."""
    session = open_session(model.SerializeToString())
    size = model.graph.input[0].type.tensor_type.shape.dim[0].dim_value or 1
    steps = list(batches(images, size, fixed=False))
    for batch in track(steps, description) if description else steps:
        yield run_session(session, {"images": np.resize(batch, (size, *batch.shape[1:]))})


def by_group(conv: NodeProto, weights: np.ndarray) -> np.ndarray:
    """A convolution's weights as [groups, outputs, inputs, kernel]."""
    groups = attribute(conv, "group", 1)
    return weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)


class Network:
    """A simplified model, with its `layers` (the nodes that have weights) and the `glue` between them, in order."""

    def __init__(self, model: ModelProto, images: Image) -> None:
        self.model, self._images = model, images
        graph = model.graph
        self.constants, self.producers, self.consumers = constants(graph), producers(graph), consumers(graph)
        self.types = tensor_types(model)
        least = BOX_MATRIX_SIZE if len(graph.output) > 1 else 0
        self.layers = [
            node
            for node in graph.node
            if node.op_type in WEIGHTED
            and (weights := self.constants.get(node.input[1]))
            and weights.data_type == TensorProto.FLOAT
            and math.prod(weights.dims) > least
        ]
        self.convs = [
            layer for layer in self.layers if layer.op_type == "Conv" and set(layer.input[1:]) <= self.constants.keys()
        ]
        before = self._reached(self.layers, self.upstream)
        between = before & self._reached(self.layers, self.downstream)
        self.glue = [node for node in graph.node if node.name in between]
        feeding = before | {layer.name for layer in self.layers}
        # Heads give scores and box offsets, which 256 levels can't carry.
        self.inner_layers = [
            layer for layer in self.layers if any(node.name in feeding for node in self.downstream(layer))
        ]

    def upstream(self, node: NodeProto) -> list[NodeProto]:
        return [self.producers[name] for name in node.input if name and name in self.producers]

    def downstream(self, node: NodeProto) -> list[NodeProto]:
        return [each for name in node.output for each in self.consumers[name]]

    def features(self, node: NodeProto) -> list[str]:
        """The node's computed float inputs and outputs."""
        return [name for name in (*node.input, *node.output) if name not in self.constants and self.is_float(name)]

    def is_float(self, name: str) -> bool:
        if name in self.constants:
            return self.constants[name].data_type == TensorProto.FLOAT
        return name in self.types and self.types[name].elem_type == TensorProto.FLOAT

    @cached_property
    def extremes(self) -> dict[str, NDArray[np.float32]]:
        """For each feature tensor, its least and greatest value in each run over the images, as [runs, 2]."""
        names = list(dict.fromkeys(name for node in self.layers + self.glue for name in self.features(node)))
        editor = Editor(self.model, "range")
        editor.set_outputs([editor.add(op, name, keepdims=0) for name in names for op in ("ReduceMin", "ReduceMax")])
        runs = np.array(list(observe(editor.finish(), self._images, "Measuring activations")))
        return dict(zip(names, runs.reshape(len(runs), -1, 2).swapaxes(0, 1), strict=True))

    def channel_inputs(self, convs: list[NodeProto], *op_types: str) -> list[NDArray[np.float32]]:
        """Each convolution's input after operators that pool it, as [images, channels]."""
        editor = Editor(self.model, "pooled")
        editor.set_outputs([reduce(lambda name, op: editor.add(op, name), op_types, conv.input[0]) for conv in convs])
        runs = list(observe(editor.finish(), self._images, "Measuring channels"))
        return [np.concatenate(parts).reshape(-1, parts[0].shape[1]) for parts in zip(*runs, strict=True)]

    def _reached(self, starts: Collection[NodeProto], step: Callable[[NodeProto], list[NodeProto]]) -> set[str]:
        found, pending = set(), list(starts)
        while pending:
            for node in step(pending.pop()):
                if node.op_type in GLUE and node.name not in found and self.is_float(node.output[0]):
                    found.add(node.name)
                    pending.append(node)
        return found
