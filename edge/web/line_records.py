"""A line's lots, shifts and reports, as the page asks for them."""

import time
from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any, Literal

from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..control.reports import Output, Reports
from ..control.unit import Unit
from ..errors import EdgesortError
from ..journal.lots import LOT_ID, MAX_NAME
from ..journal.shifts import day_span, shift_at, shifts_of
from ..packs.pack import Words
from ..strict import Table
from .app import attachment, post_route
from .asking import LocalQuery, read_query
from .line_report import ReportWriter
from .sheet import ReportSheet
from .words import page_words

PAGE_LOTS = 20
MAX_SPAN_S = 32 * 86_400
LAST_EPOCH_S = 2**33
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class DayQuery(LocalQuery):
    day: date | None = Field(default=None, ge=date(1970, 1, 3), le=date(2200, 1, 1))


class ReportQuery(LocalQuery):
    lot: str | None = Field(default=None, pattern=LOT_ID)
    start: int = Field(default=0, ge=0, le=LAST_EPOCH_S, multiple_of=60)
    end: int = Field(default=0, ge=0, le=LAST_EPOCH_S, multiple_of=60)
    language: Literal["en", "zh"] = "en"


class LineLotsQuery(Table):
    before: str | None = None
    named: str = Field(default="", max_length=MAX_NAME)


class WeighedSample(Table):
    product: str
    items: int = Field(ge=1, le=1_000_000)
    grams: float = Field(gt=0, le=1e9)


class LineRecords:
    def __init__(self, unit: Unit, pack_words: Callable[[], Mapping[str, Mapping[str, Words]]]) -> None:
        """`pack_words` are by pack, and then by language."""
        self._pack_words = pack_words
        self._unit, self._reports = unit, Reports(unit.journal, unit.replay)
        self._shifts = unit.settings.journal.shifts

    def routes(self) -> list[Route]:
        return [
            Route("/api/lots", self._lots),
            post_route("/api/weigh", WeighedSample, self._weigh),
            Route("/api/trend", self._trend),
            Route("/api/shifts", self._days_shifts),
            Route("/api/report", lambda request: JSONResponse(self._sheet(request).as_json())),
            Route("/api/report.xlsx", self._spreadsheet),
        ]

    def _lots(self, request: Request) -> Response:
        query = read_query(request, LineLotsQuery)
        return JSONResponse(list(map(_card, self._reports.of_lots(PAGE_LOTS, query.before, query.named))))

    def _weigh(self, sample: WeighedSample, _: Request) -> dict[str, Any]:
        return self._reports.weigh(sample.product, sample.items, sample.grams)._asdict()

    def _trend(self, request: Request) -> Response:
        now_s = time.time()
        start_s, end_s = shift_at(now_s, self._shifts, read_query(request, LocalQuery).tzinfo)
        minutes = self._reports.minutes(start_s, end_s)
        return JSONResponse({"start_s": start_s, "end_s": end_s, "now_s": now_s, "minutes": minutes})

    def _days_shifts(self, request: Request) -> Response:
        query = read_query(request, DayQuery)
        zone, now_s = query.tzinfo, time.time()
        day = query.day or datetime.fromtimestamp(now_s, zone).date()
        shifts = [
            {"start_s": start_s, "end_s": end_s, "current": end_s > now_s}
            | {"items": sum(minute["items"] for minute in self._reports.minutes(start_s, end_s))}
            for start_s, end_s in reversed(shifts_of(day, self._shifts, zone))
            if start_s <= now_s
        ]
        return JSONResponse({"day": day.isoformat(), "span_s": day_span(day, zone), "shifts": shifts})

    def _sheet(self, request: Request) -> ReportSheet:
        query, settings = read_query(request, ReportQuery), self._unit.settings
        if not query.lot and not 0 < query.end - query.start <= MAX_SPAN_S:
            raise EdgesortError(f"give a lot, or a start and an end that are at most {MAX_SPAN_S // 86_400} days apart")
        output = self._reports.of_lot(query.lot) if query.lot else self._reports.of_span(query.start, query.end)
        name = settings.unit if settings.site == "default" else f"{settings.site} / {settings.unit}"
        is_shift = not query.lot and shift_at(query.start, self._shifts, query.tzinfo) == (query.start, query.end)
        own = {pack: words[query.language] for pack, words in self._pack_words().items() if query.language in words}
        writer = ReportWriter(output, name, page_words(query.language), query.tzinfo, own)
        sheet = writer.sheet("shiftTitle" if is_shift else "spanTitle")
        if any(alarm["code"] == "journal" for alarm in self._unit.alarms):
            sheet.warnings.append(page_words(query.language)("unsaved"))
        return sheet

    def _spreadsheet(self, request: Request) -> Response:
        sheet = self._sheet(request)
        return Response(sheet.as_xlsx(), media_type=XLSX, headers=attachment(sheet.file_name))


def _card(output: Output) -> dict[str, Any]:
    figures = {"kg": output.amount().kg, "yield": output.yield_share}
    return {**dict(output.lot or {}), **figures, "lapses": [lapse._asdict() for lapse in output.lapses]}
