"""Reading, tidying and editing ONNX graphs."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, external_data_helper, helper, numpy_helper

from edge.errors import EdgesortError
from edge.files import read_bytes
from edge.inference.cpu import open_session

MAX_MODEL_MB = 512  # a build holds several copies, and boards have 4 to 8 GB
WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
FP16_MAX = 65504.0
MIN_STORED_WEIGHTS = 256  # smaller tensors save nothing, and may be box arithmetic


def read_model(path: Path) -> ModelProto:
    """Load a model, with its side file of weights if it has one."""
    try:
        model = onnx.load_model_from_string(read_bytes(path, MAX_MODEL_MB))
    except DecodeError as error:
        raise EdgesortError(f"{path}: not an ONNX model, or damaged or cut short; export it again") from error
    if not model.graph.node or not model.opset_import:
        raise EdgesortError(f"{path}: not an ONNX model, or an empty one; export it again")
    outside = [tensor for tensor in model.graph.initializer if external_data_helper.uses_external_data(tensor)]
    sides = {path.parent / pair.value for tensor in outside for pair in tensor.external_data if pair.key == "location"}
    for side in sides:
        if not side.is_file():
            raise EdgesortError(f"{path}: its weights are in {side}, which is missing; copy it beside the model")
    if sum(side.stat().st_size for side in sides) > MAX_MODEL_MB << 20:
        raise EdgesortError(f"{path}: its weights are larger than the limit of {MAX_MODEL_MB} MB; use a smaller model")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (ValueError, onnx.checker.ValidationError) as error:
        raise EdgesortError(f"{path}: its side file of weights can't be read: {error}") from error
    return model


def copy_of(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def opset_of(model: ModelProto) -> int:
    return max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=0)


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def nested_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, and those in their branches and loops."""
    for node in nodes:
        yield node
        for each in node.attribute:
            yield from nested_nodes(each.g.node)


def reads(node: NodeProto) -> list[str]:
    return [name for each in nested_nodes([node]) for name in each.input if name]


def producers(graph: GraphProto) -> dict[str, NodeProto]:
    return {name: node for node in graph.node for name in node.output}


def consumers(graph: GraphProto) -> defaultdict[str, list[NodeProto]]:
    found = defaultdict(list)
    for node in graph.node:
        for name in reads(node):
            found[name].append(node)
    return found


def constants(graph: GraphProto) -> dict[str, TensorProto]:
    inline = {node.output[0]: attribute(node, "value") for node in graph.node if node.op_type == "Constant"}
    return {name: tensor for name, tensor in inline.items() if tensor} | {each.name: each for each in graph.initializer}


def tensor_types(model: ModelProto) -> dict[str, onnx.TypeProto.Tensor]:
    """The element type and shape of every computed tensor for which they can be inferred."""
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    return {each.name: each.type.tensor_type for each in (*graph.value_info, *graph.input, *graph.output)}


