"""FP16 graphs.

onnxruntime's converter puts a pair of Casts between any two nodes that it is told to leave alone. Its own sessions
remove such pairs, but TensorRT obeys them, and that would round every step of the box arithmetic to FP16.
"""

from functools import cache

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from .graph import FP16_MAX, Editor
from .network import Network

HEADROOM = 4  # for images brighter than those seen, and for partial sums


def overflowing(network: Network) -> set[str]:
    """The nodes whose values come near FP16's limit. A CPU hides this, since it does FP16 arithmetic in FP32."""
    return {
        node.name
        for node in network.layers + network.glue
        if any(not np.abs(network.extremes[name]).max() * HEADROOM < FP16_MAX for name in network.features(node))
        or any(
            np.abs(numpy_helper.to_array(network.constants[name])).max(initial=0) > FP16_MAX
            for name in node.input
            if name in network.constants and network.is_float(name)
        )
    }


def to_fp16(network: Network, keep_fp32: set[str]) -> ModelProto:
    """The network in FP16, but for the nodes named. All else stays FP32, the graph's outputs too."""
    editor = Editor(network.model, "fp16")
    halved = {node.name for node in network.layers + network.glue} - keep_fp32

    @cache
    def half_of(name: str) -> str:
        if name in network.constants:
            return editor.constant(numpy_helper.to_array(network.constants[name]).astype(np.float16))
        if network.producers[name].name not in halved:
            return editor.add("Cast", name, to=TensorProto.FLOAT16)
        half = editor.name("half")
        editor.add("Cast", half, output=name, to=TensorProto.FLOAT)  # dropped if nothing reads it
        return half

    for node in [node for node in editor.graph.node if node.name in halved]:
        data = 1 if node.op_type == "Resize" else len(node.input)  # its scales must stay FP32
        node.input[:data] = [half_of(name) if network.is_float(name) else name for name in node.input[:data]]
        node.output[:] = [half_of(name) if network.is_float(name) else name for name in node.output]
    return editor.finish()
