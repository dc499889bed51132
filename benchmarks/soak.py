"""`python -m benchmarks soak`: the simulated line for a long time, with its journal on."""

import csv
import json
import os
import threading
import time
from collections import Counter

import click

from edge.cli.run import sort
from edge.cli.terminal import summary
from edge.files import temporary_state
from edge.line.assemble import Options, open_line
from edge.settings import LineSettings
from edge.simulator.belt import DrawnBelt, DrawnCamera
from edge.simulator.line import SPEED_MM_S, line_values
from edge.simulator.motion import RAMP, Ramps
from edge.simulator.outcome import blown_off, match
from edge.sorting.belt import Position, TrackedBelt
from edge.sorting.valves import Pulse

from .process import resident_mb

RATE = 80  # kernels a second
SAMPLES = 10


class _LiveEncoder(TrackedBelt):
    """Learns of each edge only after it has happened."""

    def __init__(self, motion: Ramps) -> None:
        super().__init__([(0.0, 0.0)])
        self._motion, self._known_s, self._lock = motion, 0.0, threading.Lock()

    def position(self, at_s: float) -> Position:
        with self._lock:
            if at_s > self._known_s:
                self.extend(self._motion.edges(self._known_s, at_s))
                self._known_s = at_s
        return super().position(at_s)


@click.command()
@click.option("--minutes", type=click.FloatRange(0.1, 120), default=20, show_default=True)
@click.option("--fast", is_flag=True, help="On a virtual clock: it counts alarms, but says nothing of lateness.")
def soak(minutes: float, fast: bool) -> None:
    """Sort drawn kernels on a belt with an encoder, whose speed swings by 30% and which stops every 7 s."""
    seconds = 60 * minutes
    motion = Ramps(SPEED_MM_S, seconds + 60)
    belt = DrawnBelt(round(seconds * RATE), 150, motion.travel_mm(seconds) - 400)
    values, memory_mb = line_values(), []
    values["belt"]["speed_mm_s"] = SPEED_MM_S * (1 + RAMP)
    settings = LineSettings.model_validate(values)

    def sample() -> None:
        for _ in range(SAMPLES):
            time.sleep(0.99 * seconds / SAMPLES)
            memory_mb.append(round(resident_mb(os.getpid())))

    with temporary_state() as scratch:
        # The results go to files, so that keeping them does not look like a leak.
        items_file, pulses_file = scratch / "items", scratch / "pulses"
        camera, options = (
            DrawnCamera(belt, motion.travel_mm, seconds),
            Options(items_file, pulses_file, scratch / "alarms", fast=fast),
        )
        with open_line(settings, scratch / "line.toml", options, [camera], _LiveEncoder(motion)) as line:
            threading.Thread(target=sample, daemon=True).start()
            stats, _ = sort(line)
        items = [json.loads(text) for text in items_file.read_text().splitlines()]
        alarms = [json.loads(text) for text in (scratch / "alarms").read_text().splitlines()]
        rows = csv.reader(pulses_file.read_text().splitlines()[1:])
        pulses = [Pulse(pin, float(on_s), float(off_s)) for pin, on_s, off_s in rows]
    found, blown = match(belt.kernels, items), blown_off(belt, settings.ejector[0], pulses, motion.travel_mm)
    aimed = [hit for item, hit in zip(found, blown, strict=True) if item and item["ejector"]]
    count = sum(item is not None for item in found)
    print(summary(stats))
    print(
        f"{len(found)} kernels: {count} found, {len(items) - count} extra; {sum(aimed)} of {len(aimed)} aimed ones hit"
    )
    print(
        f"{sum(alarm['fault'] for alarm in alarms)} faults; alarms: {dict(Counter(alarm['code'] for alarm in alarms))}"
    )
    print(f"memory in MB, the simulator's included, at each tenth of the run: {memory_mb}")
