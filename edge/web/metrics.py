"""Prometheus metrics."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from ..control.unit import Unit
from ..journal.events import State, Stats

LINE_COUNTS = {
    "unsure": "Items that the model was unsure of.",
    "pulses": "Pulses fired.",
    "late_pulses": "Pulses that came late.",
    "missed_pulses": "Pulses too late to fire.",
    "limited_pulses": "Pulses cut short by a valve's limits.",
    "cancelled_pulses": "Pulses cancelled.",
    "bad_frames": "Frames that could not be used.",
    "dropped_views": "Views that inference had no time for.",
}


def counter(name: str, about: str, keys: list[str], counts: Mapping[Any, float]) -> Metric:
    """`counts` is keyed by a value for each of `keys`: in a tuple, unless there is one."""
    return _filled(CounterMetricFamily(f"edgesort_{name}", about, labels=keys), counts)


def gauge(name: str, about: str, keys: list[str], values: Mapping[Any, float]) -> Metric:
    return _filled(GaugeMetricFamily(f"edgesort_{name}", about, labels=keys), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[Any, float]) -> Metric:
    for key, value in dict(values).items():
        parts = key if isinstance(key, tuple) else [key]
        family.add_metric([str(part).lower() if isinstance(part, bool) else part for part in parts], value)
    return family


def unit_metrics(unit: Unit, healthy: bool) -> Iterator[Metric]:
    yield gauge("healthy", "1 while /healthz answers 200.", [], {(): healthy})
    yield gauge("state", "1 for the unit's state.", ["state"], {s: s == unit.state for s in get_args(State)})
    yield gauge("alarm", "Alarms that stand.", ["code", "fault"], {(a["code"], a["fault"]): 1 for a in unit.alarms})
    yield gauge("backlog_items", "Items that the broker has yet to take.", [], {(): unit.journal.backlog})


def line_metrics(stats: Stats) -> Iterator[Metric]:
    yield gauge("replay", "1 if the items come from a recording.", [], {(): stats["replay"]})
    yield counter("items", "Items sorted.", ["label"], stats["labels"])
    yield counter("ejected", "Items that an ejector's air met.", ["ejector"], stats["ejected"])
    yield counter("outcomes", "Items by what became of them.", ["outcome"], stats.get("outcomes", {}))
    values: Mapping[str, Any] = stats
    for name, about in LINE_COUNTS.items():
        yield counter(name, about, [], {(): values[name]})
    yield counter("unseen_meters", "Belt that passed unseen.", [], {(): stats["unseen_mm"] / 1000})
    for name, about, key in (
        ("belt_meters_per_second", "The belt's speed.", "speed_mm_s"),
        ("decision_seconds", "The longest from a capture to its decisions, in the last second.", "latency_ms"),
        ("pulse_lateness_p99_seconds", "The lateness that 99% of pulses are within.", "pulse_lateness_p99_ms"),
    ):
        yield gauge(name, about, [], {(): values[key] / 1000})
