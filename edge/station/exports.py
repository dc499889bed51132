"""What leaves the history for other programs: its rows, and a training folder."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import IO
from urllib.parse import quote
from xml.etree import ElementTree

from ..images import ImageError, decode_image
from ..journal.lots import csv_text
from .entry import Entry, standing
from .history import History
from .photos import KEPT_PX, OTHER_SIDE, PHOTO, NotKept, PhotoFolder, jpeg_within

HEADING = ["time", "lot", "product", "grade", "model_grade", "score", "unsure", "corrected", "refused", "id", "photo"]
HEADING += ["void", "lot_id", "changed", "changed_by"]
ROW_END = csv.excel.lineterminator
CROP_MARGIN = 0.25  # of a box: training finds the item again, and needs some table around it


@lru_cache(4096, typed=True)
def cells(*values: object) -> str:
    """A stretch of a CSV row. A tray's rows share most of theirs, and guarding each cell anew is slow."""
    return csv_text([values]).removesuffix(ROW_END)


def measure_names(history: History, lot_id: str | None) -> list[str]:
    measured = history.entries(lot_id, having="measures")
    return sorted({name for entry in measured for item in entry["items"] for name in item["measures"]})


def history_csv(history: History, lot_id: str | None) -> Iterator[str]:
    """One row for each item or refusal, oldest first. A void item has no `grade`, so the rows sum to the totals."""
    names = measure_names(history, lot_id)
    yield cells(*HEADING, *names) + ROW_END
    for entry in history.entries(lot_id):
        head = cells(entry["time"], entry["lot"], entry["product"])
        photo = f"{entry['id']}.{PHOTO}" if entry["id"] in history.photos else None
        last = {change["item"]: place for place, change in enumerate(entry["changes"])}
        for i, (item, now) in enumerate(zip(entry["items"], standing(entry), strict=True)):
            change = entry["changes"][at] if last and (at := max(last.get(None, -1), last.get(i, -1))) >= 0 else None
            grade = cells(None if now.void else now.label, item["label"])
            doubt = cells(now.unsure, i in entry["corrected"], None)
            changed = (change["time"], change["by"]) if change else (None, None)
            tail = cells(photo, now.void, entry["lot_id"], *changed, *map(item["measures"].get, names))
            yield f"{head},{grade},{item['score']},{doubt},{cells(item['id'])},{tail}{ROW_END}"
        if not entry["items"]:
            refusal = [entry["reason_code"], None, photo, entry["void"], entry["lot_id"], None, None]
            yield f"{head},{cells(*[None] * 5, *refusal, *[None] * len(names))}{ROW_END}"


def write_training_zip(history: History, file: IO[bytes]) -> None:
    """A folder for each product, as `edgesort train` and `edgesort eval` take it."""
    fruit: dict[str, list[list[str]]] = {}  # by folder: the recipe for fruit reads their grades from a sheet
    with zipfile.ZipFile(file, "w") as archive:
        for entry in history.entries(having="corrected"):
            with suppress(NotKept, ImageError):  # a damaged file must not keep the rest from the user
                folder = _folder_name(entry["product"])
                for name, data, label in (_boxed if entry["task"] == "detect" else _sorted)(history.photos, entry):
                    archive.writestr(f"{folder}/{name}", data)
                    if label and "defect_ratio" in entry["items"][0]["measures"]:
                        fruit.setdefault(folder, []).append([name.rpartition("/")[2].partition(".")[0], name, label])
        for folder, rows in fruit.items():
            sheet = io.StringIO()
            csv.writer(sheet).writerows([["fruit", "file", "grade"], *rows])
            archive.writestr(f"{folder}/grades.csv", sheet.getvalue())


def _sorted(photos: PhotoFolder, entry: Entry) -> Iterator[tuple[str, bytes, str | None]]:
    """Each corrected item, cut out, in the folder of its label."""
    photo = decode_image(photos.read(entry["id"], PHOTO))
    for index, label in entry["corrected"].items():
        if index in entry["void_items"]:
            continue
        item, stem = entry["items"][index], f"{_folder_name(label)}/{entry['id']}-{index + 1}"
        x1, y1, x2, y2 = item["box"]
        margin_px = 0 if "fat_ratio" in item["measures"] else CROP_MARGIN * min(x2 - x1, y2 - y1)  # meat is all item
        left, top = max(0, int(x1 - margin_px)), max(0, int(y1 - margin_px))
        crop = photo[top : max(top + 1, round(y2 + margin_px)), left : max(left + 1, round(x2 + margin_px))]
        yield f"{stem}.{PHOTO}", jpeg_within(crop, KEPT_PX), label
        if entry["sides"] > 1:
            yield f"{stem}.{OTHER_SIDE}", photos.read(entry["id"], OTHER_SIDE), label


def _boxed(photos: PhotoFolder, entry: Entry) -> Iterator[tuple[str, bytes, str | None]]:
    """The whole photo with every box, in Pascal VOC, since a detector learns what has no box as background."""
    root = ElementTree.Element("annotation")

    def add(parent: ElementTree.Element, tag: str, **fields: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, value in fields.items():
            ElementTree.SubElement(element, name).text = str(value)
        return element

    add(root, "size", width=entry["size_px"][0], height=entry["size_px"][1], depth=3)
    for item, now in zip(entry["items"], standing(entry), strict=True):
        x1, y1, x2, y2 = map(round, item["box"])
        if not now.void:
            add(add(root, "object", name=now.label), "bndbox", xmin=x1, ymin=y1, xmax=x2, ymax=y2)
    yield f"{entry['id']}.{PHOTO}", photos.read(entry["id"], PHOTO), None
    yield f"{entry['id']}.xml", ElementTree.tostring(root), None


def _folder_name(text: str) -> str:
    """One visible folder on any system. Distinct names stay distinct."""
    escaped = re.sub(r'[\x00-\x1f\x7f%/\\:*?"<>|]| $', lambda match: quote(match[0], safe=""), text)
    return re.sub(r"^\.|\.$", "%2E", escaped)
