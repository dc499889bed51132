"""Rewrites that keep a graph's arithmetic, but let onnxruntime do all of it in INT8."""

from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from .graph import Editor, attribute
from .network import Network, observe

LARGE_PX = 320  # from this size the padding is so little of a picture that a grey may stand in for its colour


@dataclass(frozen=True)
class Pixels:
    """The tensor that holds the image as NCHW, less `zero`. It needs no quantizing: the image already is uint8."""

    name: str
    zero: int


def norms_as_convs(network: Network) -> ModelProto:
    """A batch norm before its layer, as in DenseNet, has no INT8 kernel; a depthwise convolution has."""
    editor = Editor(network.model, "norm")
    for node in list(editor.graph.node):
        if node.op_type != "BatchNormalization" or not all(name in network.constants for name in node.input[1:]):
            continue
        if network.is_float(node.input[0]) and len(network.types[node.input[0]].shape.dim) == 4:
            gain, shift, mean, variance = (numpy_helper.to_array(network.constants[name]) for name in node.input[1:])
            gain = gain / np.sqrt(variance + np.float32(attribute(node, "epsilon", 1e-5)))
            weights, bias = gain.reshape(-1, 1, 1, 1), shift - mean * gain
            editor.add("Conv", node.input[0], weights, bias, output=node.output[0], group=len(gain))
            node.output[0] = editor.name("unused")
    return editor.finish()


def fold_scaling(network: Network) -> tuple[ModelProto, Pixels | None]:
    """Move the image's scaling and colour order into the first convolution's weights, if that gives the same."""
    first = next(iter(network.inner_layers), None)
    if first is None or first.op_type != "Conv" or attribute(first, "group", 1) != 1:
        return network.model, None
    colours = _colour_map(network.model, first)
    if colours is None:
        return network.model, None
    gains, offsets = colours[:3], colours[3]
    # Padding stands for the colour that scales to 0, and a zero point can only stand for a grey.
    zero = int(np.clip(round(-offsets.sum() / (gains.sum() or 1)), 0, 255))
    offsets = offsets + zero * gains.sum(0)
    padded = any(attribute(first, "pads", [])) or attribute(first, "auto_pad", b"").startswith(b"SAME")
    is_large = min(dim.dim_value for dim in network.types[first.input[0]].shape.dim[2:]) >= LARGE_PX
    if padded and not is_large and (np.abs(offsets) > np.abs(gains).sum(0)).any():
        return network.model, None
    weights, *bias = (numpy_helper.to_array(network.constants[name]) for name in first.input[1:] if name)
    editor = Editor(network.model, "pixels")
    planes = editor.add("Transpose", editor.add("Cast", "images", to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    pixels = Pixels(editor.add("Sub", planes, np.float32(zero)), zero)
    next(node for node in editor.graph.node if node.name == first.name).input[:] = [
        pixels.name,
        editor.constant(np.einsum("ochw,kc->okhw", weights, gains).astype(np.float32)),
        editor.constant((np.einsum("ochw,c->o", weights, offsets) + sum(bias)).astype(np.float32)),
    ]
    return editor.finish(), pixels


def feed_pixels(quantized: ModelProto, pixels: Pixels) -> ModelProto:
    """Give the first layer the image itself. onnxruntime's INT8 kernels are NHWC, so it drops the Transpose too."""
    editor = Editor(quantized, "raw")
    for node in list(editor.graph.node):
        if node.op_type == "QuantizeLinear" and node.input[0] == pixels.name:
            editor.add("Transpose", "images", output=node.output[0], perm=[0, 3, 1, 2])
            node.output[0] = editor.name("unused")
    return editor.finish()


def _colour_map(model: ModelProto, layer: NodeProto) -> np.ndarray | None:
    """The matrix from (B, G, R, 1) to the layer's input channels, if nothing more than that lies before it."""
    editor = Editor(model, "probe")
    editor.set_outputs([layer.input[0]])
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim[1:]]
    # A dim probe as well, to expose scaling that depends on the whole image.
    probes = np.random.default_rng(0).integers(0, [[[[256]]], [[[64]]]], (2, *shape)).astype(np.uint8)
    seen = np.stack([outputs[0][0] for outputs in observe(editor.finish(), probes)])
    if list(seen.shape[2:]) != shape[:2]:
        return None
    given = np.c_[probes.reshape(-1, 3), np.ones(probes.size // 3)]
    wanted = seen.transpose(0, 2, 3, 1).reshape(len(given), -1)
    matrix = np.linalg.lstsq(given, wanted, rcond=None)[0]
    return matrix if np.abs(given @ matrix - wanted).max() <= 1e-5 * np.abs(wanted).max() else None
