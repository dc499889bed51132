"""Real processes, killed and stopped in mid-pulse, on a fake GPIO chip. Run with -s to see the times."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from edge.simulator.belt import DrawnBelt
from edge.simulator.kernels import LABELS
from tests.hardware.wires import wait_for, wires  # noqa: F401
from tests.line.rig import strips, write_frames, write_line

PULSE_S = 2.0  # so long that one cut short can't be mistaken for one that ended by itself
VALVE, READY, HEARTBEAT = "GPIO4", "GPIO2", "GPIO3"


@pytest.fixture
def line(tmp_path, wires):  # noqa: F811
    """A running `edgesort run`, just after its valve has opened."""
    write_frames(tmp_path / "frames", strips(DrawnBelt(100, 10, 1300, width_px=160), 1300, 40))
    pulse_ms = {"min_pulse_ms": 1000 * PULSE_S, "max_pulse_ms": 1000 * PULSE_S, "max_duty": 1}
    path = write_line(
        tmp_path,
        camera={"source": "frames", "kind": "line-scan", "travel": None, "fps": None},
        belt={"speed_mm_s": 40},
        gpio={"driver": "gpiod", "ready": READY, "heartbeat": HEARTBEAT},
        ejector={"pins": [VALVE], "takes": list(LABELS), "distance_mm": 80, **pulse_ms},
    )
    command = [sys.executable, "-m", "edge", "run", path, "--drive", "--pulses", tmp_path / "pulses.csv"]
    with (tmp_path / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        wait_for(lambda: 1 in wires.levels(VALVE))
        process.wires, process.log, (process.pulser,) = wires, tmp_path / "log", psutil.Process(process.pid).children()
        yield process
    finally:
        process.kill()
        process.wait()


def assert_made_safe(line, process, number):
    wires, sent_s = line.wires, time.monotonic()  # noqa: F811
    process.send_signal(number)
    wait_for(lambda: all(wires.levels(pin)[-1] == 0 for pin in (VALVE, READY, HEARTBEAT)))
    changes = wires.changes(VALVE)
    on_s = next(at_s for at_s, _, level in changes if level)
    off_s = next(at_s for at_s, _, level in changes if at_s > on_s and not level)
    print(f"{number.name}: off after {1000 * (off_s - sent_s):.0f} ms")
    assert off_s - on_s < PULSE_S * 0.75
    assert 1 in wires.levels(READY)


def assert_recovers(line):
    opened = line.wires.levels(VALVE).count(1)
    wait_for(lambda: line.wires.levels(READY)[-1] == 1 and line.wires.levels(VALVE).count(1) > opened)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_ending_the_line_closes_the_valve(line, number, tmp_path):
    assert_made_safe(line, line, number)
    assert line.wait(30) == (-number if number == signal.SIGKILL else 0)
    wait_for(lambda: VALVE in (tmp_path / "pulses.csv").read_text())
    wait_for(lambda: not line.pulser.is_running() or line.pulser.status() == "zombie")
    assert "Traceback" not in line.log.read_text()


def test_a_stopped_line_closes_the_valve_and_goes_on_when_continued(line):
    assert_made_safe(line, line, signal.SIGSTOP)
    line.send_signal(signal.SIGCONT)
    wait_for(lambda: "FAULT [stalled]" in line.log.read_text())
    assert_recovers(line)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_stuck_pulse_process_is_replaced(line, number):
    assert_made_safe(line, line.pulser, number)
    wait_for(lambda: "FAULT [pulse_process]" in line.log.read_text())
    assert_recovers(line)