class Editor:
    """Adds to a copy of a model. Nodes may come in any order: `finish` sorts them and drops what is unused."""

    def __init__(self, model: ModelProto, prefix: str) -> None:
        self.model = copy_of(model)
        self.graph = self.model.graph
        self._prefix = prefix
        self._taken = {name for node in self.graph.node for name in (node.name, *node.input, *node.output)}

    def name(self, hint: str) -> str:
        number = len(self._taken)
        while (name := f"{self._prefix}/{hint}_{number}") in self._taken:
            number += 1
        self._taken.add(name)
        return name

    def constant(self, value: NDArray[Any] | np.generic) -> str:
        name = self.name("constant")
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, op_type: str, *inputs: str | NDArray[Any] | np.generic, output: str = "", **attributes: Any) -> str:
        """Add a node, whose inputs are tensors' names or arrays, and give the name of its output."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = self.name(op_type)
        self.graph.node.append(helper.make_node(op_type, names, [output or name], name, **attributes))
        return output or name

    def set_outputs(self, names: Iterable[str]) -> None:
        del self.graph.output[:]
        self.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)

    def finish(self) -> ModelProto:
        nodes = list(self.graph.node)
        made_by = {name: index for index, node in enumerate(nodes) for name in node.output}
        needs: dict[int, list[int]] = {}
        pending = [made_by[each.name] for each in self.graph.output if each.name in made_by]
        while pending:
            if (index := pending.pop()) not in needs:
                needs[index] = [made_by[name] for name in reads(nodes[index]) if name in made_by]
                pending += needs[index]
        kept = [nodes[index] for index in TopologicalSorter(needs).static_order()]
        used = {name for node in kept for name in reads(node)} | {each.name for each in self.graph.output}
        weights = [each for each in self.graph.initializer if each.name in used]
        # Old exporters also list weights as inputs, which stops them from being folded.
        stored = {each.name for each in self.graph.initializer}
        inputs = [each for each in self.graph.input if each.name not in stored]
        finished = helper.make_model(
            helper.make_graph(kept, self.graph.name or "model", inputs, list(self.graph.output), weights),
            opset_imports=self._opsets_used(kept),
            functions=self.model.functions,
            producer_name="edgesort",
        )
        # The oldest format that holds the graph, since the runtimes on boards lag behind onnx.
        finished.ir_version = max(8, helper.find_min_ir_version_for(finished.opset_import, ignore_unknown=True))
        finished.metadata_props.extend(self.model.metadata_props)
        return finished

    def _opsets_used(self, nodes: list[NodeProto]) -> list[onnx.OperatorSetIdProto]:
        inside = [node for function in self.model.functions for node in function.node]
        domains = {node.domain for node in nested_nodes(nodes + inside)} | {"", "ai.onnx"}
        return [each for each in self.model.opset_import if each.domain in domains]


def store_weights_as_fp16(model: ModelProto) -> ModelProto:
    """A copy of half the size, whose layers' weights are FP16 behind Casts. The arithmetic stays FP32."""
    editor = Editor(model, "stored")
    weights = {node.input[1] for node in model.graph.node if node.op_type in WEIGHTED}
    for tensor in editor.graph.initializer:
        if tensor.name in weights and tensor.data_type == TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor)
            # Below 1e-3, much of a tensor would fall among FP16's coarse subnormal numbers.
            if values.size >= MIN_STORED_WEIGHTS and 1e-3 < np.abs(values).max() < FP16_MAX:
                stored = editor.name("weights")
                editor.add("Cast", stored, output=tensor.name, to=TensorProto.FLOAT)
                tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), stored))
    return editor.finish()


def widen_fp16(model: ModelProto) -> bool:
    """Turn all of a model's FP16 into FP32, in place and with no loss. Says whether it had any."""
    nodes = list(nested_nodes([*model.graph.node, *(node for each in model.functions for node in each.node)]))
    attributes = [each for node in nodes for each in node.attribute]
    graphs = [model.graph, *(each.g for each in attributes)]
    tensors = [*(each.t for each in attributes), *(each for graph in graphs for each in graph.initializer)]
    halves = [each for each in tensors if each.data_type == TensorProto.FLOAT16]
    for tensor in halves:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for each in attributes:
        if each.name in ("to", "dtype") and each.i == TensorProto.FLOAT16:
            each.i = TensorProto.FLOAT
    for info in (each for graph in graphs for each in (*graph.input, *graph.output, *graph.value_info)):
        if info.type.tensor_type.elem_type == TensorProto.FLOAT16:
            info.type.tensor_type.elem_type = TensorProto.FLOAT
    return bool(halves)


def simplified(model: ModelProto) -> ModelProto:
    """The same arithmetic with constants, stored FP16 weights and batch norms folded, and every node named."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = f"{folder}/model.onnx"
        # That pass would transpose the uint8 input before its Cast, which TensorRT refuses.
        open_session(model.SerializeToString(), options, without=["TransposeOptimizer"])
        editor = Editor(onnx.load(options.optimized_model_filepath), "node")
    seen = {""}
    for node in editor.graph.node:
        if node.name in seen:
            node.name = editor.name(node.op_type)
        seen.add(node.name)
    return editor.finish()
