"""Boxes in a CSV file, one a row. Its headings tell the columns apart or, without them, what fits the photos."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..spreadsheet import Row, ways_to_split
from .formats import blaming
from .photo import Annotations, Shape, named_in, stated_size

log = logging.getLogger(__name__)

Sizes = Callable[[Path], list[tuple[int, int]]]  # of the photo of that name, each way up; none if there is no photo

# Without case, spaces and signs. Of two that a file has, the earlier counts.
HEADINGS = {
    "file": "filename file filepath imagepath imagefile imagename imgpath imgname image img path photo imageid",
    "label": "classname labelname categoryname class label category species name classid categoryid",
    "subset": "split subset set",
    "angle": "rotation angle",
    "x1": "xmin minx x0 x1 xtl left",
    "y1": "ymin miny y0 y1 ytl top",
    "x2": "xmax maxx x2 xbr right",
    "y2": "ymax maxy y2 ybr bottom",
    "x": "x bboxx",
    "y": "y bboxy",
    "cx": "xcenter xcentre centerx centrex cx xc",
    "cy": "ycenter ycentre centery centrey cy yc",
    "w": "bboxwidth bboxw boxwidth w width",
    "h": "bboxheight bboxh boxheight h height",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
}
CORNERS, SIDES, FROM_CORNER, FROM_CENTRE = "x1 y1 x2 y2", "x1 x2 y1 y2", "x1 y1 w h", "cx cy w h"
UNSAID = "x y w h"  # from the corner or from the centre
MIN_FITTING = 0.9  # of the rows, for an order of columns to be believed
SLACK = 0.01  # of a photo's side, that a box may stick out
ADD_HEADINGS = "give the columns headings, such as file,x1,y1,x2,y2,label or file,left,top,width,height,label"


class _Columns(NamedTuple):
    named: dict[str, int]
    box: list[int]
    orders: list[str]  # what those four may mean
    cells: int  # in a whole row


def read_table(path: Path, sizes: Sizes) -> list[Annotations]:
    """No sheet, unless rows hold a photo's name and four numbers."""
    for delimiter, rows in ways_to_split(path):
        table = _BoxTable(path, rows, delimiter != ",", sizes)
        if found := table.by_headings() or table.by_content():
            return table.sheets(*found)
    return []


