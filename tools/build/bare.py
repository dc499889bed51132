"""Making a pack's graph from a bare ONNX export. What can't be read from the model is asked for, never guessed."""

import itertools
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper, version_converter

from edge.errors import EdgesortError, naming
from edge.inference.cpu import CpuRunner, open_session, run_session
from edge.packs.pack import FORMAT, Manifest
from edge.strict import validated

from . import heads
from .graph import Editor, constants, nested_nodes, opset_of, read_model, widen_fp16
from .hints import Hints, label_key
from .opset import OPSET
from .stated import METADATA, export_argument, is_ultralytics, read_stated

MIN_OPSET = 13  # per-channel Q/DQ needs 13
MAX_SIDE_PX = 4096
MAX_FIXED_BATCH = 64
USUAL_SIDE_PX = 224
OUR_NAMES = ("images", "boxes", "scores")
INPUT_TYPES = (TensorProto.FLOAT, TensorProto.UINT8)
YOLO_MIN_SCORE, YOLO_SUPPRESSION = 0.25, {"method": "hard", "iou": 0.7, "per_class": True}  # Ultralytics' defaults
SCALING_HELP = (
    "they apply to RGB in 0..1: ImageNet's are --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225; "
    "a model that takes 0..1 needs --mean 0 --std 1, and one that takes 0..255 needs --mean 0 --std 1/255"
)


@dataclass(frozen=True)
class _Layout:
    batch: int | None  # None is free; 0 is no batch axis at all
    channels: int
    channels_last: bool
    width_px: int
    height_px: int


