"""CVAT's own XML, for images and for video."""

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from .photo import Annotations, Shape, named_in, stated_size


def cvat_sheets(path: Path, root: Element) -> list[Annotations]:
    sheets = [
        Annotations(
            named_in(path, image.attrib["name"]),
            [_shape(drawn, drawn.attrib["label"]) for drawn in image if drawn.tag != "tag"],
            stated_size(image.get("width"), image.get("height")),
            subset=image.get("subset", ""),
        )
        for image in root.findall("image")
    ]
    frames: defaultdict[int, list[Shape]] = defaultdict(list)
    for track in root.findall("track"):
        for drawn in track.findall("*[@frame]"):
            shapes = frames[int(drawn.attrib["frame"])]
            if drawn.get("outside") != "1":
                shapes.append(_shape(drawn, track.attrib["label"]))
    size_px = stated_size(*(root.findtext(f"meta//original_size/{side}") for side in ("width", "height")))
    return sheets + [
        Annotations(named_in(path, f"frame_{number:06}"), each, size_px) for number, each in frames.items()
    ]


def _shape(drawn: Element, label: str) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [float(drawn.attrib[name]) for name in names]

    angle_deg = float(drawn.get("rotation", 0))
    if drawn.tag == "box":
        return Shape.from_box(label, *numbers("xtl", "ytl", "xbr", "ybr")).turned(angle_deg)
    if drawn.tag == "ellipse":
        return Shape.from_ellipse(label, numbers("cx", "cy"), numbers("rx", "ry")).turned(angle_deg)
    if drawn.tag == "polygon":
        return Shape.from_outline(label, [float(each) for each in drawn.attrib["points"].replace(";", ",").split(",")])
    if drawn.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        return Shape.from_box(label, x, y, x + width, y + height)
    raise ValueError(f"a {label!r} is drawn as <{drawn.tag}>, which is no area; draw a polygon or a box")
