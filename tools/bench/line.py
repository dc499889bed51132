"""`edgesort bench line`: how fast a recording can be sorted here, and which stage sets the pace."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import click

from edge.capture.frame import Frame, Source
from edge.capture.views import View
from edge.control.line_unit import LineUnit
from edge.errors import EdgesortError
from edge.files import temporary_state
from edge.line.assemble import Options, open_line
from edge.line.inspections import Inspections
from edge.line.layout import FASTEST_DECISION_S
from edge.line.line import Line
from edge.settings import load_settings

LINE_TOML = click.Path(dir_okay=False, path_type=Path)
HELD_BYTES = 400 << 20  # of each camera's frames


class Pace(NamedTuple):
    took_s: float
    items: int
    belt_mm: float
    aiming_s: float  # the CPU time of the line's own thread

    def __str__(self) -> str:
        rate = self.items / self.took_s
        return f"{self.items} items on {self.belt_mm / 1000:.1f} m in {self.took_s:.3f} s: {rate:,.0f} items a second"


class Decoded:
    """The start of a recording, in memory. A camera's frames need no decoding either."""

    def __init__(self, source: Source, until_s: float) -> None:
        self.shape, self.period_s = source.shape, source.period_s
        self._frames = [_loaded(frame) for frame in takewhile(lambda each: each.capture_s <= until_s, source.frames(0))]

    def frames(self, origin_s: float) -> Iterator[Frame]:
        return iter(self._frames)

    def close(self) -> None:
        pass


@contextmanager
def unpaced(path: Path, decoded: list[Decoded] | None = None) -> Iterator[Line]:
    """The file's line on a virtual clock and mock pins, whatever pins it names."""
    settings = load_settings(path)
    if settings.camera.live:
        raise EdgesortError(f"{path}: needs a recording; make one with `edgesort run --record`, and name it as source")
    with open_line(settings.with_mock_pins(), path, Options(fast=True)) as running:
        for camera, source in enumerate(decoded or ()):
            running.feed.rigs[camera] = running.feed.rigs[camera]._replace(source=source)
        yield running


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=LINE_TOML)
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def line(line_toml: Path, rounds: int) -> None:
    """Find the top belt speed and item rate for LINE.toml's recording, pack and geometry on this board."""
    print(f"the recording, read and decoded: {min(_pace(line_toml) for _ in range(rounds))}")
    with unpaced(line_toml) as running:
        sources = [rig.source for rig in running.feed.rigs]
        until_s = min(each.period_s * max(4, HELD_BYTES // (3 * each.shape[0] * each.shape[1])) for each in sources)
        decoded = [Decoded(source, until_s) for source in sources]
    pace = min(_pace(line_toml, decoded) for _ in range(rounds))
    print(f"its start, from memory as from a camera: {pace}")
    with unpaced(line_toml, decoded) as running:
        stages_s = _stages_s(running) | {"aiming and records": pace.aiming_s}
    for stage, seconds in stages_s.items():
        print(f"  {stage:22} {1e6 * seconds / pace.belt_mm:8.1f} ms a metre")
    cores, slowest = len(os.sched_getaffinity(0)), max(stages_s, key=lambda stage: stages_s[stage])
    computing = f"computing on {cores} core{'s' * (cores > 1)}, most of all {slowest}"
    limits = {computing: pace.belt_mm / pace.took_s, **_geometry_limits(running)}
    for cause, speed in limits.items():
        print(f"up to {speed:8,.0f} mm/s: {cause}")
    cause = min(limits, key=lambda each: limits[each])
    rate = limits[cause] * pace.items / pace.belt_mm
    print(f"top speed at this loading: {limits[cause]:,.0f} mm/s, {rate:,.0f} items a second; the limit is {cause}")


def _loaded(frame: Frame) -> Frame:
    try:
        return Frame.of(frame.capture_s, frame.load(), frame.travel_mm)
    except EdgesortError as error:
        return Frame.of(frame.capture_s, error, frame.travel_mm)


def _pace(path: Path, decoded: list[Decoded] | None = None) -> Pace:
    """With a journal of its own. No broker, page or PLC hears of it."""
    with temporary_state(), unpaced(path, decoded) as running:
        LineUnit(running, path.parent).start()
        start_s, cpu_s = time.perf_counter(), time.thread_time()
        items = running.run()["items"]
        took_s, cpu_s = time.perf_counter() - start_s, time.thread_time() - cpu_s
    if not running.latest:
        raise EdgesortError(f"{path}: no frame of the recording could be inspected")
    return Pace(took_s, items, running.latest.view.end_mm, cpu_s)


def _stages_s(running: Line) -> dict[str, float]:
    """All cameras' work, one stage after another so that none slows the next."""
    feed, stages_s = running.feed, dict.fromkeys(["following the belt", "finding and checking", "the model"], 0.0)

    @contextmanager
    def timed(stage: str) -> Iterator[None]:
        start_s = time.perf_counter()
        yield
        stages_s[stage] += time.perf_counter() - start_s

    for runner in (feed.inspector.task.runner, *feed.inspector.task.more):
        runner.run = timed("the model")(runner.run)  # type: ignore[method-assign]
    inspections = Inspections(feed.inspector.geometries, running.settings.checks)
    for camera, (source, _, viewer) in enumerate(feed.rigs):
        for frame in source.frames(0):
            with timed("following the belt"):
                views = [event for event in viewer.add(frame) if isinstance(event, View)]
            for view in views:
                with timed("finding and checking"):
                    inspections.begin(feed.inspector, camera, view)
                    inspections.finish()
    stages_s["finding and checking"] -= stages_s["the model"]
    return stages_s


def _geometry_limits(running: Line) -> dict[str, float]:
    (source, geometry, _), settings = running.feed.rigs[0], running.settings
    area = settings.camera.kind == "area"
    limits = {"the camera's frame rate": geometry.step_mm / source.period_s} if area else {}
    strip_mm, wait_s = (0, source.period_s) if area else (source.shape[0] * geometry.mm_per_px, 0)
    if settings.ejector:
        limits["the distance to the nozzles"] = min(
            (each.distance_mm - strip_mm) / (wait_s + each.valve_delay_ms / 1000 + FASTEST_DECISION_S)
            for each in settings.ejector
        )
    return limits
