"""Tiny models with known answers: each tells which of red, green and blue is strongest."""

import cv2
import numpy as np
import onnx
from edge_tools.build.bare import BareModel
from edge_tools.build.hints import Hints
from onnx import numpy_helper

from edge.packs.pack import Input, Manifest, Pack

LABELS = ["red", "green", "blue"]
WIDTH, HEIGHT = 24, 16
BARE = ["--labels", ",".join(LABELS), "--mean", "0", "--std", "1"]
SCALING = """
    floats = Cast<to=1>(images)
    planes = Transpose<perm=[0,3,1,2]>(floats)
    rgb = Gather<axis=1>(planes, order)
    x = Div(rgb, full)
"""


def parse(text, opset=17, **arrays):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> model {text}')
    for name, value in arrays.items():
        value = np.asarray(value)
        value = value.astype(np.float32) if value.dtype == np.float64 else value
        model.graph.initializer.append(numpy_helper.from_array(value, name))
    return model


def trunk(depth=4, gains=None, relu=False):
    """Convolutions from `x` to `features`, whose first 3 channels are the colours.

    `gains` maps a layer to factors on its 8 channels, which the next layer undoes. Only precision can tell.
    The activation is a Clip at 0 unless `relu`, since gains around a Relu are evened out before quantizing.
    """
    rng, text, arrays, undo = np.random.default_rng(0), "", {} if relu else {"zero": 0.0}, np.ones(3)
    activation = "Relu(c{})" if relu else "Clip(c{}, zero)"
    for index in range(depth):
        weights = rng.normal(0, 0.004, (8, len(undo), 3, 3))
        weights[range(8), np.arange(8) % 3, 1, 1] = 1
        gain = np.broadcast_to((gains or {}).get(index, 1.0), 8)
        arrays[f"w{index}"] = weights * gain[:, None, None, None] * undo[:, None, None]
        undo = 1 / gain
        source, target = f"r{index - 1}" if index else "x", f"r{index}" if index < depth - 1 else "features"
        text += f"c{index} = Conv<pads=[1,1,1,1]>({source}, w{index})\n{target} = {activation.format(index)}\n"
    return text, arrays


def classifier(
    *, batch="N", before="", after="y = Identity(logits)", given=None, gives=3, opset=17, extra=None, **shape
):
    text, arrays = trunk(**shape)
    given = given or f"float[{batch},3,{HEIGHT},{WIDTH}] x"
    return parse(
        f"""({given}) => (float[{batch},{gives}] {after.splitlines()[-1].split()[0]}) {{
            {before} {text}
            pooled = GlobalAveragePool(features)
            flat = Reshape(pooled, rows)
            logits = Gemm<transB=1>(flat, head)
            {after}
        }}""",
        opset,
        rows=[-1 if batch == "N" else batch, 8],
        head=12 * np.eye(3, 8),
        **arrays,
        **extra or {},
    )


def detector():
    """One box for each 8x8 cell, far from the origin, where FP16 steps are 4 pixels."""
    text, arrays = trunk()
    corners = [[x, y, x + 7, y + 7] for y in range(0, HEIGHT, 8) for x in range(0, WIDTH, 8)]
    return parse(
        f"""(uint8[1,{HEIGHT},{WIDTH},3] images) => (float[1,6,4] boxes, float[1,6,3] scores) {{
            {SCALING} {text}
            cells = AveragePool<kernel_shape=[8,8], strides=[8,8]>(features)
            logits = Conv(cells, head, bias)
            offsets = Conv(cells, box_head)
            flat_logits = Reshape(logits, by_class)
            flat_offsets = Reshape(offsets, by_side)
            rows = Transpose<perm=[0,2,1]>(flat_logits)
            scores = Sigmoid(rows)
            shifts = Transpose<perm=[0,2,1]>(flat_offsets)
            placed = Add(shifts, anchors)
            boxes = MatMul(placed, sides)
        }}""",
        order=[2, 1, 0],
        full=255.0,
        head=20 * np.eye(3, 8).reshape(3, 8, 1, 1),
        bias=[-10.0] * 3,
        box_head=0.3 * np.eye(4, 8).reshape(4, 8, 1, 1),
        by_class=[1, 3, 6],
        by_side=[1, 4, 6],
        anchors=np.array([corners]) + 5000.5,
        sides=np.eye(4),
        **arrays,
    )


