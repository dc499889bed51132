"""Reading a CSV file, as spreadsheets save one."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from edge.errors import EdgesortError

DELIMITERS = ",;\t|"
SUMMARIES = {"total", "sum", "mean", "average", "合计", "总计", "平均", "平均值"}


class Row(NamedTuple):
    place: str  # for a message
    cells: list[str]


def read_columns(path: Path, names: Sequence[str]) -> list[tuple[str, dict[str, str], dict[str, str]]]:
    """For each row under the header: its place for a message, and the cell and the heading under each of `names`.

    A heading matches if its first word is the name, so `Defect ratio (%)` is `defect`.
    Titles above the header, empty rows and other columns are passed over.
    """
    for _, rows in ways_to_split(path):
        for number, (place, header) in enumerate(rows):
            if columns := _columns(header, names, place):
                below = [row for row in rows[number + 1 :] if any(row.cells) and row.cells != header]
                return [_picked(*row, header, columns) for row in below]
    raise EdgesortError(f"{path}: found no header row with the columns {' and '.join(names)}")


def ways_to_split(path: Path) -> Iterator[tuple[str, list[Row]]]:
    """Each usual delimiter, with the rows that it gives."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise EdgesortError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise EdgesortError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"') from error
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [Row(f"{path}, line {reader.line_num}", [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise EdgesortError(f"{path}, line {reader.line_num}: {error}") from error
        yield delimiter, rows


def _columns(header: list[str], names: Sequence[str], place: str) -> dict[str, int] | None:
    words = [re.split(r"[\W_]+", cell.lower().lstrip("#% "))[0] for cell in header]
    if not all(name in words for name in names):
        return None
    if twice := [name for name in names if words.count(name) > 1]:
        raise EdgesortError(f"{place}: more than one heading starts with {twice[0]!r}; rename all but the one to use")
    return {name: words.index(name) for name in names}


def _picked(
    place: str, row: list[str], header: list[str], columns: dict[str, int]
) -> tuple[str, dict[str, str], dict[str, str]]:
    if any(row[len(header) :]):
        raise EdgesortError(f"{place}: more cells than headings; with decimal commas, separate cells by semicolons")
    if summary := next((cell for cell in row if cell.lower().rstrip(":") in SUMMARIES), None):
        raise EdgesortError(f"{place}: the row {summary!r} sums up the others; delete it")
    cells = {name: row[index] if index < len(row) else "" for name, index in columns.items()}
    if empty := [name for name, cell in cells.items() if not cell]:
        raise EdgesortError(f"{place}: nothing under {header[columns[empty[0]]]!r}; fill it in, or delete the row")
    return place, cells, {name: header[index] for name, index in columns.items()}
