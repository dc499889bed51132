"""A simulated line on a virtual clock, and what came of it."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import tomli_w

from edge.capture.frame import Frame
from edge.journal.events import Listener
from edge.line.assemble import Options, open_line
from edge.line.inspector import Inspector
from edge.line.succession import geometry_for, settings_for
from edge.settings import LineSettings
from edge.simulator.belt import DrawnBelt, DrawnCamera
from edge.simulator.kernels import MM_PER_PX
from edge.simulator.line import SPEED_MM_S, line_values
from edge.simulator.outcome import blown_off, match
from edge.strict import validated

TURNS = {
    "up": lambda picture: picture,
    "down": lambda picture: picture[::-1],
    "left": lambda picture: picture.transpose(1, 0, 2),
    "right": lambda picture: picture[::-1].transpose(1, 0, 2),
}


class Changed:
    """A camera whose pictures pass through `change`, between two times."""

    def __init__(self, camera, change, from_s=0, to_s=np.inf):
        self.camera, self.change, self.times, self.period_s = camera, change, (from_s, to_s), camera.period_s
        self.shape = change(np.zeros((*camera.shape, 3), np.uint8)).shape[:2]

    def frames(self, origin_s):
        for frame in self.camera.frames(origin_s):
            if self.times[0] <= frame.capture_s < self.times[1]:
                frame = Frame(frame.capture_s, lambda load=frame.load: np.ascontiguousarray(self.change(load())))
            yield frame


def faults(run):
    return [(alarm["code"], alarm["message"]) for alarm in run.alarms if alarm["fault"]]


def steady(at_s):
    return at_s * SPEED_MM_S


def values_with(**tables):
    """The simulated line's settings, with keys changed. None removes a key or a table."""
    values = line_values()
    for name, changes in tables.items():
        if isinstance(changes, dict):
            table = values["ejector"][0] if name == "ejector" else values.setdefault(name, {})
            table.update(changes)
            for key in [key for key, value in table.items() if value is None]:
                del table[key]
        elif changes is None:
            del values[name]
        else:
            values[name] = changes
    return values


def write_line(folder, **tables):
    path = folder / "line.toml"
    path.write_text(tomli_w.dumps(values_with(**tables)))
    return path


def write_frames(folder, pictures):
    folder.mkdir()
    for index, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f"frame_{index}.bmp"), picture)


def loaded(seconds, rate=60, **options):
    """A narrow belt with kernels on it for so long, and a camera that films all of them."""
    belt = DrawnBelt(round(seconds * rate), 150, 150 + steady(seconds), **{"width_px": 640, **options})
    return belt, DrawnCamera(belt, steady, seconds + 0.3)


@dataclass
class Run(Listener):
    line: object = None
    items: list = field(default_factory=list)
    pulses: list = field(default_factory=list)
    alarms: list = field(default_factory=list)
    states: list = field(default_factory=list)  # (state, ready) at each change
    picks: list = field(default_factory=list)
    readings: list = field(default_factory=list)
    uninspected_mm: float = 0
    stats: dict = None
    fault_s: float = None  # of the first

    def on_items(self, records):
        self.items += records

    def on_pulses(self, pulses):
        self.pulses += pulses

    def on_alarm(self, alarm):
        self.alarms.append(alarm)
        if alarm["fault"] and self.fault_s is None:
            self.fault_s = self.line._clock.now_s()

    def on_state(self, state):
        self.states.append((state, self.line.pulser.ready))

    def on_pick(self, pick, due_monotonic_s):
        self.picks.append(pick)

    def on_belt(self, reading):
        self.readings.append(reading)

    def on_uninspected(self, length_mm, cause):
        self.uninspected_mm += length_mm

    def blown(self, belt, travel_mm=steady):
        return blown_off(belt, self.line.settings.ejector[0], self.pulses, travel_mm)


def sort(sources=None, encoder=None, options=None, before=lambda line: None, folder=Path(), **tables):
    settings = validated(LineSettings, values_with(**tables), "line.toml")
    with open_line(settings, folder / "line.toml", options or Options(fast=True), sources, encoder) as line:
        run = Run(line)
        line.reporter.listeners.append(run)
        before(line)
        run.stats = line.run()
    run.items.sort(key=lambda item: int(item["id"].rpartition("-")[2]))  # rejects are heard of late
    return run


def switch_pack(line, pack):
    """As a rollout does once the trial is over. Returns the inspector that it replaces."""
    before = line.feed.inspector
    settings = settings_for(pack, before.pack, line.settings)
    line.use(Inspector(settings, [geometry_for(pack, settings, each) for each in before.geometries], pack))
    return before


def assert_each_once(belt, items, within_mm=3):
    assert len(items) == len(belt.kernels)
    assert all(match(belt.kernels, items, within_mm))


def strips(belt, length_mm, rows):
    whole = belt.picture(0, round(length_mm / MM_PER_PX))
    return [whole[top : top + rows] for top in range(0, len(whole), rows)]
