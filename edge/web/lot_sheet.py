"""What a buyer hands to a supplier: a lot's sheet to print or send, and spreadsheets in words."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from ..clock import utc_text
from ..journal.lots import Lot, csv_text
from ..station.entry import Entry, EntryChange, Standing, counted, number_of, standing
from ..station.exports import ROW_END, cells, measure_names
from ..station.history import History
from .app import STATIC
from .reader import SheetReader

if TYPE_CHECKING:
    from jinja2 import Template

Counts = Counter[tuple[str | None, str, bool]]  # by product, label and doubt


@cache
def _template() -> "Template":
    from jinja2 import StrictUndefined, Template  # loaded with the first sheet, and not as the unit starts

    text = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template: Template = Template(
        text, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return template


def sheet_html(history: History, lot_id: str, unit: str, reader: SheetReader, query: str | None) -> str:
    """With `query`, it has buttons whose links carry that. Without, it needs no other file, and can be sent."""
    with history.lock:  # so that the rows are those that the totals count
        lot, entries, departed = history.lot(lot_id), list(history.entries(lot_id)), history.departed(lot_id)
    graded, now = [entry for entry in entries if entry["items"]], utc_text(time.time())
    changes = [change for entry in (*graded, *departed) for change in _changes(lot, entry, reader)]
    return _template().render(
        reader=reader,
        t=reader.t,
        lot=lot,
        unit=unit,
        now=now,
        query=query,
        style=None if query is not None else (STATIC / "lot-sheet.css").read_text(encoding="utf-8"),
        products=[_product(product, rows, graded, reader) for product, rows in _totals(lot, reader).items()],
        rowless=lot["items"] - sum(counted(entry).total() for entry in graded),
        refused=len(entries) - len(graded),
        changes=sorted(changes, key=lambda change: change["time"]),
        photos=[_photo(entry, reader) for entry in graded],
    )


def items_csv(history: History, lot_id: str | None, reader: SheetReader) -> Iterator[str]:
    """One row for each item, with its grade as the totals count it."""
    names, t = measure_names(history, lot_id), reader.t
    heading = [t("photoNumber"), t("itemNumber"), _time_heading("time", reader), t("lot"), t("product")]
    heading += [t("gradeColumn"), t("counted"), t("modelsGrade"), f"{t('confidence')} (%)"]
    heading += [reader.measure(name) + " (%)" * _is_share(name) for name in names] + [t("gradedBy"), t("changes")]

    @cache
    def grades(product: str, label: str, now: Standing) -> str:
        grade = t("voided") if now.void else t("unsure") if now.unsure else reader.grade(product, now.label)
        return cells(grade, int(not now.void), reader.grade(product, label))

    yield cells(*heading) + ROW_END
    for entry in history.entries(lot_id):
        product, number = entry["product"], number_of(entry["id"])
        head = cells(reader.local(entry["time"]), entry["lot"], reader.product(product))
        changes = [
            (each["item"], f"{_wording(entry, each, reader)} ({each['by'] or '?'}, {reader.local(each['time'])})")
            for each in entry["changes"]
        ]
        plain = cells(*[None] * len(names), entry.get("by"), "")
        for i, (item, now) in enumerate(zip(entry["items"], standing(entry), strict=True)):
            tail = plain
            if changes or item["measures"]:
                measures = [_in_units(name, item["measures"].get(name)) for name in names]
                tail = cells(*measures, entry.get("by"), "; ".join(text for of, text in changes if of in (None, i)))
            grade = f"{grades(product, item['label'], now)},{round(100 * item['score'], 1)}"
            yield f"{number},{i + 1},{head},{grade},{tail}{ROW_END}"


def totals_csv(lots: Iterable[Lot], reader: SheetReader) -> str:
    """One row for each grade of each lot."""
    t = reader.t
    heading = [t("lot"), _time_heading("started", reader), _time_heading("ended", reader), t("product")]
    rows: list[list[object]] = [[*heading, t("gradeColumn"), t("count"), f"{t('share')} (%)"]]
    for lot in lots:
        head = [lot["name"], reader.local(lot["started"]), lot["ended"] and reader.local(lot["ended"])]
        totals = _totals(lot, reader).items()
        rows += [[*head, reader.product(product), *row] for product, its in totals for row in its] or [
            [*head, None, None, 0, None]
        ]
    return csv_text(rows)


def _time_heading(key: str, reader: SheetReader) -> str:
    return f"{reader.t(key)} ({reader.zone(utc_text(time.time()))})"


def _is_share(measure: str) -> bool:
    return measure.endswith("_ratio")


def _in_units(measure: str, value: float | None) -> float | None:
    return round(100 * value, 3) if value is not None and _is_share(measure) else value


def _in_order(counts: Counts, product: str, reader: SheetReader) -> list[tuple[str, int]]:
    """In the order of the scale. An unsure item has no grade yet, so they come last, and together."""
    places = {label: place for place, label in enumerate(reader.labels(product))}
    sure = [(label, count) for (its, label, unsure), count in counts.items() if its == product and not unsure]
    rows = [
        (reader.grade(product, label), count)
        for label, count in sorted(sure, key=lambda row: places.get(row[0], math.inf))
    ]
    unsure_count = sum(count for (its, _, unsure), count in counts.items() if its == product and unsure)
    return rows + [(reader.t("unsure"), unsure_count)] * bool(unsure_count)


def _totals(lot: Lot, reader: SheetReader) -> dict[str, list[tuple[str, int, float]]]:
    """By product: each grade, its count and its share."""
    counts = Counter({(total["product"], total["label"], total["unsure"]): total["items"] for total in lot["totals"]})
    totals = {}
    for product in dict.fromkeys(product or "" for product, _, _ in counts):
        rows = _in_order(counts, product, reader)
        total = sum(count for _, count in rows)
        # Halves go up, as on the page.
        totals[product] = [(grade, count, math.floor(1000 * count / total + 0.5) / 10) for grade, count in rows]
    return totals


def _product(product: str, rows: list[Any], entries: list[Entry], reader: SheetReader) -> dict[str, Any]:
    entries = [entry for entry in entries if entry["product"] == product and counted(entry)]
    measured: dict[str, list[float]] = {}
    for entry in [entry for entry in entries if entry["items"][0]["measures"]]:
        for item, now in zip(entry["items"], standing(entry), strict=True):
            for name in filter(_is_share, () if now.void else item["measures"]):
                measured.setdefault(name, []).append(item["measures"][name])
    notes = [reader.scale(product)]
    for limits in {tuple(entry["limits"]): None for entry in entries if "limits" in entry}:
        bands = [
            reader.t("upTo", grade=reader.grade(product, label), limit=f"{100 * limit:g}%")
            for label, limit in zip(reader.labels(product), limits, strict=False)
        ]
        notes.append(reader.t("limitsAre", limits=reader.t("comma").join(bands)))
    for name, values in measured.items():
        notes.append(reader.t("meanIs", measure=reader.measure(name), mean=f"{fmean(values):.2%}", count=len(values)))
    name = reader.product(product)
    return {"name": name, "rows": rows, "count": sum(row[1] for row in rows), "notes": list(filter(None, notes))}


def _photo(entry: Entry, reader: SheetReader) -> dict[str, Any]:
    product, items, t = entry["product"], entry["items"], reader.t
    rows = _in_order(counted(entry), product, reader)
    grades = t("comma").join(f"{name} \N{MULTIPLICATION SIGN} {count}" if items[1:] else name for name, count in rows)
    ratios = [] if items[1:] else [each for each in items[0]["measures"].items() if _is_share(each[0])]
    notes = [f"{reader.measure(name)} {value:.2%}" for name, value in ratios] + [t("corrected")] * bool(
        entry["corrected"]
    )
    return {
        "number": number_of(entry["id"]),
        "time": entry["time"],
        "product": reader.product(product),
        "grades": grades or t("voided"),
        "notes": t("comma").join(notes),
        "void": not rows,
    }


def _changes(lot: Lot, entry: Entry, reader: SheetReader) -> Iterator[dict[str, Any]]:
    """While a photo was elsewhere, its changes and that lot's name are another supplier's business."""
    places = [*(change["from_lot"] for change in entry["changes"]), entry["lot_id"]]
    for change, (before, after) in zip(entry["changes"], pairwise(places), strict=True):
        if lot["id"] in (before, after):
            what = _wording(entry, change, reader) if after == lot["id"] else reader.t("movedOut")
            late = bool(lot["ended"] and change["time"] > lot["ended"])
            yield {**change, "number": number_of(entry["id"]), "what": what, "late": late}


def _wording(entry: Entry, change: EntryChange, reader: SheetReader) -> str:
    if change["action"] == "move":
        return reader.t("movedIn")
    was, now = (reader.grade(entry["product"], label or "") for label in (change["was"], change["now"]))
    what = reader.word("changes", change["action"], was=was, now=now)
    several = change["item"] is not None and entry["items"][1:]
    return reader.t("ofItem", number=(change["item"] or 0) + 1, what=what) if several else what