class _BoxTable:
    def __init__(self, path: Path, rows: list[Row], decimal_comma: bool, sizes: Sizes) -> None:
        self._path, self._decimal_comma, self._sizes = path, decimal_comma, sizes
        self._rows = [row for row in rows if any(row.cells)]

    def by_headings(self) -> tuple[_Columns, list[Row]] | None:
        for number, (place, header) in enumerate(self._rows):
            if columns := _headed(header):
                with blaming(place):
                    if missing := [name for name in ("file", "label") if name not in columns.named]:
                        raise ValueError(f"no column is headed {missing[0]}; {ADD_HEADINGS}")
                return columns, [row for row in self._rows[number + 1 :] if row.cells != header]
        return None

    def by_content(self) -> tuple[_Columns, list[Row]] | None:
        for place, cells in self._rows:
            numbers = [index for index, cell in enumerate(cells) if self._is_number(cell)]
            words = [index for index, cell in enumerate(cells) if cell and index not in numbers]
            file = next((index for index in words if self._sizes(self._named(cells[index]))), None)
            if file is None or len(numbers) < 4:
                continue
            named = {"file": file, "label": next((index for index in words if index != file), -1)}
            for pair in (numbers[:2], numbers[-2:]) if len(numbers) == 6 else ():
                if tuple(self._number(cells[index]) for index in pair) in self._sizes(self._named(cells[file])):
                    named["width"], named["height"] = pair
            numbers = [index for index in numbers if index not in named.values()]
            if len(numbers) == 5 and 0 < self._number(cells[numbers[4]]) <= 1 < self._number(cells[numbers[3]]):
                numbers.pop()  # a score
            with blaming(place):
                if (len(numbers), len(words)) != (4, 2):
                    raise ValueError(f"can't tell which cells are the box and the label; {ADD_HEADINGS}")
            rows = [
                row
                for row in self._rows
                if any(map(self._is_number, row.cells)) or self._sizes(self._named(_cell(row, file)))
            ]
            return _Columns(named, numbers, [CORNERS, SIDES, UNSAID], len(cells)), rows
        return None

    def sheets(self, columns: _Columns, rows: list[Row]) -> list[Annotations]:
        cells = [{name: _cell(row, index) for name, index in columns.named.items()} for row in rows]
        values = np.full((len(rows), 4), np.nan)
        for row, named, box in zip(rows, cells, values, strict=True):
            with blaming(row.place):
                box[:] = self._box(row, named, columns)
        pictures = [self._named(named["file"]) for named in cells]
        relative = not (np.abs(values) > 1.5).any()
        with blaming(self._path):
            boxes = _as_corners(values, self._order(columns.orders, values, pictures, relative))
        shapes = defaultdict(list)
        sheets = {}
        for row, named, picture, box in zip(rows, cells, pictures, boxes, strict=True):
            with blaming(row.place):
                if not np.isnan(box).any():
                    shapes[picture].append(Shape.from_box(named["label"], *box))
                stated = [self._number(named.get(side) or "0") for side in ("width", "height")]
                # Beside corners, `width` and `height` are the photo's in some tools, and the box's in others.
                size_px = None if np.allclose(stated, abs(box[2:] - box[:2]), atol=1.01) else stated_size(*stated)
                sheets[picture] = Annotations(
                    picture, shapes[picture], size_px, relative, subset=named.get("subset", "")
                )
        return list(sheets.values())

    def _box(self, row: Row, named: dict[str, str], columns: _Columns) -> list[float]:
        """NaN for a row that only names a photo, which then has no item."""
        texts = [_cell(row, index) for index in columns.box]
        if not named["file"]:
            raise ValueError("names no photo; fill that in, or delete the row")
        if not named["label"] and not any(texts):
            return [np.nan] * 4
        if not (named["label"] and all(texts)):
            raise ValueError("a box needs a label and four numbers; fill them in, or delete the row")
        if any(row.cells[columns.cells :]):
            raise ValueError("has more cells than it should; with decimal commas, separate cells by semicolons")
        if self._number(named.get("angle") or "0"):
            raise ValueError("a table does not say how its angles turn; export turned boxes as CVAT XML or COCO")
        return [self._number(text) for text in texts]

    def _order(self, orders: list[str], values: np.ndarray, pictures: list[Path], relative: bool) -> str:
        if orders != [UNSAID] and len(orders) == 1:
            return orders[0]
        sizes = [(self._sizes(picture), box) for picture, box in zip(pictures, values, strict=True)]
        known = [([(1, 1)] if relative else ways, box) for ways, box in sizes if ways and not np.isnan(box).any()]

        def fitting(order: str) -> float:
            return sum(_fits(_as_corners(box[None], order)[0], ways) for ways, box in known) / max(1, len(known))

        # Where both fit, custom decides: YOLO's shares are from the centre, and COCO's pixels from the corner.
        sized = max((FROM_CENTRE, FROM_CORNER) if relative else (FROM_CORNER, FROM_CENTRE), key=fitting)
        best, *others = sorted((sized if order == UNSAID else order for order in orders), key=fitting, reverse=True)
        if others and (fitting(best) < MIN_FITTING or fitting(best) == fitting(others[0])):
            raise ValueError(f"can't tell from the photos' sizes what the four numbers mean; {ADD_HEADINGS}")
        log.info("%s: took the boxes as %s; if they are not, %s", self._path, best, ADD_HEADINGS)
        return best

    def _named(self, name: str) -> Path:
        return named_in(self._path, name)

    def _is_number(self, text: str) -> bool:
        mark = "[.,]" if self._decimal_comma else r"\."
        return bool(re.fullmatch(rf"[-+]?(\d+{mark}?\d*|{mark}\d+)([eE][-+]?\d+)?", text))

    def _number(self, text: str) -> float:
        if not self._is_number(text):
            raise ValueError(f"{text!r} is not a plain number")
        return float(text.replace(",", "."))


def _headed(header: list[str]) -> _Columns | None:
    words = [re.sub(r"\(.*\)|\[.*\]|[\W_]+|px$", "", cell.lower()) for cell in header]
    if {"x0", "x1"} <= set(words) and "x2" not in words:  # its corners are numbered from 0
        words = [{"x1": "x2", "y1": "y2"}.get(word, word) for word in words]
    found = {
        name: words.index(word)
        for name, spellings in HEADINGS.items()
        if (word := next((each for each in spellings.split() if each in words), None))
    }
    order = next((each for each in (CORNERS, FROM_CORNER, FROM_CENTRE, UNSAID) if found.keys() >= {*each.split()}), "")
    if not order:
        return None
    box = [found[name] for name in order.split()]
    if "file" not in found and "name" in words:
        found["file"] = words.index("name")
    named: dict[str, int] = {name: found[name] for name in ("file", "subset", "angle") if name in found}
    if found.get("label") not in (None, found.get("file")):
        named["label"] = found["label"]
    named |= {side: found[side] for side in ("width", "height") if side in found and found[side] not in box}
    return _Columns(named, box, [order], len(header))


def _cell(row: Row, index: int) -> str:
    return row.cells[index] if index < len(row.cells) else ""


def _as_corners(values: np.ndarray, order: str) -> np.ndarray:
    first, second = values[:, :2], values[:, 2:]
    if order == FROM_CORNER:
        return np.c_[first, first + second]
    if order == FROM_CENTRE:
        return np.c_[first - second / 2, first + second / 2]
    return values[:, [0, 2, 1, 3]] if order == SIDES else values


def _fits(box: np.ndarray, sizes: list[tuple[int, int]]) -> bool:
    inside = any((np.abs(box / (size * 2) - 0.5) <= 0.5 + SLACK).all() for size in sizes)
    return inside and bool((box[2:] > box[:2]).all())
