"""Q/DQ INT8 graphs. Each back end has its own form."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from onnx import ModelProto
from onnxruntime.quantization import CalibrationMethod, QuantType
from onnxruntime.quantization.calibrate import TensorsData
from onnxruntime.quantization.qdq_quantizer import QDQQuantizer

from edge.errors import EdgesortError
from edge.images import Image
from edge.inference.cpu import cause_of

from .cpu_form import feed_pixels, fold_scaling, norms_as_convs
from .cpu_layers import pools_as_convs, widen_stem
from .equalize import equalized
from .graph import WEIGHTED, Editor, store_weights_as_fp16
from .network import Network
from .rounding import rounded_layers

# The glue that onnxruntime can do in INT8.
CPU_GLUE = {
    *("Relu", "Clip", "LeakyRelu", "Sigmoid", "Add", "Mul", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize"),
    *("Concat", "Split", "Slice", "Reshape", "Squeeze", "Unsqueeze", "Transpose"),
}
TENSORRT_OPTIONS = {
    "ActivationSymmetric": True,
    "WeightSymmetric": True,
    "AddQDQPairToWeight": True,
    "DedicatedQDQPair": True,
    "QuantizeBias": False,
    "OpTypesToExcludeOutputQuantization": sorted(WEIGHTED),
}


class Quantizer:
    """Calibrates once, then writes graphs that leave any chosen layers in float.

    TensorRT's form is signed and symmetric, at the layers' inputs only. The CPU's has uint8 activations throughout,
    and 7-bit weights: without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights would saturate.
    """

    def __init__(self, model: ModelProto, calibration: Image, *, for_cpu: bool) -> None:
        self._for_cpu, self._pixels = for_cpu, None
        if for_cpu:
            model = norms_as_convs(Network(model, calibration))
            model = pools_as_convs(Network(model, calibration))
            model, self._pixels = fold_scaling(Network(model, calibration))
        self.network = Network(equalized(Network(model, calibration)), calibration)
        self.layers = self.network.inner_layers

    def quantized(self, keep_float: Collection[str] = ()) -> ModelProto:
        network = self.network
        chosen = {layer.name for layer in self.layers} - set(keep_float)
        for node in network.glue if self._for_cpu else ():
            if node.op_type in CPU_GLUE and any(each.name in chosen for each in network.upstream(node)):
                chosen.add(node.name)
        editor = Editor(network.model, "rounded")
        for node in editor.graph.node:
            if node.name in chosen and (arrays := self._weights.get(node.name)):
                node.input[1 : 1 + len(arrays)] = map(editor.constant, arrays)
        with _library():
            model = QDQQuantizer(
                editor.finish(),
                per_channel=True,
                reduce_range=self._for_cpu,
                weight_qType=QuantType.QInt8,
                activation_qType=QuantType.QUInt8 if self._for_cpu else QuantType.QInt8,
                tensors_range=TensorsData(CalibrationMethod.MinMax, dict(self._ranges)),
                nodes_to_quantize=sorted(chosen),
                nodes_to_exclude=[],
                op_types_to_quantize=sorted(WEIGHTED | CPU_GLUE),
                extra_options={"WeightSymmetric": True} if self._for_cpu else TENSORRT_OPTIONS,
            ).quantize_model()
        model = feed_pixels(model, self._pixels) if self._pixels else model
        return store_weights_as_fp16(widen_stem(model)) if self._for_cpu else Editor(model, "int8").finish()

    @cached_property
    def _weights(self) -> dict[str, list[np.ndarray]]:
        return rounded_layers(self.network, self.layers, 64 if self._for_cpu else 127)

    @cached_property
    def _ranges(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        spans = {name: (min(0, runs.min()), max(0, runs.max())) for name, runs in self.network.extremes.items()}
        for node in reversed(self.network.glue):  # levels spent on what an activation cuts off are wasted
            if node.op_type in ("Relu", "Clip") and len(self.network.consumers[node.input[0]]) == 1:
                spans[node.input[0]] = spans[node.output[0]]
        if self._pixels:
            spans[self._pixels.name] = (-self._pixels.zero, 255 - self._pixels.zero)
        return {name: (np.array(low, np.float32), np.array(high, np.float32)) for name, (low, high) in spans.items()}


@contextmanager
def _library() -> Iterator[None]:
    """The quantizer logs advice for its own users, and raises whatever comes to hand."""
    logging.disable(logging.WARNING)
    try:
        yield
    except Exception as error:
        raise EdgesortError(f"onnxruntime can't quantize this graph: {cause_of(error)}") from error
    finally:
        logging.disable(logging.NOTSET)