class BareModel:
    """A classifier, a YOLO detector or a torchvision Faster R-CNN, and what its files say about it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        model = read_model(path)
        with naming(self.path):
            open_session(model.SerializeToString())  # refuses what is malformed, so the code below needn't
            self.was_fp16 = widen_fp16(model)
            self._model = _tidied(model)
            if len(self._model.graph.input) != 1:
                raise EdgesortError(
                    f"the model has {len(self._model.graph.input)} inputs; export it with one, the image"
                )
            self.sources = read_stated(path, self._model)
        self.stated = reduce(Hints.over, self.sources.values(), Hints())
        if heads.is_faster_rcnn(self._model):  # it scales RGB in 0..1 itself
            self.stated = Hints(mean=(0,), std=(1,), fit="letterbox", resample="opencv").over(self.stated)

    def convert(self, flags: Hints) -> tuple[Manifest, bytes]:
        """The manifest and the reference graph. `flags` outrank the files."""
        with naming(self.path):
            if flags.labels and (stated := self.stated.labels):
                if self.sources.get(METADATA, Hints()).labels:
                    heads.check_count(len(stated), flags.labels)
                _refuse_another_order(flags.labels, stated)
            hints = flags.over(self.stated)
            layout = _layout(self._model, hints.size_px, overrides=flags.size_px is not None)
            try:
                settings, graph = _import(self._model, layout, hints)
            except heads.LabelCountError as error:
                if flags.labels:
                    raise
                source = next(name for name, said in self.sources.items() if said.labels)
                raise heads.LabelCountError(*error.counts, source) from error
        return validated(Manifest, settings, self.path), graph.SerializeToString()


def _refuse_another_order(labels: list[str], stated: list[str]) -> None:
    given, wanted = list(map(label_key, labels)), list(map(label_key, stated))
    if given != wanted and sorted(given) == sorted(wanted):
        raise EdgesortError(f"its files list these labels in another order: {','.join(stated)}; drop --labels")


def _import(model: ModelProto, layout: _Layout, hints: Hints) -> tuple[dict[str, Any], ModelProto]:
    labels, mean, std = hints.labels, hints.mean, hints.std
    if not (labels and mean and std):
        missing = [f"--{name}" for name, value in (("labels", labels), ("mean", mean), ("std", std)) if not value]
        help_ = "list the classes in the order of its outputs" if missing == ["--labels"] else SCALING_HELP
        raise EdgesortError(f"the model does not say what to use for {' and '.join(missing)}; {help_}")
    editor = Editor(model, "edgesort")
    _add_scaling(editor, layout, mean, std, bool(hints.bgr))
    probe = _noise(layout, 2 if layout.batch is None else layout.batch or 1)
    outputs = run_session(open_session(editor.finish().SerializeToString()), {"images": probe})
    settings: dict[str, Any] = {"format": FORMAT, "task": "detect", "input": _input(layout, hints)}
    if heads.is_faster_rcnn(model):
        labels = heads.add_faster_rcnn(editor, outputs, labels)
        settings["suppression"] = {"method": "none"}  # it has done its own
    elif is_ultralytics(model) and outputs[0].ndim == 3:
        heads.add_yolo(editor, outputs, labels)
        settings["suppression"] = {"method": "none"} if heads.is_end_to_end(model) else YOLO_SUPPRESSION
        settings["min_score"] = export_argument(model, "conf") or YOLO_MIN_SCORE
    else:
        heads.add_classifier(editor, outputs, labels, len(probe))
        settings["task"] = "classify"
    graph = editor.finish()
    frees_batch = settings["task"] == "classify" and layout.batch
    return settings | {"labels": labels}, _with_free_batch(graph, layout) if frees_batch else graph


def _input(layout: _Layout, hints: Hints) -> dict[str, Any]:
    size = [layout.width_px, layout.height_px]
    shares = zip(size, hints.kept_share or (1, 1), strict=True)
    resize = list(hints.resize_px or (int(side / share + 1e-6) for side, share in shares))
    if hints.resize_px and min(resize) < min(size):
        raise EdgesortError(f"--resize is the size before the middle is kept, so it can't be under {size[0]}x{size[1]}")
    fit = hints.fit or ("crop" if hints.resize_px and resize[0] == resize[1] else "stretch")
    return {
        "width_px": layout.width_px,
        "height_px": layout.height_px,
        "fit": fit,
        "resize_px": None if resize == size else resize,
        "resample": hints.resample or "bilinear",
        "centred": fit == "letterbox" or None,
        "pad_bgr": hints.pad_bgr,
        "round_down": hints.round_down,
    }


def _tidied(model: ModelProto) -> ModelProto:
    if opset_of(model) < MIN_OPSET:
        try:
            model = version_converter.convert_version(Editor(model, "old").finish(), OPSET)
        except Exception as error:  # the converter's errors share no base class
            raise EdgesortError(f"opset {opset_of(model)} is too old; export again with opset {OPSET}") from error
    model = Editor(model, "source").finish()
    if {node.op_type for node in model.graph.node} & {"QuantizeLinear", "DynamicQuantizeLinear", "DequantizeLinear"}:
        raise EdgesortError("the model is already quantized; give the FP32 model, which the check needs")
    renamed = {name: f"source/{name}" for name in OUR_NAMES}
    for node in nested_nodes(model.graph.node):
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    for each in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        each.name = renamed.get(each.name, each.name)
    return model


def _layout(model: ModelProto, size_px: tuple[int, int] | None, overrides: bool) -> _Layout:
    kind = model.graph.input[0].type.tensor_type
    shape = [max(0, dim.dim_value) for dim in kind.shape.dim]
    shown = f"{TensorProto.DataType.Name(kind.elem_type).lower()} {[size or '?' for size in shape]}"
    image = shape[-3:] if len(shape) == 4 or (len(shape) == 3 and shape[0] == 3) else [0]
    if len(shape) == 4 and not (image[0] in (1, 3) or image[-1] in (1, 3)) and not all(image):
        image = _with_channels(model, image, size_px or (USUAL_SIDE_PX,) * 2)
    first, last = image[0] in (1, 3), image[-1] in (1, 3)
    if first == last or kind.elem_type not in INPUT_TYPES:
        raise EdgesortError(f"its input, {shown}, is not an image with 3 channels or 1, as NCHW or NHWC")
    height, width = image[:2] if last else image[1:]
    if not ((width and height) or size_px):
        raise EdgesortError(f"its input, {shown}, has no fixed size; give the size it was trained at with --size WxH")
    if size_px:
        width, height = width or size_px[0], height or size_px[1]
        if overrides and (width, height) != size_px:
            raise EdgesortError(f"its input is fixed at {width}x{height}; drop --size, or export it again")
    batch = (shape[0] or None) if len(shape) == 4 else 0
    if max(width, height) > MAX_SIDE_PX or (batch or 0) > MAX_FIXED_BATCH:
        raise EdgesortError(
            f"its input, {shown}, is past the limits of {MAX_SIDE_PX} pixels a side and {MAX_FIXED_BATCH} images"
        )
    if heads.is_faster_rcnn(model) and batch is None:  # it returns one image's boxes, whatever it is given
        batch = 1
    return _Layout(batch, image[-1] if last else image[0], last, width, height)


def _with_channels(model: ModelProto, image: list[int], size_px: tuple[int, int]) -> list[int]:
    """Hugging Face's exporter leaves even the channels free, so see which count and place the model runs with."""
    session, given = open_session(model.SerializeToString()), model.graph.input[0]
    batch = given.type.tensor_type.shape.dim[0].dim_value or 1
    for channels, axis in itertools.product((3, 1), (0, 2)):
        sizes = list(size_px[::-1])
        sizes.insert(axis, channels)
        blank = np.zeros([batch, *(fixed or size for fixed, size in zip(image, sizes, strict=True))], np.float32)
        with suppress(EdgesortError):
            if not image[axis] and run_session(session, {given.name: blank}):
                return [channels if index == axis else size for index, size in enumerate(image)]
    return image


