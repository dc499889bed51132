"""The test's side of the fake gpiod. Import the `wires` fixture to give this process and its children a board."""
# mypy: allow-untyped-defs

import os
import sys
import time
from pathlib import Path

import pytest

FAKE_GPIOD = Path(__file__).parent / "fake_gpiod"
BOUND_TO_GPIOD = [
    *(f"edge.hardware.{name}" for name in ("lines", "gpiod_pins", "edges", "valve_bank")),
    *("edge.commissioning.pins", "edge.cli.doctor", "edge.cli.calibrate"),
]
COMPATIBLE = {
    "orin-nano": "nvidia,p3768-0000+p3767-0005-super\0nvidia,p3767-0005\0nvidia,tegra234\0",
    "agx-orin": "nvidia,p3737-0000+p3701-0005\0nvidia,p3701-0005\0nvidia,tegra234\0",
}


class Wires:
    """A Raspberry Pi (GPIO0 and up) with an expander (chip 1-0020, lines EXP0 to EXP15)."""

    def __init__(self, folder, monkeypatch):
        self.log, self._monkeypatch = folder / "levels.csv", monkeypatch
        folder.mkdir()
        self.log.touch()

    def changes(self, line=None):
        """(monotonic seconds, line, level), oldest first."""
        rows = [row.split(",") for row in self.log.read_text().split("\n")[:-1]]
        return [(float(at_s), name, int(level)) for at_s, name, level in rows if line in (None, name)]

    def levels(self, line):
        return [level for _, _, level in self.changes(line)]

    def drive(self, changes):
        """Give inputs their (monotonic seconds, line, level), in order of time; they may lie ahead."""
        with self.log.open("a") as file:
            file.write("".join(f"{at_s:.9f},{line},{level}\n" for at_s, line, level in changes))

    def unplug(self, unplugged=True):
        marker = Path(f"{self.log}.unplugged")
        marker.touch() if unplugged else marker.unlink()

    def become(self, jetson):
        """Only this process sees the device tree."""
        (self.log.parent / "compatible").write_text(COMPATIBLE[jetson])
        (self.log.parent / "model").write_text(f"NVIDIA Jetson {jetson}\0")
        self._monkeypatch.setenv("FAKE_GPIOD_BOARD", "orin")


def _forget_gpiod():
    for name in [
        name for name in sys.modules if name.split(".")[0] in ("gpiod", "periphery") or name in BOUND_TO_GPIOD
    ]:
        del sys.modules[name]
        package, _, module = name.rpartition(".")
        if name in BOUND_TO_GPIOD:
            vars(sys.modules[package]).pop(module, None)


@pytest.fixture
def wires(tmp_path, monkeypatch):
    board = Wires(tmp_path / "board", monkeypatch)
    monkeypatch.setenv("FAKE_GPIOD_LOG", str(board.log))
    monkeypatch.setenv("PYTHONPATH", str(FAKE_GPIOD), prepend=os.pathsep)
    monkeypatch.syspath_prepend(FAKE_GPIOD)
    monkeypatch.setattr("edge.hardware.headers.DEVICE_TREE", board.log.parent)
    _forget_gpiod()
    yield board
    _forget_gpiod()


def wait_for(condition, timeout_s=30):
    until_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < until_s, "it never happened"
        time.sleep(0.005)
    return result
