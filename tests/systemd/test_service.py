import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from edge.hardware.pins import open_output
from edge.hardware.pulse_process import PRIORITY
from edge.service import Notifier
from tests.commissioning.lines import write_live_line
from tests.hardware.wires import wait_for

SYSTEMD = Path(__file__).parents[2] / "systemd"


def listening(address):
    manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    manager.bind(address)
    manager.settimeout(60)
    return manager


def stats(state="running"):
    return {"state": state, "items": 7, "items_per_s": 3.0}


def test_the_watchdog_is_fed_only_by_progress():
    name, progress = f"edgesort-test-{os.getpid()}", [True, False]
    with listening(f"\0{name}") as manager, closing(Notifier(f"@{name}", progress.pop)) as notifier:
        notifier.on_stats(stats("fault"))
        notifier.on_stats(stats())
        notifier.on_state("stopped")
        notifier.on_stats(stats("stopped"))
        assert [manager.recv(999).decode().split("\n") for _ in range(3)] == [
            ["READY=1", "STATUS=fault, 7 items, 3 a second"],
            ["READY=1", "STATUS=running, 7 items, 3 a second", "WATCHDOG=1"],
            ["STOPPING=1", "STATUS=stopped"],
        ]


def test_a_manager_that_reads_nothing_cannot_block_the_line():
    name = f"edgesort-test-{os.getpid()}"
    with listening(f"\0{name}") as manager, closing(Notifier(f"@{name}", lambda: True)) as notifier:
        for _ in range(5000):
            notifier.on_stats(stats())
        assert b"WATCHDOG=1" in manager.recv(999)


def test_a_live_line_notifies_follows_its_encoder_and_is_reset_after_a_crash(edgesort, wires, tmp_path, monkeypatch):
    path = write_live_line(tmp_path, belt={"encoder": {"pin": "GPIO6", "mm_per_pulse": 1}})
    name = f"edgesort-test-{os.getpid()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    command = [sys.executable, "-m", "edge", "run", path, "--record", tmp_path / "film"]
    with listening(f"\0{name}") as manager, subprocess.Popen(command) as line:
        try:
            assert b"READY=1" in manager.recv(999)
            wires.drive([(time.monotonic() + index / 100, "GPIO6", 1) for index in range(6000)])
            wait_for(lambda: b"WATCHDOG=1" in manager.recv(999))
            wait_for((tmp_path / "film/encoder.csv").exists)
            wait_for(lambda: (tmp_path / "film/encoder.csv").read_text().count("\n") > 10)
            wait_for(lambda: wires.levels("GPIO21")[-1])
        finally:
            children = [int(pid) for each in Path(f"/proc/{line.pid}/task").glob("*/children") for pid in _words(each)]
            for pid, number in [(line.pid, signal.SIGSTOP), *((pid, signal.SIGKILL) for pid in [*children, line.pid])]:
                os.kill(pid, number)
    wires.drive([(time.monotonic() - 60, "GPIO4", 1), (time.monotonic() - 60, "EXP0", 0)])  # open as they died
    path.write_text("edited into nonsense")
    wait_for(lambda: "4 of 4 outputs switched off" in edgesort("reset-pins").output)
    assert [wires.levels(pin)[-1] for pin in ("GPIO4", "GPIO5", "EXP0", "GPIO21")] == [0, 0, 1, 0]


def _words(path):
    with suppress(OSError):  # a thread may have ended
        return path.read_text().split()
    return []


def test_one_busy_pin_does_not_stop_the_reset_of_the_rest(edgesort, wires, tmp_path):
    with open_output("gpiod", "GPIO4"):
        result = edgesort("reset-pins", write_live_line(tmp_path))
    assert result.exit_code == 1 and "3 of 4" in result.output and wires.levels("EXP0") == [1]


def test_a_line_that_never_started_has_nothing_to_reset(edgesort, wires, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    assert edgesort("reset-pins").exit_code == 0 and not wires.changes()


def test_rebuild_leaves_a_pack_that_runs(edgesort, tmp_path, capfd):
    assert edgesort("rebuild", write_live_line(tmp_path)).exit_code == 0
    assert "demo already runs" in capfd.readouterr().out


@pytest.fixture
def install(tmp_path):
    """Runs the installer under a root of its own. Python and pip are stand-ins, since pip would need an index."""
    python = tmp_path / "python"
    python.write_text(
        '#!/bin/sh\n[ "$2" = venv ] || exit 0\nmkdir -p "$4/bin"\n'
        'ln -sf /bin/true "$4/bin/pip"\nln -sf /bin/true "$4/bin/edgesort"\n'
    )
    python.chmod(0o755)
    command = [SYSTEMD / "install.sh", "--root", tmp_path / "root"]
    return lambda: subprocess.run(command, env=os.environ | {"PYTHON": str(python)}, check=True)


def test_installing_twice_changes_nothing_and_keeps_the_settings(install, tmp_path):
    def tree():
        paths = (tmp_path / "root").rglob("*")
        return {path: (path.stat().st_mode, path.stat().st_gid, path.is_file() and path.read_bytes()) for path in paths}

    install()
    (tmp_path / "root/etc/edgesort/line.toml").write_text("mine")
    before = tree()
    install()
    assert tree() == before and (tmp_path / "root/etc/udev/rules.d/60-edgesort-gpio.rules") in before
    if os.geteuid() == 0:
        assert re.search(r"^gpio:.*:edgesort$", (tmp_path / "root/etc/group").read_text(), re.MULTILINE)


def test_systemd_accepts_the_units(tmp_path):
    def verify(edit=lambda text: text):
        for unit in SYSTEMD.glob("*.service"):
            text = unit.read_text().replace("/opt/edgesort/bin/edgesort", sys.executable)
            (tmp_path / unit.name).write_text(edit(text))
        command = ["systemd-analyze", "verify", "--recursive-errors=no", *tmp_path.glob("*.service")]
        result = subprocess.run(command, capture_output=True, text=True)
        return result.returncode, result.stderr

    assert verify() == (0, "")
    assert verify(lambda text: text.replace("WatchdogSec", "WatchdogSecs"))[0]


def test_the_units_call_real_commands_and_hide_no_hardware(edgesort):
    text = "".join(unit.read_text() for unit in SYSTEMD.glob("*.service"))
    commands = re.findall(r"=/opt/edgesort/bin/edgesort (\S+)", text)
    assert len(commands) == 4 and not any(edgesort(command, "--help").exit_code for command in commands)
    keys = dict(re.findall(r"^(\w+)=(.*)", (SYSTEMD / "edgesort.service").read_text(), re.MULTILINE))
    hiding = {"PrivateDevices", "PrivateTmp", "ProtectClock", "DynamicUser", "RestrictRealtime", "DeviceAllow"}
    assert not keys.keys() & hiding and int(keys["LimitRTPRIO"]) >= PRIORITY
