"""Label files as the tools write them. An item is a name and a box."""

import json

import PIL.Image

WIDTH, HEIGHT = 200, 100
CLASSES = ["扇贝", "conch"]
ITEMS = [("conch", (20, 10, 60, 50)), ("扇贝", (100, 20, 180, 90))]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def photo(path, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = PIL.Image.Exif()
    exif[274] = orientation
    PIL.Image.new("RGB", (WIDTH, HEIGHT)).save(path, "JPEG", exif=exif)


def voc(items=ITEMS, size=(WIDTH, HEIGHT)):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for name, (x1, y1, x2, y2) in items
    )
    return f"<annotation>\n<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{objects}</annotation>"


def yolo(classes=CLASSES):
    return "".join(
        f"{classes.index(name)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
        f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
        for name, (x1, y1, x2, y2) in ITEMS
    )


def labelme(shapes=None, size=(WIDTH, HEIGHT)):
    if shapes is None:
        shapes = [(name, "rectangle", [box[2:], box[:2]]) for name, box in ITEMS]
    listed = [{"label": name, "shape_type": kind, "points": points} for name, kind, points in shapes]
    return json.dumps({"shapes": listed, "imageWidth": size[0], "imageHeight": size[1]}, ensure_ascii=False, indent=1)


def coco(file_name="a.jpg", **changes):
    notes = [
        {"id": 1, "image_id": 5, "category_id": 7 - CLASSES.index(name), "bbox": [x1, y1, x2 - x1, y2 - y1], **changes}
        for name, (x1, y1, x2, y2) in ITEMS
    ]
    content = {
        "images": [{"id": 5, "file_name": file_name, "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": 7 - index, "name": name} for index, name in enumerate(CLASSES)],
        "annotations": notes,
    }
    return json.dumps(content, ensure_ascii=False, indent=1)
