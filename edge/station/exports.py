"""What leaves the history: a spreadsheet, corrected lot totals and a training folder."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import IO
from urllib.parse import quote
from xml.etree import ElementTree

from ..images import ImageError, decode_image
from ..journal.lots import Lot, Total, csv_text
from .entry import Entry
from .history import KEPT_PX, OTHER_SIDE, PHOTO, History, NotKept, jpeg_within

HEADING = ["time", "lot", "product", "grade", "model_grade", "score", "unsure", "corrected", "refused", "id", "photo"]
CROP_MARGIN = 0.25  # of a box: training finds the item again, and needs some table around it


def history_csv(history: History) -> str:
    """One row for each item or refusal, oldest first, with a column for each measure."""
    rows: list[tuple[list[object], dict[str, float]]] = []
    for entry in history.entries():
        head, photo = [entry["time"], entry["lot"], entry["product"]], f"{entry['id']}.{PHOTO}"
        corrected = history.corrected_labels(entry["id"])
        for i, item in reversed(list(enumerate(entry["items"]))):
            grade = [corrected.get(i, item["label"]), item["label"], item["score"], item["unsure"], i in corrected]
            rows.append(([*head, *grade, None, item["id"], photo], item["measures"]))
        if not entry["items"]:
            rows.append(([*head, *[None] * 5, entry["reason_code"], None, photo], {}))
    names = sorted({name for _, measures in rows for name in measures})
    return csv_text([HEADING + names, *([*row, *map(measures.get, names)] for row, measures in reversed(rows))])


def corrected_lot(lot: Lot, history: History) -> Lot:
    """The journal counts the model's grades. This moves each corrected item to the operator's."""
    counts = Counter({(total["product"], total["label"], total["unsure"]): total["items"] for total in lot["totals"]})
    for corrections in history.corrections.values():
        for each in corrections:
            if each["lot_id"] == lot["id"] and counts[was := (each["product"], each["was"], each["was_unsure"])]:
                counts[was] -= 1
                counts[each["product"], each["label"], False] += 1
    corrected = lot.copy()
    corrected["totals"] = [
        Total(product=product, label=label, unsure=unsure, ejector=None, size_mm=None, items=items)
        for (product, label, unsure), items in sorted((+counts).items())
    ]
    return corrected


def write_training_zip(history: History, file: IO[bytes]) -> None:
    """A folder for each product, as `edgesort train` and `edgesort eval` take it."""
    fruit: dict[str, list[list[str]]] = {}  # by folder: the recipe for fruit reads their grades from a sheet
    with zipfile.ZipFile(file, "w") as archive:
        for entry_id in history.corrections:
            with suppress(NotKept, ImageError):  # a damaged file must not keep the rest from the user
                entry = history.entry(entry_id)
                folder = _folder_name(entry["product"])
                for name, data in (_boxed if entry["task"] == "detect" else _sorted)(history, entry):
                    archive.writestr(f"{folder}/{name}", data)
                    if "defect_ratio" in entry["items"][0]["measures"]:
                        fruit.setdefault(folder, []).append([entry_id, name, history.corrected_labels(entry_id)[0]])
        for folder, rows in fruit.items():
            sheet = io.StringIO()
            csv.writer(sheet).writerows([["fruit", "file", "grade"], *rows])
            archive.writestr(f"{folder}/grades.csv", sheet.getvalue())


def _sorted(history: History, entry: Entry) -> Iterator[tuple[str, bytes]]:
    """Each corrected item, cut out, in the folder of its label."""
    photo = decode_image(history.read(entry["id"], PHOTO))
    for index, label in history.corrected_labels(entry["id"]).items():
        item, stem = entry["items"][index], f"{_folder_name(label)}/{entry['id']}-{index + 1}"
        x1, y1, x2, y2 = item["box"]
        margin_px = 0 if "fat_ratio" in item["measures"] else CROP_MARGIN * min(x2 - x1, y2 - y1)  # meat is all item
        left, top = max(0, int(x1 - margin_px)), max(0, int(y1 - margin_px))
        crop = photo[top : max(top + 1, round(y2 + margin_px)), left : max(left + 1, round(x2 + margin_px))]
        yield f"{stem}.{PHOTO}", jpeg_within(crop, KEPT_PX)
        if entry["sides"] > 1:
            yield f"{stem}.{OTHER_SIDE}", history.read(entry["id"], OTHER_SIDE)


def _boxed(history: History, entry: Entry) -> Iterator[tuple[str, bytes]]:
    """The whole photo with every box, in Pascal VOC, since a detector learns what has no box as background."""
    corrected = history.corrected_labels(entry["id"])
    root = ElementTree.Element("annotation")

    def add(parent: ElementTree.Element, tag: str, **fields: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, value in fields.items():
            ElementTree.SubElement(element, name).text = str(value)
        return element

    add(root, "size", width=entry["size_px"][0], height=entry["size_px"][1], depth=3)
    for index, item in enumerate(entry["items"]):
        x1, y1, x2, y2 = map(round, item["box"])
        add(add(root, "object", name=corrected.get(index, item["label"])), "bndbox", xmin=x1, ymin=y1, xmax=x2, ymax=y2)
    yield f"{entry['id']}.{PHOTO}", history.read(entry["id"], PHOTO)
    yield f"{entry['id']}.xml", ElementTree.tostring(root)


def _folder_name(text: str) -> str:
    """One visible folder on any system. Distinct names stay distinct."""
    escaped = re.sub(r'[\x00-\x1f\x7f%/\\:*?"<>|]| $', lambda match: quote(match[0], safe=""), text)
    return re.sub(r"^\.|\.$", "%2E", escaped)
