"""Two layers whose INT8 kernels in onnxruntime are slow, each written as a convolution whose kernel is quick."""

import numpy as np
from onnx import ModelProto, NodeProto, numpy_helper

from .graph import Editor, attribute, constants, consumers, producers, tensor_types
from .network import Network

GROUP = 4  # pixels, whose 12 bytes suit kernels that take channels in fours
TO_NHWC, TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]


def pools_as_convs(network: Network) -> ModelProto:
    """An average over small windows is a depthwise convolution."""
    editor, inner = Editor(network.model, "pool"), {node.name for node in network.glue}
    for node in list(editor.graph.node):
        if node.op_type != "AveragePool" or node.name not in inner or node.input[0] not in network.types:
            continue
        shape = [dim.dim_value for dim in network.types[node.input[0]].shape.dim]
        plain = attribute(node, "kernel_shape") == attribute(node, "strides") == [2, 2]
        if plain and not any(attribute(node, "pads", [])) and all(shape[1:]) and shape[2] % 2 == shape[3] % 2 == 0:
            weights, bias = np.full((shape[1], 1, 2, 2), 0.25, np.float32), np.zeros(shape[1], np.float32)
            editor.add("Conv", node.input[0], weights, bias, output=node.output[0], group=shape[1], strides=[2, 2])
            node.output[0] = editor.name("unused")
    return editor.finish()


def widen_stem(quantized: ModelProto) -> ModelProto:
    """Have a first layer of stride 2 read four pixels as one, and write two. The integers that it gives are the same.

    That is more arithmetic, but three channels would first be copied out window by window, which takes far longer.
    """
    editor, types = Editor(quantized, "wide"), tensor_types(quantized)
    graph = editor.graph
    known, made_by, read_by = constants(graph), producers(graph), consumers(graph)
    conv = next((node for node in graph.node if node.op_type == "Conv"), None)
    if conv is None or attribute(conv, "strides") != [2, 2] or attribute(conv, "dilations", [1, 1]) != [1, 1]:
        return quantized
    feeds, after = [made_by.get(name) for name in conv.input], read_by[conv.output[0]]
    if [node and node.op_type for node in (*feeds, *after)] != [*["DequantizeLinear"] * 3, "QuantizeLinear"]:
        return quantized
    pixels, weights, bias = filter(None, feeds)
    (_, channels, height, width), (_, outputs, out_height, out_width) = (
        [dim.dim_value for dim in types[name].shape.dim] for name in (conv.input[0], conv.output[0])
    )
    pads = attribute(conv, "pads")
    if channels != 3 or attribute(conv, "group", 1) != 1 or not pads or width % GROUP or width != 2 * out_width:
        return quantized

    def regrouped(planes: str, shape: list[int], output: str = "") -> str:
        """onnxruntime's INT8 kernels are NHWC, so it drops both Transposes."""
        rows = editor.add("Reshape", editor.add("Transpose", planes, perm=TO_NHWC), np.array([-1, *shape]))
        return editor.add("Transpose", rows, output=output, perm=TO_NCHW)

    def twice(node: NodeProto, values: np.ndarray | None = None) -> str:
        parts = [np.concatenate([numpy_helper.to_array(known[name])] * 2) for name in node.input]
        return editor.add("DequantizeLinear", parts[0] if values is None else values, *parts[1:], axis=0)

    narrow = numpy_helper.to_array(known[weights.input[0]])
    rows, columns = narrow.shape[2:]
    before, behind = -(-pads[1] // GROUP), (columns + 1 - pads[1]) // GROUP
    wide = np.zeros((2, outputs, 3, rows, GROUP * (before + 1 + behind)), narrow.dtype)
    for half in range(2):
        start = GROUP * before - pads[1] + 2 * half
        wide[half, ..., start : start + columns] = narrow
    wide = wide.reshape(2 * outputs, 3, rows, -1, GROUP).transpose(0, 4, 1, 2, 3).reshape(2 * outputs, 12, rows, -1)
    grouped = regrouped(pixels.input[0], [height, width // GROUP, 3 * GROUP])
    sums = editor.add(
        "Conv",
        editor.add("DequantizeLinear", grouped, *pixels.input[1:]),
        twice(weights, wide),
        twice(bias),
        strides=[2, 1],
        pads=[pads[0], before, pads[2], behind],
    )
    [end] = after
    regrouped(editor.add("QuantizeLinear", sums, *end.input[1:]), [out_height, out_width, outputs], end.output[0])
    end.output[0] = editor.name("unused")
    return editor.finish()
