"""One form of a graph for every TensorRT that we support."""

from onnx import ModelProto

from .opset import in_old_opset
from .pooling import with_plain_pooling


def portable(model: ModelProto) -> ModelProto:
    """The same arithmetic, in the opset of TensorRT 8.6 and with no plugin, as far as the graph allows."""
    return with_plain_pooling(in_old_opset(model))
