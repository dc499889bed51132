"""TensorRT's rules for ONNX graphs, as far as they hold for 8.6, 10 and 11 alike."""

from collections.abc import Iterator

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from .graph import attribute, constants, nested_nodes, producers, tensor_types

MAX_TOP_K = 3840
FIXED_SIZE = "gives a size that depends on the data; keep a fixed number with TopK or a mask"
NO_BRANCHES = "is control flow; export with a fixed image size and one feature level, so that it folds away"
FLOAT_SOURCE = "is not in Q/DQ form; build from the float model"
NO_LAYER = "has no TensorRT layer; replace it in the model and export again"
REFUSED = {
    **dict.fromkeys(["If", "Loop", "Scan"], NO_BRANCHES),
    **dict.fromkeys(["NonZero", "Compress", "Unique"], FIXED_SIZE),
    **dict.fromkeys(["ConvInteger", "DynamicQuantizeLinear", "MatMulInteger"], FLOAT_SOURCE),
    **dict.fromkeys(["QLinearConv", "QLinearMatMul"], FLOAT_SOURCE),
    **dict.fromkeys(["BitShift", "Col2Im", "Det", "DFT", "MaxRoiPool", "MaxUnpool", "Multinomial"], NO_LAYER),
    **dict.fromkeys(["ConcatFromSequence", "SequenceAt", "SequenceConstruct", "SequenceEmpty"], NO_LAYER),
    **dict.fromkeys(["SequenceInsert", "SplitToSequence"], NO_LAYER),
    "NonMaxSuppression": "is slow and gives a size that depends on the data; export without NMS, which edgesort does",
    "Mod": "is missing from older parsers; write a - b * (a // b)",
}


def lint(model: ModelProto) -> list[str]:
    """What would stop the graph from building or running in TensorRT: each line names the node and the fix."""
    rules = _Rules(model)
    nodes = [
        f"{node.op_type} node {node.name or node.output[0]!r} {problem}"
        for node in nested_nodes(model.graph.node)
        for problem in rules.of_node(node)
    ]
    return nodes + list(rules.of_edges())


class _Rules:
    def __init__(self, model: ModelProto) -> None:
        self._graph = model.graph
        self._constants = constants(model.graph)
        self._producers = producers(model.graph)
        self._types = tensor_types(model)

    def of_edges(self) -> Iterator[str]:
        for each in self._graph.input:
            if each.name not in self._constants and not all(self._shape(each.name)[1:]):
                yield f"input {each.name!r} has a free size other than its batch; export with a fixed image size"
        for each in self._graph.output:
            if self._type(each.name) != TensorProto.FLOAT:
                yield f"output {each.name!r} is not float32; end the graph with a Cast"

    def of_node(self, node: NodeProto) -> Iterator[str]:
        if node.domain not in ("", "ai.onnx"):
            yield f"is from the domain {node.domain!r}; export with standard ONNX operators only"
        elif node.op_type in REFUSED:
            yield REFUSED[node.op_type]
        elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            yield from self._quantization(node)
        elif node.op_type != "Cast" and TensorProto.UINT8 in map(self._type, node.input):
            yield "reads uint8, which TensorRT can only cast; put a Cast to float first"
        elif TensorProto.DOUBLE in map(self._type, node.output):
            yield "computes in float64; use float32"
        elif node.op_type == "TopK" and len(node.input) > 1:
            yield from self._top_k(node)
        elif node.op_type == "Resize" and attribute(node, "antialias"):
            yield "uses antialiasing; turn it off"
        elif node.op_type == "MaxPool" and len(node.output) > 1 and node.output[1]:
            yield "returns indices; export without them"

    def _top_k(self, node: NodeProto) -> Iterator[str]:
        k, shape = self._value(node.input[1]), self._shape(node.input[0])
        length = shape[attribute(node, "axis", -1)] if shape else 0
        if k is None:
            yield "has a computed K; make K a constant"
        elif k.item() > (limit := min(MAX_TOP_K, length or MAX_TOP_K)):
            yield f"has K = {k.item()}; lower it to {limit} at most"

    def _quantization(self, node: NodeProto) -> Iterator[str]:
        data, scale, zero = node.input[0], *(self._value(name) for name in [*node.input, ""][1:3])
        if self._type(data) == TensorProto.INT32:
            yield "reads an INT32 bias; leave biases in float"
        elif zero is None:
            yield "has no constant zero point; give it an INT8 zero"
        elif zero.dtype != np.int8 or zero.any():
            yield "is not symmetric INT8; quantize to signed INT8 with zero points of 0"
        if scale is None or not (np.isfinite(scale) & (scale > 0)).all():
            yield "needs constant, positive scales; calibrate again"
        elif scale.size > 1 and not self._is_weight(data):
            yield "has per-channel scales on an activation; use one scale"

    def _is_weight(self, name: str) -> bool:
        while (node := self._producers.get(name)) and node.op_type in ("Cast", "Identity", "QuantizeLinear"):
            name = node.input[0]
        return name in self._constants

    def _value(self, name: str) -> np.ndarray | None:
        while (node := self._producers.get(name)) and node.op_type == "Identity":
            name = node.input[0]
        return numpy_helper.to_array(self._constants[name]) if name in self._constants else None

    def _type(self, name: str) -> int:
        if name in self._constants:
            return self._constants[name].data_type
        return self._types[name].elem_type if name in self._types else TensorProto.UNDEFINED

    def _shape(self, name: str) -> list[int]:
        """0 stands for a size that is not known."""
        return [dim.dim_value for dim in self._types[name].shape.dim] if name in self._types else []