def ultralytics(model, task, labels=LABELS, **more):
    """With the metadata that its exporter writes."""
    height, width = (dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim[2:])
    stated = {"names": dict(enumerate(labels)), "stride": 32, "task": task, "imgsz": [height, width]} | more
    onnx.helper.set_model_props(model, {key: str(value) for key, value in stated.items()})
    return model


def yolo_detector(end_to_end=False, side=32):
    """A box on each 8x8 cell that has a colour. The old head gives them all; the other, the best 8."""
    text, arrays = trunk()
    cells = (side // 8) ** 2
    centres = np.array([[x + 4.0, y + 4.0] for y in range(0, side, 8) for x in range(0, side, 8)])
    head = "output0 = Concat<axis=1>(places, sure)"
    if end_to_end:
        head = """
            rows = Transpose<perm=[0,2,1]>(sure)
            best, kind = TopK<axis=2>(rows, one)
            kinds = Cast<to=1>(kind)
            table = Concat<axis=2>(places, best, kinds)
            flat_best = Flatten(best)
            top, at = TopK<axis=1>(flat_best, eight)
            chosen = Reshape(at, eight)
            output0 = Gather<axis=1>(table, chosen)"""
        arrays |= {"places": np.hstack([centres - 4, centres + 4])[None], "one": [1], "eight": [8]}
    else:
        arrays["places"] = np.hstack([centres, np.full_like(centres, 8)]).T[None]
    model = parse(
        f"""(float[1,3,{side},{side}] x) => (float[1,{"8,6" if end_to_end else f"7,{cells}"}] output0) {{
            {text}
            cells = AveragePool<kernel_shape=[8,8], strides=[8,8]>(features)
            logits = Conv(cells, head, bias)
            flat = Reshape(logits, by_class)
            sure = Sigmoid(flat)
            {head}
        }}""",
        head=20 * np.eye(3, 8).reshape(3, 8, 1, 1),
        bias=[-14.0] * 3,
        by_class=[1, 3, cells],
        **arrays,
    )
    return ultralytics(model, "detect")


def halved(model):
    """As an exporter's `half=True` leaves it: FP16 weights, input and output."""
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name))
    for each in (*model.graph.input, *model.graph.output):
        each.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    return model


def _saved(make, hints):
    def save(folder):
        onnx.save(make(), folder / "net.onnx")
        return folder / "net.onnx", hints

    return save


FLAGS = Hints(LABELS, (0,), (1,))
# Each kind of export: a function from a folder to the model's path and the flags that it needs.
IMPORTED = {
    "classifier": _saved(classifier, FLAGS),
    "fixed batch": _saved(lambda: classifier(batch=1), FLAGS),
    "channels last": _saved(
        lambda: classifier(given=f"float[N,{HEIGHT},{WIDTH},3] i", before="x = Transpose<perm=[0,3,1,2]>(i)"), FLAGS
    ),
    "fp16": _saved(lambda: halved(classifier()), FLAGS),
    "ultralytics classifier": _saved(
        lambda: ultralytics(classifier(batch=1, after="y = Softmax(logits)"), "classify"), Hints()
    ),
    "yolo": _saved(yolo_detector, Hints()),
    "yolo end to end": _saved(lambda: yolo_detector(end_to_end=True), Hints()),
}


def reference(batch="N", **shape):
    given, extra = f"uint8[{batch},{HEIGHT},{WIDTH},3] images", {"order": [2, 1, 0], "full": 255.0}
    return classifier(batch=batch, given=given, before=SCALING, after="scores = Softmax(logits)", extra=extra, **shape)


def manifest(task="classify"):
    return Manifest(task=task, labels=LABELS, input=Input(width_px=WIDTH, height_px=HEIGHT))


def write_pack(folder, model=None):
    model = model or reference()
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    pack = Pack(folder, manifest("detect" if len(model.graph.output) > 1 else "classify"))
    pack.save()
    return pack


def pictures(count, seed=0):
    """Picture i is of the colour i % 3."""
    images = np.random.default_rng(seed).integers(0, 90, (count, HEIGHT, WIDTH, 3), np.uint8)
    images[range(count), :, :, 2 - np.arange(count) % 3] += 150
    return images


def write_pictures(folder, count=90):
    for index, image in enumerate(pictures(count)):
        (folder / LABELS[index % 3]).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / LABELS[index % 3] / f"{index}.png"), image)
    return folder


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def import_model(path, flags):
    return BareModel(path).convert(flags)
