"""Shifts, by the plant's clock."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import pairwise

Span = tuple[int, int]  # seconds since the epoch


def day_span(day: date, zone: tzinfo | None) -> Span:
    """With no `zone`, this machine's."""
    return _at(day, "00:00", zone), _at(day + timedelta(1), "00:00", zone)


def shifts_of(day: date, starts: Sequence[str], zone: tzinfo | None) -> list[Span]:
    """Those that lie wholly or partly in the day. Each lasts until the next starts."""
    first_s, last_s = day_span(day, zone)
    edges = sorted({_at(day + timedelta(days), start, zone) for days in (-1, 0, 1) for start in starts})
    return [(start_s, end_s) for start_s, end_s in pairwise(edges) if end_s > first_s and start_s < last_s]


def shift_at(epoch_s: float, starts: Sequence[str], zone: tzinfo | None) -> Span:
    return next(
        span for span in shifts_of(datetime.fromtimestamp(epoch_s, zone).date(), starts, zone) if span[1] > epoch_s
    )


def _at(day: date, clock: str, zone: tzinfo | None) -> int:
    return round(datetime.combine(day, time.fromisoformat(clock), zone).timestamp())
