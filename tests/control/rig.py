"""Lines that sort a looping belt until told to end, on a virtual clock so that a busy machine loses them nothing."""

import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from edge_tools.fleet import roster
from edge_tools.fleet.keys import make_key, public_text

from benchmarks.mosquitto import HOST, until
from edge.capture.frame import Frame
from edge.cli.demo import Collected
from edge.cli.units import start_unit
from edge.control.line_unit import LineUnit
from edge.line.assemble import Options, open_line
from edge.packs.pack import Pack, load_pack
from edge.settings import LineSettings
from edge.simulator.belt import DrawnBelt
from edge.simulator.kernels import MM_PER_PX
from edge.simulator.line import SPEED_MM_S, line_values
from edge.strict import validated

ROWS, STEP_PX, FRAMES = 400, 100, 12


@cache
def loop():
    """Its kernels, and its pictures, of which the first and the last are empty."""
    belt = DrawnBelt(8, (ROWS + 20) * MM_PER_PX, (STEP_PX * (FRAMES - 1) - 150) * MM_PER_PX, width_px=400)
    return belt.kernels, [belt.picture(index * STEP_PX, ROWS) for index in range(FRAMES)]


class LoopingCamera:
    shape, period_s = (ROWS, 400), STEP_PX * MM_PER_PX / SPEED_MM_S

    def __init__(self):
        self.loops, self.ending = 0, threading.Event()

    def frames(self, origin_s):
        for index, picture in enumerate(itertools.cycle(loop()[1])):
            yield Frame.of(index * self.period_s, picture)
            ending = self.ending.wait(0.01)
            if index % FRAMES == FRAMES - 1:
                self.loops += 1
                if ending:
                    return


class RunningLine:
    def __init__(self, folder, values, drive):
        self.camera, self.collected = LoopingCamera(), Collected()
        self.line = self.unit = None
        self._pool = ThreadPoolExecutor(1)
        self._run = self._pool.submit(self._sort, folder, validated(LineSettings, values, "line.toml"), drive)
        until(lambda: (self._run.done() and self._run.result()) or (self.line and self.line.latest))

    def _sort(self, folder, settings, drive):
        with open_line(settings, folder / "line.toml", Options(fast=not drive, drive=drive), [self.camera]) as line:
            line.reporter.listeners.append(self.collected)
            self.unit, self.line = start_unit(LineUnit(line, folder), folder), line
            return line.run()

    @property
    def pack(self):
        return self.line.inspector.pack.name

    def close(self):
        self.camera.ending.set()
        self._pool.shutdown()
        return self._run.result()


def copy_of_demo(folder, **changes):
    demo = load_pack("demo")
    shutil.copytree(demo.folder, folder, ignore=shutil.ignore_patterns("check"))
    (pack := Pack(folder, demo.manifest.model_copy(update=changes))).save()
    return pack


@pytest.fixture
def key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_key(tmp_path / "fleet.key")


@pytest.fixture
def start_line(tmp_path, broker, key, stack):
    def started(unit="one", product=None, drive=False, **tables):
        values = line_values() | {"unit": unit} | tables
        values["product"] |= product or {}
        values["mqtt"] = {"host": HOST, "port": broker.port, "command_keys": [public_text(key)]}
        stack.callback((running := RunningLine(tmp_path, values, drive)).close)
        said = running.unit.interfaces[0]
        until(lambda: said._last_said and said._last_said.is_published())
        return running

    return started


@pytest.fixture
def fleet(edgesort, broker, monkeypatch):
    """Run `edgesort fleet` against the broker."""
    monkeypatch.setattr(roster, "QUIET_S", 0)
    return lambda name, *args: edgesort("fleet", name, "--host", HOST, "--port", broker.port, *args)


@pytest.fixture
def served(tmp_path, stack):
    """The URL of a web server for the test's folder."""
    quiet = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    server = stack.enter_context(ThreadingHTTPServer((HOST, 0), partial(quiet, directory=tmp_path)))
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    stack.callback(server.shutdown)
    return f"http://{HOST}:{server.server_port}"
