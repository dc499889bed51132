"""Restating a graph in opset 17, the last that TensorRT 8.6 knows.

Its parser takes newer graphs too, but reads them by the old rules. From opset 18 a reduction's axes are an input,
which it ignores: it reduces over every axis, and the engine builds.
"""

import math

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, checker, defs, helper, numpy_helper, shape_inference

from .graph import Editor, attribute, constants, nested_nodes, opset_of, tensor_types

OPSET = 17
# These only bear on 8-bit floats and on the precision of a sum.
HARMLESS = {"saturate", "round_mode", "stash_type"}
# Values that came later, of attributes that are older.
NEWER_VALUES = {
    "GridSample": (b"linear", b"cubic"),
    "Pad": (b"wrap",),
    "Resize": (b"half_pixel_symmetric",),
    "ScatterElements": (b"max", b"min", b"mean"),
    "ScatterND": (b"max", b"min", b"mean"),
}
NEW_DEFAULTS = {"DFT", "HammingWindow", "MeanVarianceNormalization"}


def in_old_opset(model: ModelProto) -> ModelProto:
    """The same arithmetic in opset 17. If some node has no such form, the model as it is: the lint names that node."""
    if opset_of(model) <= OPSET or _too_new(restated := _restated(model)):
        return model
    try:
        checker.check_model(restated, full_check=True)  # newer opsets also allow more types and ranks
    except (checker.ValidationError, shape_inference.InferenceError):
        return model
    return restated


def without_old_form(model: ModelProto) -> list[NodeProto]:
    return _too_new(_restated(model)) if opset_of(model) > OPSET else []


def _restated(model: ModelProto) -> ModelProto:
    editor, opset = Editor(model, "opset"), opset_of(model)
    rewriter = _Rewriter(editor, model)
    for node in list(editor.graph.node):
        if not node.domain and defs.has(node.op_type, opset):
            _drop_defaults(node, defs.get_schema(node.op_type, opset))
            rewriter.rewrite(node)
    for each in editor.model.opset_import:
        if each.domain in ("", "ai.onnx"):
            each.version = OPSET
    return editor.finish()


def _too_new(model: ModelProto) -> list[NodeProto]:
    return [node for node in nested_nodes(model.graph.node) if not node.domain and not _is_old(node)]


def _is_old(node: NodeProto) -> bool:
    if not defs.has(node.op_type, OPSET) or node.op_type in NEW_DEFAULTS:
        return False
    schema, newer = defs.get_schema(node.op_type, OPSET), NEWER_VALUES.get(node.op_type, ())
    return len(node.input) <= schema.max_input and all(
        each.name in schema.attributes and each.s not in newer for each in node.attribute
    )


def _drop_defaults(node: NodeProto, schema: defs.OpSchema) -> None:
    """Exporters spell out newer attributes even where they change nothing."""
    old = defs.get_schema(node.op_type, OPSET).attributes if defs.has(node.op_type, OPSET) else schema.attributes
    for name in [each.name for each in node.attribute if each.name in schema.attributes.keys() - old.keys()]:
        default, value = schema.attributes[name].default_value, attribute(node, name)
        is_default = default.name and value == helper.get_attribute_value(default)
        if is_default or name in HARMLESS or (name == "dilations" and set(value) == {1}):
            _drop(node, name)
    while node.input and not node.input[-1]:
        node.input.pop()


def _drop(node: NodeProto, name: str) -> None:
    for each in [each for each in node.attribute if each.name == name]:
        node.attribute.remove(each)


class _Rewriter:
    def __init__(self, editor: Editor, model: ModelProto) -> None:
        self._editor, self._constants, self._types = editor, constants(model.graph), tensor_types(model)

    def rewrite(self, node: NodeProto) -> None:
        """A node that can't be restated is left as it is."""
        kind = node.op_type
        if kind.startswith("Reduce") and kind != "ReduceSum":  # whose axes were always an input to 8.6
            self._reduction(node)
        elif kind == "Split" and attribute(node, "num_outputs"):
            self._split(node)
        elif kind == "GridSample" and attribute(node, "mode") == b"linear":
            _drop(node, "mode")  # the default, which was called bilinear
        elif kind in ("Gelu", "Mish", "Swish") and node.input[0] in self._types:
            self._activation(node)

    def _reduction(self, node: NodeProto) -> None:
        if len(node.input) > 1 and node.input[1] in self._constants:
            axes = numpy_helper.to_array(self._constants[node.input.pop()]).tolist()
            if axes:
                _drop(node, "noop_with_empty_axes")
                node.attribute.append(helper.make_attribute("axes", axes))

    def _split(self, node: NodeProto) -> None:
        dims = self._types[node.input[0]].shape.dim if node.input[0] in self._types else []
        if dims and (length := dims[attribute(node, "axis", 0)].dim_value):
            _drop(node, "num_outputs")
            size, others = math.ceil(length / len(node.output)), len(node.output) - 1
            node.input.append(self._editor.constant(np.array([size] * others + [length - size * others], np.int64)))

    def _activation(self, node: NodeProto) -> None:
        """Each is its input times a gate."""
        add, x = self._editor.add, node.input[0]
        number = helper.tensor_dtype_to_np_dtype(self._types[x].elem_type or TensorProto.FLOAT).type
        if node.op_type == "Mish":
            gate = add("Tanh", add("Softplus", x))
        elif node.op_type == "Swish":
            gate = add("Sigmoid", add("Mul", x, number(attribute(node, "alpha", 1.0))))
        else:
            if attribute(node, "approximate") == b"tanh":
                cubic = add("Add", x, add("Mul", add("Pow", x, number(3)), number(0.044715)))
                odd = add("Tanh", add("Mul", cubic, number(math.sqrt(2 / math.pi))))
            else:
                odd = add("Erf", add("Div", x, number(math.sqrt(2))))
            gate = add("Mul", add("Add", odd, number(1)), number(0.5))
        node.op_type = "Mul"
        node.input.append(gate)
        del node.attribute[:]
