"""TensorRT's rules for ONNX graphs, as far as they hold for 8.6, 10 and 11 alike."""

from collections.abc import Iterator

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from .graph import attribute, constants, nested_nodes, producers, tensor_types
from .opset import OPSET, without_old_form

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
    **dict.fromkeys(["Bernoulli", "MelWeightMatrix", "Optional", "OptionalGetElement", "OptionalHasElement"], NO_LAYER),
    **dict.fromkeys(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", "TfIdfVectorizer"], NO_LAYER),
    "NonMaxSuppression": "is slow and gives a size that depends on the data; export without NMS, which edgesort does",
    "Mod": "is missing from older parsers; write a - b * (a // b)",
}
TRAINING = "is in training mode; call eval() on the model and export again"
TOO_NEW = f"is newer than TensorRT 8.6, which would misread it; export with opset {OPSET}"
UNSIGNED = {TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64}


def lint(model: ModelProto) -> list[str]:
    """What would stop the graph from building or running in TensorRT: each line names the node and the fix."""
    rules = _Linter(model)
    found = [(node, problem) for node in nested_nodes(model.graph.node) for problem in rules.of_node(node)]
    found += [(node, TOO_NEW) for node in without_old_form(model)]
    nodes = [f"{node.op_type} node {node.name or node.output[0]!r} {problem}" for node, problem in found]
    return nodes + list(rules.of_edges())


class _Linter:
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
        elif UNSIGNED.intersection(map(self._type, [*node.input, *node.output])):
            yield "computes in unsigned integers; use int32"
        elif node.op_type == "TopK" and len(node.input) > 1:
            yield from self._top_k(node)
        elif problem := self._form(node):
            yield problem

    def _form(self, node: NodeProto) -> str | None:
        """Of operators that TensorRT has, the forms that it lacks."""
        match node.op_type:
            case "Resize" if attribute(node, "antialias"):
                return "uses antialiasing; turn it off"
            case "Resize" if attribute(node, "coordinate_transformation_mode") == b"tf_crop_and_resize":
                return "crops as it resizes; use a Slice and a plain Resize"
            case "MaxPool" if any(node.output[1:]):
                return "returns indices; export without them"
            case "MaxPool" | "AveragePool" | "LpPool" if set(attribute(node, "dilations", [1])) != {1}:
                return "is dilated; use a plain pooling"
            case "LpPool" if attribute(node, "p", 2) > 2:
                return "has p above 2; use 1 or 2"
            case "LayerNormalization" if any(node.output[1:]):
                return "returns its statistics; export without them"
            case "BatchNormalization" if attribute(node, "training_mode"):
                return TRAINING
            case "Dropout" if node.input[2:] and self._value(node.input[2]):
                return TRAINING
            case "ScatterElements" | "ScatterND" if attribute(node, "reduction", b"none") != b"none":
                return "combines values as it scatters; write it with a mask"
        return None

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
