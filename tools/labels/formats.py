"""Pascal VOC, LabelMe, COCO and YOLO files. A file that is not a label file gives no sheet."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from edge.errors import EdgesortError

from .cvat import cvat_sheets
from .photo import Annotations, Shape, named_in, stated_size

CLASS_LISTS = ("classes.txt", "*.names", "*.yaml", "*.yml")
CLASS_LIST_REACH = 3  # folders: from labels/train up to the data set's own
MIN_SCORE = 0.05


@contextmanager
def blaming(place: Path | str) -> Iterator[None]:
    """Turn whatever a malformed file causes into one line that names it."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise EdgesortError(f"{place}: not UTF-8 text; save it as UTF-8") from error
    except (ElementTree.ParseError, json.JSONDecodeError) as error:
        raise EdgesortError(f"{place}: damaged, or not UTF-8: {' '.join(str(error).split())}") from error
    except KeyError as error:
        raise EdgesortError(f"{place}: {error} is missing") from error
    except (TypeError, AttributeError, LookupError, OverflowError) as error:
        raise EdgesortError(f"{place}: not laid out as its format asks: {error}") from error
    except ValueError as error:
        raise EdgesortError(f"{place}: {error}") from error


def read_xml(path: Path) -> list[Annotations]:
    root = ElementTree.fromstring(path.read_bytes())
    if root.tag == "annotations":
        return cvat_sheets(path, root)
    if root.tag != "annotation":
        return []
    shapes = [_voc_shape(item) for item in root.findall("object")]
    size_px = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    return [Annotations(path, shapes, size_px, usually_upright=False)]  # older LabelImg ignores EXIF


def _voc_shape(item: ElementTree.Element) -> Shape:
    label = _field(item, "name")
    if item.find("robndbox") is not None:  # roLabelImg's
        x, y, width, height, angle = (float(_field(item, f"robndbox/{key}")) for key in ("cx", "cy", "w", "h", "angle"))
        return Shape.from_centre(label, x, y, width, height).turned(math.degrees(angle))
    box = Shape.from_box(label, *(float(_field(item, f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax")))
    return box.turned(float(item.findtext("attributes/attribute[name='rotation']/value") or 0))  # CVAT's


def _field(item: ElementTree.Element, name: str) -> str:
    if not (text := item.findtext(name, "").strip()):
        raise ValueError(f"an object has no <{name}>")
    return text


def read_json(path: Path) -> list[Annotations]:
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        return []
    if "shapes" in content:
        shapes = [_labelme_shape(shape) for shape in content["shapes"]]
        return [Annotations(path, shapes, stated_size(content.get("imageWidth"), content.get("imageHeight")))]
    return _coco_sheets(path, content) if "annotations" in content else []


def _labelme_shape(shape: dict[str, Any]) -> Shape:
    label, points, kind = shape["label"], np.array(shape["points"], float), shape.get("shape_type") or "polygon"
    if kind == "polygon":
        return Shape.from_outline(label, points)
    if kind in ("rectangle", "mask", "rotation", "oriented_rectangle"):
        return Shape.from_box(label, *points.min(0), *points.max(0))
    if kind == "circle":
        return Shape.from_ellipse(label, points[0], math.dist(*points))
    raise ValueError(f"a {label!r} has the shape_type {kind!r}, which is no known area; draw a polygon or a rectangle")


def _coco_sheets(path: Path, content: dict[str, Any]) -> list[Annotations]:
    names = {category["id"]: str(category["name"] or "") for category in content["categories"]}
    image_ids = {image["id"] for image in content["images"]}
    shapes = defaultdict(list)
    for note in content["annotations"]:
        for key, known in (("category_id", names), ("image_id", image_ids)):
            if note[key] not in known:
                raise ValueError(f"annotation {note.get('id')} has the {key} {note[key]!r}, which is not listed")
        if str(note.get("iscrowd")).lower() not in ("1", "1.0", "true"):  # a region of many items, not an item
            shapes[note["image_id"]].append(_coco_shape(names[note["category_id"]], note))
    return [
        Annotations(
            named_in(path, image["file_name"]),
            shapes[image["id"]],
            stated_size(image.get("width"), image.get("height")),
        )
        for image in content["images"]
    ]


def _coco_shape(label: str, note: dict[str, Any]) -> Shape:
    if len(note["bbox"]) != 4:
        raise ValueError(f"annotation {note.get('id')} has a bbox that is not x, y, width, height")
    x, y, width, height = map(float, note["bbox"])  # a box that was drawn upwards has a negative height
    attributes = note.get("attributes")
    angle_deg = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
    box = Shape.from_box(label, x, y, x + width, y + height).turned(angle_deg)
    parts = note.get("segmentation")
    if isinstance(parts, list) and len(parts) == 1 and len(parts[0]) >= 6:
        outline = Shape.from_outline(label, parts[0])
        if np.allclose(outline.box, box.box, atol=2):
            return outline
    return box


def read_yolo(path: Path, names: Mapping[int, str]) -> list[Annotations]:
    shapes = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        if line.strip():
            with blaming(f"{path}, line {number}"):
                shapes.append(_yolo_shape([float(word) for word in line.split()], names))
    return [Annotations(path, shapes, relative=True)]


def _yolo_shape(numbers: list[float], names: Mapping[int, str]) -> Shape:
    index, *values = numbers
    if len(values) < 4:
        raise ValueError(f"has {len(numbers)} numbers; a box is class, x, y, width, height")
    if not index.is_integer() or int(index) not in names:
        raise ValueError(f"class {index:g} is not among the {len(names)} in the class list, which counts from 0")
    score = values.pop() if len(values) % 2 else None  # a model's predictions end in one
    if not all(-0.5 <= value <= 1.5 for value in values):
        raise ValueError("YOLO coordinates are shares of the picture's size, from 0 to 1, and these are not")
    label = names[int(index)]
    shape = Shape.from_outline(label, values) if values[4:] else Shape.from_centre(label, *values)
    if score is not None:
        # Predictions are clipped to the picture, so one that sticks out has its columns in another order.
        if not 0 <= score <= 1 or np.abs(shape.box - 0.5).max() > 0.55:
            raise ValueError(f"has {len(numbers)} numbers, which are not class, x, y, width, height and a score")
        if score < MIN_SCORE:
            raise ValueError(f"its score of {score:g} is a model's guess, not a label; keep only the sure boxes")
    return shape


def yolo_names(folder: Path) -> dict[int, str]:
    """From the nearest class list, since classes are matched by name and each folder may number them its own way."""
    for place in [folder, *folder.resolve().parents][:CLASS_LIST_REACH]:
        for path in (path for pattern in CLASS_LISTS for path in sorted(place.glob(pattern))):
            if not path.name.startswith(".") and (names := _class_list(path)):
                return names
    raise EdgesortError(f"{folder}: YOLO labels number their classes; add the classes.txt or data.yaml that names them")


def _class_list(path: Path) -> dict[int, str]:
    with blaming(path):
        text = path.read_text(encoding="utf-8-sig")
        names = _yaml_names(text) if path.suffix in (".yaml", ".yml") else text.strip().splitlines()
        if isinstance(names, str):
            raise ValueError("names must be a list")
        return {int(index): name for index, name in (names.items() if isinstance(names, dict) else enumerate(names))}


def _yaml_names(text: str) -> Any:
    try:
        content = yaml.load(text, yaml.BaseLoader)  # keeps a class called "no" or "01" as text
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML: {' '.join(str(error).split())}") from error
    return content.get("names", []) if isinstance(content, dict) else []
