"""A report as tables, which the page prints and a spreadsheet holds."""

import io
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

DAY_S = 86_400
EXCEL_FORMATS = {"count": "#,##0", "decimal": "#,##0.00", "share": "0.0%", "seconds": "[h]:mm:ss"}
EXCEL_TIME = "yyyy-mm-dd hh:mm:ss"
FIRST_COLUMN_CHARACTERS, COLUMN_CHARACTERS = 46, 20


class Quantity(NamedTuple):
    value: float | None  # None if it is not known
    kind: Literal["count", "decimal", "share", "seconds"]


Cell = str | datetime | Quantity


class SheetPart(NamedTuple):
    key: str
    title: str
    heading: list[str]
    rows: list[list[Cell]]
    note: str = ""


@dataclass
class ReportSheet:
    title: str
    facts: list[list[Cell]]  # each a name and a value
    headline: list[list[Cell]]
    parts: list[SheetPart]
    warnings: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        parts = [part._asdict() | {"rows": _texts(part.rows)} for part in self.parts]
        return vars(self) | {"facts": _texts(self.facts), "headline": _texts(self.headline), "parts": parts}

    def as_xlsx(self) -> bytes:
        """Figures are numbers, times are dates, and names are only ever text."""
        import xlsxwriter

        file = io.BytesIO()
        with xlsxwriter.Workbook(file, {"in_memory": True, "remove_timezone": True}) as book:
            page, bold = book.add_worksheet(), book.add_format({"bold": True})
            formats = {kind: book.add_format({"num_format": text}) for kind, text in EXCEL_FORMATS.items()}
            moment, ruled = book.add_format({"num_format": EXCEL_TIME}), book.add_format({"bottom": 1})
            lines: list[tuple[Any, Any]] = [([text], bold) for text in (self.title, *self.warnings)]
            lines += [(row, None) for row in (*self.facts, [], *self.headline)]
            for part in self.parts:
                lines += [([], None), ([part.title], bold), (part.heading if part.rows else [], ruled)]
                lines += [(row, None) for row in (*part.rows, *[[part.note]] * bool(part.note))]
            for y, (row, style) in enumerate(lines):
                for x, cell in enumerate(row):
                    if isinstance(cell, str):
                        page.write_string(y, x, cell, style)
                    elif isinstance(cell, datetime):
                        page.write_datetime(y, x, cell.replace(microsecond=0), moment)
                    elif cell.value is not None:
                        page.write_number(
                            y, x, cell.value / (DAY_S if cell.kind == "seconds" else 1), formats[cell.kind]
                        )
            page.set_column(0, 0, FIRST_COLUMN_CHARACTERS)
            page.set_column(1, 5, COLUMN_CHARACTERS)
            page.fit_to_pages(1, 0)
        return file.getvalue()

    @property
    def file_name(self) -> str:
        return re.sub(r"\W+", "-", self.title).strip("-")[:60] + ".xlsx"


def text_of(cell: Cell) -> str:
    match cell:
        case datetime():
            return f"{cell:%Y-%m-%d %H:%M:%S}"
        case Quantity(value=None):
            return "-"
        case Quantity(float() | int() as value, "seconds"):
            minutes, seconds = divmod(round(value), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case Quantity(float() | int() as value, "decimal"):
            return f"{value:,.{0 if value >= 1000 else 1 if value >= 10 else 2 if value >= 1 else 3}f}"
        case Quantity(value, kind):
            return format(value, ".1%" if kind == "share" else ",")
    return cell


def _texts(rows: list[list[Cell]]) -> list[list[str]]:
    return [list(map(text_of, row)) for row in rows]
