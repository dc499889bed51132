"""Evening out channels before quantizing. A tensor has one scale, so its small channels would get few levels.

A convolution's output channel is divided by a factor, and the layers that read it are multiplied by the same. This
changes nothing in float as long as only ReLUs, pools and concatenations lie between them.
"""

from collections import defaultdict

import numpy as np
from onnx import ModelProto, numpy_helper

from .graph import Editor, attribute, reads
from .network import Network, by_group

SCALE_FREE = {"Relu", "LeakyRelu", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "Identity"}


def equalized(network: Network) -> ModelProto:
    convs = network.convs
    arrays = {conv.name: [numpy_helper.to_array(network.constants[name]) for name in conv.input[1:]] for conv in convs}
    channels = _free_channels(network, {name: len(weights) for name, (weights, *_) in arrays.items()})
    readers = [conv for conv in convs if conv.input[0] in channels]
    if not readers:
        return network.model
    count = 1 + max(each.max() for each in channels.values())
    peaks, pulls = np.zeros(count), np.zeros(count)
    for reader, seen in zip(readers, network.channel_inputs(readers, "Abs", "GlobalMaxPool"), strict=True):
        np.maximum.at(peaks, channels[reader.input[0]], seen.max(0))
        weights = np.abs(by_group(reader, arrays[reader.name][0]))
        if weights.shape[2] > 1:  # a depthwise layer has a scale for each channel, and so takes any factor
            np.maximum.at(
                pulls,
                channels[reader.input[0]],
                (weights / (weights.max((2, 3), keepdims=True) + 1e-30)).max((1, 3)).ravel(),
            )
    factors = np.ones(count)
    for own in (channels[conv.output[0]] for conv in convs if conv.output[0] in channels):
        if (alive := peaks[own][peaks[own] > 0]).size:
            # A channel that was nearly silent in calibration may not be on the line, so it gets room.
            peak = np.maximum(peaks[own], np.median(alive) / 2)
            # Meet the readers' weights half way, since they take on what the activations lose.
            wanted = np.sqrt(peak / np.maximum(pulls[own], 1e-3 * pulls[own].max())) if pulls[own].any() else peak
            factors[own] = wanted * (peak / wanted).max()
    editor = Editor(network.model, "equal")
    for node in editor.graph.node:
        if node.name in arrays:
            weights, *bias = arrays[node.name]
            if node.input[0] in channels:
                grouped = by_group(node, weights)
                weights = (grouped * factors[channels[node.input[0]]].reshape(len(grouped), 1, -1, 1)).reshape(
                    weights.shape
                )
            own = factors[channels[node.output[0]]] if node.output[0] in channels else np.ones(len(weights))
            node.input[1:] = [editor.constant((each.T / own).T.astype(np.float32)) for each in (weights, *bias)]
    return editor.finish()


def _free_channels(network: Network, widths: dict[str, int]) -> dict[str, np.ndarray]:
    """For each tensor that may be rescaled, a number for each channel."""
    channels: dict[str, np.ndarray] = {}
    links = defaultdict(set)
    fixed = [each.name for each in network.model.graph.output]
    count = 0
    for node in network.model.graph.node:
        made, inputs = node.output[0], [name for name in reads(node) if name in channels]
        joins = len(inputs) == len(node.input)
        if node.name in widths:
            channels[made] = count + np.arange(widths[node.name])
            count += widths[node.name]
            continue
        if node.op_type in SCALE_FREE and inputs == node.input[:1]:
            channels[made] = channels[inputs[0]]
        elif node.op_type == "Concat" and joins and attribute(node, "axis") == 1:
            channels[made] = np.concatenate([channels[name] for name in inputs])
        else:
            fixed += inputs
            continue
        for name in inputs:
            links[name].add(made)
            links[made].add(name)
    while fixed:
        if channels.pop(name := fixed.pop(), None) is not None:
            fixed += links[name]
    return channels