def _add_scaling(editor: Editor, layout: _Layout, mean: tuple[float, ...], std: tuple[float, ...], bgr: bool) -> None:
    source = editor.graph.input.pop()
    batch = "batch" if layout.batch is None else layout.batch or 1
    editor.graph.input.append(
        helper.make_tensor_value_info("images", TensorProto.UINT8, [batch, layout.height_px, layout.width_px, 3])
    )
    pixels = editor.add("Cast", "images", to=TensorProto.FLOAT)
    axis, along = (3, (-1,)) if layout.channels_last else (1, (-1, 1, 1))
    if not layout.channels_last:
        pixels = editor.add("Transpose", pixels, perm=[0, 3, 1, 2])
    if layout.channels == 1:
        if len(set(mean)) > 1 or len(set(std)) > 1:
            raise EdgesortError("the model takes grey images; give one number each for --mean and --std")
        luma = editor.add("Mul", pixels, np.array([0.114, 0.587, 0.299], np.float32).reshape(along))
        pixels = editor.add("ReduceSum", luma, np.array([axis], np.int64))
    elif not bgr:
        pixels = editor.add("Gather", pixels, np.array([2, 1, 0], np.int64), axis=axis)
    means, stds = (255 * np.array(each[:: -1 if bgr else 1][: layout.channels]).reshape(along) for each in (mean, std))
    if source.type.tensor_type.elem_type != TensorProto.UINT8:
        pixels = editor.add("Mul", editor.add("Sub", pixels, means.astype(np.float32)), (1 / stds).astype(np.float32))
    elif means.any() or not np.allclose(stds, 1, atol=0.01):
        raise EdgesortError("the model takes uint8 pixels as they are; give --mean 0 --std 1/255")
    if layout.batch == 0:
        pixels = editor.add("Squeeze", pixels, np.array([0], np.int64))
    editor.add("Cast", pixels, output=source.name, to=source.type.tensor_type.elem_type)


def _with_free_batch(fixed: ModelProto, layout: _Layout) -> ModelProto:
    """A fixed batch usually shows only in the input and in Reshapes. If freeing those changes a score, it stays."""
    editor = Editor(fixed, "batch")
    for each in (*editor.graph.input, *editor.graph.output):
        each.type.tensor_type.shape.dim[0].dim_param = "batch"
    known = constants(fixed.graph)
    for node in editor.graph.node:
        if node.op_type == "Reshape" and node.input[1] in known and node.input[0] not in known:
            shape = numpy_helper.to_array(known[node.input[1]])
            if shape.size and shape[0] == layout.batch:
                node.input[1] = editor.constant(np.array([0, *shape[1:]], np.int64))  # 0 copies the input's size
                del node.attribute[:]
    free, probe = editor.finish(), _noise(layout, 3 if layout.batch != 3 else 2)
    with suppress(EdgesortError), closing(CpuRunner(fixed.SerializeToString())) as runner:
        [scores] = run_session(open_session(free.SerializeToString()), {"images": probe})
        wanted = runner.run(probe)["scores"]
        if scores.shape == wanted.shape and np.allclose(scores, wanted, rtol=1e-3, atol=1e-6):
            return free
    return fixed


def _noise(layout: _Layout, count: int) -> np.ndarray:
    """Images that differ in brightness too, so that a model gives them different scores."""
    tops = np.linspace(256, 32, count).astype(int).reshape(-1, 1, 1, 1)
    return np.random.default_rng(0).integers(0, tops, (count, layout.height_px, layout.width_px, 3), np.uint8)
