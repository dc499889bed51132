"""`edgesort bench line`: how fast a recording can be sorted here, and which stage sets the pace."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path

import click

from edge.capture.views import View
from edge.errors import EdgesortError
from edge.images import Image
from edge.inference.runner import Outputs, Runner
from edge.line.assemble import Options, open_line
from edge.line.layout import FASTEST_DECISION_S
from edge.line.line import Line
from edge.settings import load_settings
from edge.sorting.tracking import counter_for

LINE_TOML = click.Path(dir_okay=False, path_type=Path)
MAX_VIEWS = 40  # held in memory at once


def unpaced(path: Path) -> AbstractContextManager[Line]:
    """The file's line on a virtual clock and mock pins, whatever pins it names."""
    settings = load_settings(path)
    if settings.camera.live:
        raise EdgesortError(f"{path}: needs a recording; make one with `edgesort run --record`, and name it as source")
    return open_line(settings.with_mock_pins(), path, Options(fast=True))


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=LINE_TOML)
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def line(line_toml: Path, rounds: int) -> None:
    """Find the top belt speed and item rate for LINE.toml's recording, pack and geometry on this board."""
    took_s = float("inf")
    for _ in range(rounds):
        with unpaced(line_toml) as running:
            start_s = time.perf_counter()
            items = running.run()["items"]
            took_s = min(took_s, time.perf_counter() - start_s)
    if not running.latest:
        raise EdgesortError(f"{line_toml}: no frame of the recording could be inspected")
    belt_mm = running.latest.view.end_mm
    print(f"{items} items on {belt_mm / 1000:.1f} m of belt in {took_s:.3f} s: {items / took_s:,.0f} items a second")
    with unpaced(line_toml) as running, unpaced(line_toml) as fresh:
        stages_s, staged_mm = _stages(running, fresh)
    for stage, seconds in stages_s.items():
        print(f"  {stage:22} {1e6 * seconds / staged_mm:8.1f} ms a metre")
    slowest = max(stages_s, key=lambda stage: stages_s[stage])
    limits = {f"computing, most of all {slowest}": belt_mm / took_s, **_geometry_limits(running)}
    for cause, speed in limits.items():
        print(f"up to {speed:8,.0f} mm/s: {cause}")
    cause = min(limits, key=lambda each: limits[each])
    rate = limits[cause] * items / belt_mm
    print(f"top speed at this loading: {limits[cause]:,.0f} mm/s, {rate:,.0f} items a second; the limit is {cause}")


class _Timed:
    def __init__(self, runner: Runner) -> None:
        self._runner, self.backend, self.took_s = runner, runner.backend, 0.0

    def close(self) -> None:
        self._runner.close()

    def run(self, images: Image) -> Outputs:
        start_s = time.perf_counter()
        outputs = self._runner.run(images)
        self.took_s += time.perf_counter() - start_s
        return outputs


def _views(running: Line) -> Iterator[View]:
    source, _, viewer = running.feed.rigs[0]
    for frame in source.frames(0):
        yield from (event for event in viewer.add(frame) if isinstance(event, View) and not event.glance)
    yield from (event for event in viewer.finish() if isinstance(event, View) and not event.glance)


def _stages(running: Line, fresh: Line) -> tuple[dict[str, float], float]:
    """The first camera's work in seconds, one stage after the other so that none slows another; and its belt.

    `fresh` is the same line again, since a video plays only once.
    """
    inspector, geometry = running.feed.inspector, running.feed.rigs[0].geometry
    start_s = time.perf_counter()
    deque(islice(_views(running), MAX_VIEWS), maxlen=1)  # not kept, since a line reuses their memory
    reading_s, views = time.perf_counter() - start_s, list(islice(_views(fresh), MAX_VIEWS))
    read_s = time.perf_counter()
    inspector.task.runner, counter = (runner := _Timed(inspector.task.runner)), counter_for(geometry)
    for view in views:
        inspector.inspect(0, view, counter)
    finding_s = time.perf_counter() - read_s - runner.took_s
    stages_s = {"reading frames": reading_s, "finding and cropping": finding_s, "the model": runner.took_s}
    return stages_s, views[-1].end_mm - views[0].start_mm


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
