"""A live line with two products, whose camera can be unplugged."""

import json
import shutil
import sqlite3
import threading
import time
from contextlib import ExitStack, closing
from itertools import count

import pytest

from benchmarks.mosquitto import until
from benchmarks.page import FPS, ROWS, EndlessCamera
from edge.capture.frame import CameraError, Frame
from edge.cli.units import start_unit
from edge.control.line_unit import LineUnit
from edge.errors import Cause
from edge.journal.home import JOURNAL
from edge.line.assemble import Options, open_line
from edge.packs.pack import load_pack
from edge.settings import LineSettings
from edge.simulator.line import line_values
from edge.strict import validated
from edge.unit_settings import Web
from edge.web.line_unit import LinePageServer
from tests.web.rig import Client

SPEED_MM_S, EVERY = 100, 4  # slow, and every fourth frame, so that a loaded machine keeps up
UNPLUGGED = Cause("camera_silent", "no frame came; try gst-launch-1.0")


class PluggedCamera(EndlessCamera):
    def __init__(self):
        super().__init__(SPEED_MM_S)
        self.period_s, self.trouble = EVERY / FPS, None

    def frames(self, origin_s):
        for index in count(0, EVERY):
            time.sleep(max(0, origin_s + index / FPS - time.monotonic()))
            top_px = round(index * self._step_px) % self._loop_px
            picture = CameraError(self.trouble) if self.trouble else self._belt[top_px : top_px + ROWS]
            yield Frame.of(index / FPS, picture)


class LiveLine(Client):
    def __init__(self, folder, stack, port=0, wait_for="running"):
        values = line_values() | {"belt": {"speed_mm_s": SPEED_MM_S}, "web": {"port": port}}
        values["camera"] |= {"source": "gst://drawn", "fps": FPS / EVERY}
        values["ejector"][0]["distance_mm"] = 100  # a second away, and every lot waits for its items to get there
        takes = {"reject": {"takes": ["broken"]}}
        values["recipe"] = [
            {"name": "Export", "pack": "demo", "min_score": 0.6},
            {"name": "Almonds", "pack": "almond", "reject": "reject", "ejector": takes},
        ]
        shutil.copytree(load_pack("demo").folder, folder / "almond", dirs_exist_ok=True)
        with (folder / "almond/pack.toml").open("a") as manifest:
            manifest.write('[words.zh]\nproduct = "杏仁"\nlabels.intact = "整仁"\n')
        self.camera, own = PluggedCamera(), stack.enter_context(ExitStack())
        settings = validated(LineSettings, values, "line")
        self.line = line = own.enter_context(open_line(settings, folder / "line.toml", Options(), [self.camera]))
        self.unit = start_unit(LineUnit(line, folder), folder)
        line.listen(page := LinePageServer(Web(port=port), self.unit))
        (thread := threading.Thread(target=line.run)).start()
        own.callback(thread.join)
        own.callback(line.stop)
        self.close = own.close
        super().__init__(page.server.port)
        until(lambda: self.unit.state == wait_for)

    def journalled(self, lot_id):
        """The lot's items, read from the file with none of the reports' code."""
        with closing(sqlite3.connect(self.unit.home / JOURNAL)) as db:
            rows = db.execute("SELECT records FROM log WHERE kind = 'items' AND lot = ?", [lot_id]).fetchall()
        return [item for (text,) in rows for item in json.loads(b"[%s]" % text)]


@pytest.fixture
def live_line(tmp_path, stack, monkeypatch):
    """Its counts and alarms follow it more closely than a plant's need to."""
    monkeypatch.setattr("edge.line.reporter.STATS_EVERY_S", 0.2)
    monkeypatch.setattr("edge.line.alarms.HOLD_S", 0.4)
    monkeypatch.setattr("edge.line.alarms.NEW_CAUSE_S", 0.2)
    monkeypatch.setattr("edge.journal.journal.WRITE_EVERY_S", 0.1)
    return LiveLine(tmp_path, stack)
