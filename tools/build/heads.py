"""Turning each kind of export's outputs into a pack's `scores` and `boxes`. `outputs` come from a trial run."""

import numpy as np
from onnx import ModelProto, TensorProto, helper

from edge.errors import EdgesortError

from .graph import Editor, constants, nested_nodes, producers

MAX_RCNN_BOXES = 300
BACKGROUND = ("background", "__background__", "bg")


class LabelCountError(EdgesortError):
    def __init__(self, classes: int, listed: int, where: str = "--labels") -> None:
        advice = "" if where == "--labels" else "; give the right ones with --labels"
        super().__init__(f"the model has {classes} classes, but {where} lists {listed}{advice}")
        self.counts = classes, listed


def add_classifier(editor: Editor, outputs: list[np.ndarray], labels: list[str], batch: int) -> None:
    values = outputs[0]
    if len(outputs) != 1 or values.shape[:1] != (batch,) or sum(size > 1 for size in values.shape[1:]) > 1:
        raise EdgesortError(
            f"its outputs, {[list(np.shape(each)) for each in outputs]}, are not those of a classifier, "
            "an Ultralytics YOLO detector or a torchvision Faster R-CNN"
        )
    if values.dtype.kind != "f":
        raise EdgesortError("it gives a class's number, not scores; export it without the final argmax")
    values = values.reshape(batch, -1)
    is_binary = values.shape[1] == 1 and len(labels) == 2
    check_count(2 if values.shape[1] == 1 else values.shape[1], labels)
    name, made_by = editor.graph.output[0].name, producers(editor.graph)
    last = made_by[name]
    while last.op_type in ("Identity", "Cast", "Flatten", "Reshape", "Squeeze") and last.input[0] in made_by:
        last = made_by[last.input[0]]
    scores = editor.add("Flatten", editor.add("Cast", name, to=TensorProto.FLOAT))
    sums_to_one = not is_binary and values.min() >= 0 and np.allclose(values.sum(1), 1, atol=2e-3)
    if last.op_type != "Sigmoid" and not sums_to_one:
        scores = editor.add("Sigmoid" if is_binary else "Softmax", scores)
    if is_binary:  # the one score is that of the second class
        scores = editor.add("Concat", editor.add("Sub", np.float32(1), scores), scores, axis=1)
    _set_outputs(editor, scores=(scores, [len(labels)]))


def add_yolo(editor: Editor, outputs: list[np.ndarray], labels: list[str]) -> None:
    if len(outputs) != 1:
        raise EdgesortError("it has outputs besides boxes; export a YOLO detection model")
    _, rows, columns = outputs[0].shape
    table = editor.add("Cast", editor.graph.output[0].name, to=TensorProto.FLOAT)
    if is_end_to_end(editor.model):
        if columns != 6:
            raise EdgesortError(f"its boxes have {columns} values, not 6; export a YOLO detection model")
        boxes = _columns(editor, table, 0, 4)  # then the score and the class
        scores = _spread(editor, _columns(editor, table, 4, 5), _columns(editor, table, 5, 6), range(len(labels)))
    else:
        has_objectness = rows > columns  # YOLOv5's own exporter; later ones put the boxes along the last axis
        if not has_objectness:
            table, rows, columns = editor.add("Transpose", table, perm=[0, 2, 1]), columns, rows
        check_count(columns - 4 - has_objectness, labels)
        centres, halves = (
            _columns(editor, table, 0, 2),
            editor.add("Mul", _columns(editor, table, 2, 4), np.float32(0.5)),
        )
        boxes = editor.add("Concat", editor.add("Sub", centres, halves), editor.add("Add", centres, halves), axis=2)
        scores = _columns(editor, table, columns - len(labels), columns)
        if has_objectness:
            scores = editor.add("Mul", scores, _columns(editor, table, 4, 5))
    _set_outputs(editor, boxes=(boxes, [rows, 4]), scores=(scores, [rows, len(labels)]))


def is_end_to_end(model: ModelProto) -> bool:
    """Whether a YOLO graph picks its final boxes itself."""
    return any(node.op_type in ("TopK", "NonMaxSuppression") for node in nested_nodes(model.graph.node))


def is_faster_rcnn(model: ModelProto) -> bool:
    types = [each.type.tensor_type.elem_type for each in model.graph.output]
    has_rois = any(node.op_type == "RoiAlign" for node in nested_nodes(model.graph.node))
    return has_rois and sorted(types) == [TensorProto.FLOAT, TensorProto.FLOAT, TensorProto.INT64]


def add_faster_rcnn(editor: Editor, outputs: list[np.ndarray], labels: list[str]) -> list[str]:
    """Pad its list of boxes to a fixed length. Returns the labels, without that of the background."""
    labels = labels[1:] if labels[0].lower() in BACKGROUND else labels
    known = constants(editor.graph)
    widths = [
        known[node.input[2]].dims[0]
        for node in editor.graph.node
        if node.op_type == "Gemm" and node.input[-1] in known and len(node.input) == 3
    ]
    if len(widths) >= 2 and max(widths[-2:]) == 4 * min(widths[-2:]):  # the heads for classes and for their boxes
        check_count(min(widths[-2:]) - 1, labels)
    named = {(each.ndim, each.dtype.kind): info.name for each, info in zip(outputs, editor.graph.output, strict=True)}
    if named.keys() != {(2, "f"), (1, "i"), (1, "f")}:
        raise EdgesortError("its outputs are not one image's boxes, labels and scores; export it for one image")

    def padded(name: str, width: int) -> str:
        rows = editor.add("Cast", name, to=TensorProto.FLOAT)
        rows = rows if width > 1 else editor.add("Unsqueeze", rows, np.array([1], np.int64))
        rows = editor.add("Concat", rows, np.zeros((MAX_RCNN_BOXES, width), np.float32), axis=0)
        rows = editor.add("Slice", rows, np.array([0], np.int64), np.array([MAX_RCNN_BOXES], np.int64))
        return editor.add("Reshape", rows, np.array([1, MAX_RCNN_BOXES, width], np.int64))

    scores = _spread(editor, padded(named[1, "f"], 1), padded(named[1, "i"], 1), range(1, len(labels) + 1))
    boxes = padded(named[2, "f"], 4)
    _set_outputs(editor, boxes=(boxes, [MAX_RCNN_BOXES, 4]), scores=(scores, [MAX_RCNN_BOXES, len(labels)]))
    return labels


def check_count(classes: int, labels: list[str]) -> None:
    if classes != len(labels):
        raise LabelCountError(classes, len(labels))


def _columns(editor: Editor, table: str, start: int, end: int) -> str:
    return editor.add("Slice", table, *(np.array([each], np.int64) for each in (start, end, 2)))


def _spread(editor: Editor, score: str, class_number: str, numbers: range) -> str:
    """Put each box's one score in the column of its class."""
    is_class = editor.add("Equal", class_number, np.array(numbers, np.float32))
    return editor.add("Mul", editor.add("Cast", is_class, to=TensorProto.FLOAT), score)


def _set_outputs(editor: Editor, **outputs: tuple[str, list[int]]) -> None:
    batch = editor.graph.input[0].type.tensor_type.shape.dim[0].dim_value or "batch"
    del editor.graph.output[:]
    for name, (tensor, shape) in outputs.items():
        editor.add("Identity", tensor, output=name)
        editor.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, *shape]))
