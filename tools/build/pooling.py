"""RoiAlign in ordinary operators. TensorRT has it only as a plugin, and onnxruntime runs this form faster."""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto

from .graph import Editor, attribute, tensor_types


def with_plain_pooling(model: ModelProto) -> ModelProto:
    """Rewrites the kind that our Faster R-CNN has: one image of a fixed size, and one sample in each bin."""
    pools = [node for node in model.graph.node if node.op_type == "RoiAlign" and _samples_centres(node)]
    if not pools:
        return model
    editor, types = Editor(model, "pooling"), tensor_types(model)
    for node in [node for node in editor.graph.node if node in pools]:
        features = types[node.input[0]]
        shape = [dim.dim_value for dim in features.shape.dim]
        if features.elem_type == TensorProto.FLOAT and shape[:1] == [1] and all(shape):
            _add_pooling(editor, node, *shape[1:])
            node.output[0] = editor.name("unused")
    return editor.finish()


def _samples_centres(node: NodeProto) -> bool:
    wanted = {"mode": b"avg", "sampling_ratio": 1, "coordinate_transformation_mode": b"half_pixel"}
    return all(attribute(node, name) == value for name, value in wanted.items())


def _add_pooling(editor: Editor, node: NodeProto, channels: int, height: int, width: int) -> None:
    """Each bin is a weighted sum of the four cells around its centre."""
    add, rows, columns = editor.add, attribute(node, "output_height", 1), attribute(node, "output_width", 1)
    boxes = add("Mul", node.input[1], np.float32(attribute(node, "spatial_scale", 1.0)))
    ys, y_weights = (add("Reshape", each, _ints(-1, rows, 1, 2, 1)) for each in _taps(editor, boxes, 1, rows, height))
    xs, x_weights = (
        add("Reshape", each, _ints(-1, 1, columns, 1, 2)) for each in _taps(editor, boxes, 0, columns, width)
    )
    cells = add("Add", add("Mul", ys, np.int32(width)), xs)
    table = add("Transpose", add("Reshape", node.input[0], _ints(channels, height * width)), perm=[1, 0])
    corners = add("Gather", table, add("Reshape", cells, _ints(-1, 4)))
    bins = add("MatMul", add("Reshape", add("Mul", y_weights, x_weights), _ints(-1, 1, 4)), corners)
    add("Transpose", add("Reshape", bins, _ints(-1, rows, columns, channels)), output=node.output[0], perm=[0, 3, 1, 2])


def _taps(editor: Editor, boxes: str, axis: int, bins: int, length: int) -> tuple[str, str]:
    """Along one axis, the two cells beside each bin's centre and their weights, both as [boxes, bins, 2]."""
    add, one = editor.add, np.float32(1)
    start, end = (add("Gather", boxes, _ints(side)[None], axis=1) for side in (axis, axis + 2))
    shares = (np.arange(bins, dtype=np.float32)[:, None] + 0.5) / bins
    at = add("Add", add("Sub", start, one / 2), add("Mul", add("Sub", end, start), shares))
    # RoiAlign repeats the edge for one cell, and gives 0 beyond that.
    near = add("And", add("GreaterOrEqual", at, -one), add("LessOrEqual", at, one * length))
    at = add("Clip", at, one * 0, one * (length - 1))
    cells = add("Add", add("Floor", at), np.array([0, 1], np.float32))
    weights = add("Where", near, add("Sub", one, add("Abs", add("Sub", cells, at))), one * 0)
    # Clamped as integers, so that even a box of NaN reads inside the table.
    indices = add("Min", add("Max", add("Cast", cells, to=TensorProto.INT32), np.int32(0)), np.int32(length - 1))
    return indices, weights


def _ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)
