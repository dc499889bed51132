"""What a model's own metadata, and the files that its framework saves beside it, say about how to feed it."""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from onnx import ModelProto
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from edge.errors import EdgesortError
from edge.files import read_text
from edge.vision.inputs import Fit, Resample

from .hints import IMAGENET, MAX_TEXT_MB, Hints, numbered_labels, parse_labels

METADATA = "its metadata"
PILLOW_FILTERS: list[Resample] = ["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]  # by their numbers
TIMM_FITS: dict[str, Fit] = {"center": "crop", "squash": "stretch", "border": "letterbox"}
SQUARE_PROCESSORS = ("ViT", "DeiT", "Beit")  # to these of Hugging Face's, one number is a square, not the shorter side
CONVNEXT_STRETCHES_FROM_PX = 384
TEACHABLE_MACHINE = Hints(mean=(0.5,), std=(0.5,), fit="crop", resample="lanczos")

Means = tuple[float] | tuple[float, float, float]
Stds = tuple[PositiveFloat] | tuple[PositiveFloat, PositiveFloat, PositiveFloat]
Share = Annotated[float, Field(ge=0.1, le=2)]


class _Config(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True, str_strip_whitespace=True)


class _Timm(_Config):
    input_size: tuple[PositiveInt, PositiveInt, PositiveInt]
    mean: Means
    std: Stds
    interpolation: Resample = "bicubic"
    crop_pct: Share = 0.875
    crop_mode: Literal["center", "squash", "border"] = "center"


class _Names(_Config):
    label_names: list[str] | None = None
    id2label: dict[NonNegativeInt, str] = {}


class _ImageSize(_Config):
    width: PositiveInt | None = None
    height: PositiveInt | None = None
    shortest_edge: PositiveInt | None = None


class _Processor(_Config):
    image_processor_type: str = ""
    feature_extractor_type: str = ""
    size: PositiveInt | _ImageSize = _ImageSize()
    resample: Annotated[int, Field(ge=0, lt=len(PILLOW_FILTERS))] = 2
    do_center_crop: bool | None = None
    crop_size: PositiveInt | _ImageSize | None = None
    crop_pct: Share | None = None
    do_rescale: bool = True
    rescale_factor: PositiveFloat = 1 / 255
    rescale_offset: bool = False
    do_normalize: bool = True
    image_mean: Means | float | None = None
    image_std: Stds | PositiveFloat | None = None
    include_top: bool = False
    do_flip_channel_order: bool | None = None


class _TeachableMachine(_Config):
    labels: list[str]


T = TypeVar("T", bound=_Config)


def metadata_of(model: ModelProto) -> dict[str, str]:
    return {pair.key: pair.value for pair in model.metadata_props}


def is_ultralytics(model: ModelProto) -> bool:
    return {"names", "stride"} <= metadata_of(model).keys()


def export_argument(model: ModelProto, name: str) -> Any:
    arguments = _literal(metadata_of(model), "args")
    return arguments.get(name) if isinstance(arguments, dict) else None


def read_stated(path: Path, model: ModelProto) -> dict[str, Hints]:
    """What each source says, by its name, the most trusted first."""
    found = {METADATA: _from_metadata(model)}
    if not is_ultralytics(model):  # its file says it all, so what lies beside it is another model's
        folder = path.resolve().parent
        folders = [folder, folder.parent] if folder.name == "onnx" else [folder]  # as the Hub lays them out
        readers: dict[str, Callable[[Path], Hints]] = {
            "config.json": _from_config,
            "preprocessor_config.json": _from_processor,
            "metadata.json": _from_teachable_machine,
            "labels.txt": lambda file: _from_labels(file, model),
        }
        for name, read in readers.items():
            if file := next((each / name for each in folders if (each / name).is_file()), None):
                found[name] = read(file)
    return {name: hints for name, hints in found.items() if hints != Hints()}


def _from_metadata(model: ModelProto) -> Hints:
    metadata = metadata_of(model)
    if metadata.get("task", "detect") not in ("detect", "classify"):
        raise EdgesortError(f"a {metadata['task']} model is not supported; export a detector or a classifier")
    if "rtdetr" in f"{metadata.get('head')} {metadata.get('description')}".lower().replace("-", ""):
        raise EdgesortError("an RT-DETR model is not supported; export a YOLO detector")
    names, size = _literal(metadata, "names"), None
    names = list(names.values()) if isinstance(names, dict) else names
    match _literal(metadata, "imgsz"):
        case [int(height), int(width)]:
            size = width, height
    said = Hints([str(name) for name in names] if isinstance(names, list) else None, size_px=size)
    if not is_ultralytics(model):
        return said
    if metadata.get("task") == "classify":
        fit: Fit = "stretch" if size and size[0] != size[1] else "crop"
        return said.over(Hints(mean=(0,), std=(1,), fit=fit, resample="bilinear"))
    if "task" not in metadata and len(model.graph.output[0].type.tensor_type.shape.dim) == 2:  # YOLOv5's classifier
        return said.over(Hints(None, *IMAGENET, fit="crop", resample="opencv"))
    return said.over(Hints(mean=(0,), std=(1,), fit="letterbox", resample="opencv"))


def _from_config(path: Path) -> Hints:
    """timm's, or the labels in Hugging Face's."""
    values = _read_json(path)
    names = _checked(_Names, values, path)
    labels = names.label_names or [names.id2label[index] for index in sorted(names.id2label)]
    said = Hints(None if all(re.fullmatch(r"LABEL_\d+", label) for label in labels) else _distinct(labels))
    if "pretrained_cfg" not in values and not {"architecture", "input_size"} <= values.keys():
        return said
    timm = _checked(_Timm, values.get("pretrained_cfg", values), path)
    _, height, width = timm.input_size
    pad_bgr = [round(255 * mean) for mean in (timm.mean * 3)[2::-1]] if timm.crop_mode == "border" else None
    return Hints(
        said.labels,
        timm.mean,
        timm.std,
        (width, height),
        fit=TIMM_FITS[timm.crop_mode],
        kept_share=(timm.crop_pct, timm.crop_pct),
        resample=timm.interpolation,
        pad_bgr=pad_bgr,
    )


def _distinct(labels: list[str]) -> list[str]:
    """ImageNet has two classes called `crane`."""
    seen: Counter[str] = Counter()
    names = []
    for label in labels:
        seen[label] += 1
        names.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return names


def _from_processor(path: Path) -> Hints:
    """Hugging Face's image processor."""
    config = _checked(_Processor, _read_json(path), path)
    kind = config.image_processor_type or config.feature_extractor_type
    is_square = kind.startswith(SQUARE_PROCESSORS) or not (config.crop_size or config.crop_pct or "ConvNext" in kind)
    size, crop = _as_size(config.size, is_square), _as_size(config.crop_size or _ImageSize(), True)
    resize = (size.width, size.height) if size.width and size.height else (size.shortest_edge or 0,) * 2
    said = Hints(resample=PILLOW_FILTERS[config.resample], bgr=config.do_flip_channel_order, round_down=True)
    said = said.over(_scaling(config, kind))
    if not resize[0]:
        return said
    kept, share = resize, (1.0, 1.0)
    fit: Fit = "crop" if size.shortest_edge else "stretch"
    if kind.startswith("ConvNext") and resize[0] >= CONVNEXT_STRETCHES_FROM_PX:
        fit = "stretch"
    elif kind.startswith("Levit"):
        share = (224 / 256,) * 2
    elif config.crop_pct or kind.startswith("ConvNext"):
        share = (config.crop_pct or 224 / 256,) * 2
    elif crop.width and crop.height and config.do_center_crop is not False:
        kept, share = (crop.width, crop.height), (crop.width / resize[0], crop.height / resize[1])
    black = [0, 0, 0] if max(share) > 1 else None  # a crop that is larger than the picture
    return said.over(Hints(size_px=(kept[0], kept[1]), fit=fit, kept_share=(share[0], share[1]), pad_bgr=black))


def _as_size(size: int | _ImageSize, is_square: bool) -> _ImageSize:
    if isinstance(size, int):
        return _ImageSize(width=size, height=size) if is_square else _ImageSize(shortest_edge=size)
    return size


def _scaling(config: _Processor, kind: str) -> Hints:
    """Its steps as one mean and std for RGB in 0..1."""
    means, stds = (config.image_mean, config.image_std)
    if not config.do_normalize or kind.startswith("MobileViT"):
        means, stds = 0.0, 1.0
    if means is None or stds is None:
        return Hints()
    top = 255 * (config.rescale_factor if config.do_rescale else 1)
    offset = config.do_rescale and config.rescale_offset
    power = 2 if config.include_top else 1  # EfficientNet divides by its std twice
    return Hints(
        mean=tuple((mean + offset) / top for mean in (means if isinstance(means, tuple) else (means,))),
        std=tuple(std**power / top for std in (stds if isinstance(stds, tuple) else (stds,))),
    )


def _from_teachable_machine(path: Path) -> Hints:
    values = _read_json(path)
    if values.get("packageName") != "@teachablemachine/image":
        return Hints()
    return Hints(_checked(_TeachableMachine, values, path).labels).over(TEACHABLE_MACHINE)


def _from_labels(path: Path, model: ModelProto) -> Hints:
    """Teachable Machine's Keras export has only this file; it is known by its numbers and by the model's input."""
    text, given = read_text(path, MAX_TEXT_MB), model.graph.input[0]
    sizes = [dim.dim_value for dim in given.type.tensor_type.shape.dim[1:]]
    is_teachable = numbered_labels(text) and re.search(r"sequential_\d+_input", given.name) and sizes == [224, 224, 3]
    return Hints(parse_labels(text) or None).over(TEACHABLE_MACHINE if is_teachable else Hints())


def _read_json(path: Path) -> dict[str, Any]:
    try:
        values = json.loads(read_text(path, MAX_TEXT_MB))
    except (ValueError, RecursionError) as error:
        raise EdgesortError(f"{path} beside it is not valid JSON ({error}); mend it, or move it away") from error
    return values if isinstance(values, dict) else {}


def _checked(kind: type[T], values: Any, path: Path) -> T:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0] if first["loc"] else "pretrained_cfg"
        raise EdgesortError(f"{path} beside it has a bad {key} ({first['msg']}); mend it, or move it away") from error


def _literal(metadata: dict[str, str], key: str) -> Any:
    """Ultralytics stores its metadata as Python literals."""
    try:
        return ast.literal_eval(metadata.get(key, "None"))
    except (ValueError, SyntaxError, TypeError):
        return None
