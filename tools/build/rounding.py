"""Rounding a layer's weights so that their errors cancel. The quantizer then finds them already on its grid."""

import numpy as np
from onnx import NodeProto, numpy_helper

from .graph import attribute
from .network import Network, by_group


def rounded_layers(network: Network, layers: list[NodeProto], levels: int) -> dict[str, list[np.ndarray]]:
    """For each layer, its weights at `levels` steps a side and, for a convolution, a bias that undoes their drift."""
    seen = network.channel_inputs(network.convs, "GlobalAveragePool") if network.convs else []
    means = {conv.name: values.mean(0) for conv, values in zip(network.convs, seen, strict=True)}
    found = {}
    for layer in layers:
        weights = numpy_helper.to_array(network.constants[layer.input[1]])
        outputs_axis = 0 if layer.op_type == "Conv" or attribute(layer, "transB") else 1
        step = np.abs(weights).max(tuple(set(range(weights.ndim)) - {outputs_axis}), keepdims=True) / levels + 1e-30
        if layer.name not in means:
            found[layer.name] = [np.round(weights / step) * step]
            continue
        rounded = _round_by_kernel(weights / step) * step
        errors = by_group(layer, rounded - weights).sum(3)
        drift = np.einsum("goc,gc->go", errors, means[layer.name].reshape(len(errors), -1)).ravel()
        bias = sum(numpy_helper.to_array(network.constants[name]) for name in layer.input[2:])
        found[layer.name] = [rounded, (bias - drift).astype(np.float32)]
    return found


def _round_by_kernel(weights: np.ndarray) -> np.ndarray:
    """Neighbouring pixels are alike, so keep each kernel's sum: the weights nearest to a tie go the other way."""
    kernels = weights.reshape(*weights.shape[:2], -1)
    rounded = np.round(kernels)
    excess = np.round((rounded - kernels).sum(2, keepdims=True))
    ranks = np.argsort(np.argsort((kernels - rounded) * np.sign(excess), 2), 2)
    return (rounded - np.sign(excess) * (ranks < np.abs(excess))).reshape(weights.shape)
