"""A rewrite that keeps a graph's answers, and spares onnxruntime's CPU a slow kernel."""

import numpy as np
from onnx import ModelProto

from ...build.graph import Editor, attribute, tensor_types


def without_planar_softmax(model: ModelProto) -> ModelProto:
    """onnxruntime takes a softmax over a picture's channels pixel by pixel, ten times as slowly as its parts."""
    editor, types = Editor(model, "softmax"), tensor_types(model)
    for node in list(editor.graph.node):
        if node.op_type == "Softmax" and attribute(node, "axis") == 1 and len(types[node.input[0]].shape.dim) == 4:
            highest = editor.add("ReduceMax", node.input[0], axes=[1])
            powers = editor.add("Exp", editor.add("Sub", node.input[0], highest))
            editor.add("Div", powers, editor.add("ReduceSum", powers, np.array([1])), output=node.output[0])
            node.output[0] = editor.name("unused")
    return editor.finish()
