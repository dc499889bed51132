import mmap
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace as Namespace

import pytest

from edge.errors import EdgesortError
from edge.hardware.pins import open_output
from edge.hardware.pulse_process import PRIORITY
from edge.service import Notifier, reserve, watch_station
from edge.settings import load_settings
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
    # An empty blue belt: a ball that bounces would disagree with the encoder.
    empty = "gst://videotestsrc is-live=true pattern=snow foreground-color=0xff204080 background-color=0xff224282"
    camera = {"source": f"{empty} ! video/x-raw,format=BGR,width=320,height=240,framerate=30/1"}
    path = write_live_line(tmp_path, camera=camera, belt={"encoder": {"pin": "GPIO6", "mm_per_pulse": 1}})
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


def test_rebuild_tries_every_pack_of_a_hand_fed_unit(edgesort, tmp_path, capfd):
    (path := tmp_path / "unit.toml").write_text('packs = ["gone", "demo"]')
    assert edgesort("rebuild", path).exit_code == 1 and "demo already runs" in capfd.readouterr().out
    path.write_text("")
    assert edgesort("rebuild", path).exit_code == 0 and not capfd.readouterr().err


def test_a_hand_fed_unit_feeds_the_watchdog_and_its_lamps_go_out_after_a_crash(edgesort, wires, tmp_path, monkeypatch):
    lamp = '[[lamp]]\npin = "EXP0"\ndoubt = true\nactive_low = true'
    (path := tmp_path / "unit.toml").write_text(f'packs = ["demo"]\nweb.port = 0\ngpio.driver = "gpiod"\n{lamp}')
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{(name := f'edgesort-test-{os.getpid()}')}")
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    with listening(f"\0{name}") as manager, subprocess.Popen([sys.executable, "-m", "edge", "serve", path]) as unit:
        try:
            wait_for(lambda: manager.recv(999) == b"READY=1\nSTATUS=running\nWATCHDOG=1")
        finally:
            unit.kill()
    wires.drive([(time.monotonic(), "EXP0", 0)])
    assert "1 of 1" in edgesort("reset-pins").output and wires.levels("EXP0")[-1] == 1


@pytest.mark.parametrize(
    ("source", "blind", "page_answers", "fed"),
    [("csi://0", False, True, True), ("csi://0", True, True, False), ("/dev/video0", True, True, True),
     ("/dev/video0", False, False, False)],
)  # fmt: skip
def test_what_starves_a_hand_fed_units_watchdog(wires, monkeypatch, source, blind, page_answers, fed):
    wires.become("orin-nano")
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{(name := f'edgesort-test-{os.getpid()}')}")
    monkeypatch.setattr("edge.service.BEAT_S", 5 if page_answers else 0.05)
    monkeypatch.setattr("edge.service.time", Namespace(sleep=sys.exit))
    unit = Namespace(state="running", alarms=[{"code": "camera"}] * blind)
    station = Namespace(settings=Namespace(camera=Namespace(source=source)), wait_for_grade=lambda: None)
    with listening(f"\0{name}") as manager, HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as page:
        if page_answers:
            threading.Thread(target=page.handle_request).start()
        with pytest.raises(SystemExit):
            watch_station(unit, station, "0.0.0.0", page.server_port)
        assert (b"WATCHDOG=1" in manager.recv(999)) == fed


@pytest.fixture
def start_as(wires, tmp_path, monkeypatch):
    """Makes a service's first move, for a line that shares nothing with the others but what is given."""

    def started(name, number, **tables):
        (folder := tmp_path / f"edgesort@{name}").mkdir(exist_ok=True)
        monkeypatch.setenv("RUNTIME_DIRECTORY", str(folder))
        own = {"camera": {"source": f"csi://{number}"}, "gpio": {"ready": f"GPIO{20 + number}"}}
        settings = load_settings(write_live_line(folder, **own | {"web": {"port": 8000 + number}} | tables))
        ejector = settings.ejector[0].model_copy(update={"pins": [f"GPIO{4 + number}"]})
        reserve(settings.model_copy(update={"unit": name.strip("2"), "ejector": [ejector]}), Path(f"{name}.toml"))

    return started


@pytest.mark.parametrize(
    ("name", "tables", "message"),
    [
        ("south", {"gpio": {"ready": "BOARD7"}}, "south.toml: gpio.ready: edgesort@north uses the pin pinctrl-rp1:4"),
        ("south", {"web": {"port": 8000}}, "web.port: edgesort@north uses port 8000"),
        ("south", {"camera": {"source": "csi://0"}}, "camera.source: edgesort@north uses the camera csi://0"),
        ("north2", {}, "unit: edgesort@north uses the line name default/north"),
    ],
)
def test_a_line_cannot_take_what_its_neighbour_uses_even_as_that_restarts(start_as, wires, name, tables, message):
    start_as("north", 0)
    with pytest.raises(EdgesortError, match=message):
        start_as(name, 1, **tables)
    start_as("north", 0)
    start_as("south", 1)
    assert not wires.changes()


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("result", "neighbour", "restarted"),
    [("success", "", False), ("signal", "", True), ("watchdog", "usb", True), ("watchdog", "libnvargus", False)],
)
def test_argus_is_restarted_after_a_failure_unless_a_neighbour_films_through_it(tmp_path, result, neighbour, restarted):
    listed = "echo edgesort@b.service loaded" if neighbour else ":"
    cases = f"list-units) {listed};; show) echo {os.getpid()};; --no-block) echo $*;;"
    write_script(tmp_path / "systemctl", f"case $1 in {cases} esac")
    (library := tmp_path / f"{neighbour}.so").write_text("x")
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "SERVICE_RESULT": result}
    with library.open("r+") as file, mmap.mmap(file.fileno(), 1):
        said = subprocess.check_output(SYSTEMD / "free-argus", env=env, text=True)
    assert ("try-restart nvargus-daemon" in said) == restarted


@pytest.fixture
def install(tmp_path):
    """Runs the installer under a root of its own. Python and pip are stand-ins, since pip would need an index."""
    write_script(tmp_path / "pip", f'echo "$0 $*" >> {tmp_path}/pip.log')
    write_script(
        tmp_path / "python",
        f"""[ "$1" != -I ] || exit ${{IMPORT_STATUS:-0}}
        [ "$2" = venv ] || exit 0
        for venv; do :; done
        mkdir -p "$venv/bin" && ln -sf {tmp_path}/pip {tmp_path}/python "$venv/bin"
        ln -sf /bin/true "$venv/bin/edgesort\"""",
    )
    command, env = [SYSTEMD / "install.sh", "--root", tmp_path / "root"], {"PYTHON": str(tmp_path / "python")}
    return lambda **more: subprocess.run(command, env=os.environ | env | more | {"TMPDIR": str(tmp_path)}).returncode


def test_installing_twice_changes_nothing_and_keeps_the_settings(install, tmp_path):
    def tree():
        paths = (tmp_path / "root").rglob("*")
        return {path: (path.stat().st_mode, path.stat().st_gid, path.is_file() and path.read_bytes()) for path in paths}

    assert install() == 0
    (tmp_path / "root/etc/edgesort/line.toml").write_text("mine")
    before = tree()
    (tmp_path / "root/etc/systemd/system/edgesort-engine.service").write_text("as 0.1.0 left it")
    assert install() == 0
    assert tree() == before and (tmp_path / "root/etc/udev/rules.d/60-edgesort-gpio.rules") in before
    if os.geteuid() == 0:
        groups = re.findall(r"^(\w+):.*:edgesort$", (tmp_path / "root/etc/group").read_text(), re.MULTILINE)
        assert f"SupplementaryGroups={' '.join(sorted(groups))}\n" in (SYSTEMD / "common.conf").read_text()


def test_a_release_that_does_not_load_fails_and_leaves_the_old_one_alone(install, tmp_path):
    assert install(IMPORT_STATUS="1") == 1
    assert install() == 0
    (tmp_path / "pip.log").unlink()
    assert install(IMPORT_STATUS="1") == 1 and "/opt/edgesort" not in (tmp_path / "pip.log").read_text()


def test_systemd_accepts_the_installed_units(install, tmp_path):
    def verify():
        names = ["edgesort", "edgesort@north", "edgesort-field", "edgesort-engine@north"]
        command = ["systemd-analyze", "verify", "--recursive-errors=no", *(f"{name}.service" for name in names)]
        result = subprocess.run(command, env=os.environ | {"SYSTEMD_UNIT_PATH": f"{units}:"}, capture_output=True)
        return result.returncode, result.stderr

    install()
    units = tmp_path / "root/etc/systemd/system"
    for path in filter(Path.is_file, units.rglob("*")):
        path.write_text(path.read_text().replace("/opt/", f"{tmp_path}/root/opt/"))
    assert verify() == (0, b"")
    for path in units.glob("*.d/*.conf"):
        path.write_text(path.read_text().replace("WatchdogSec", "WatchdogSecs"))
    assert verify()[1].count(b"WatchdogSecs") == 3


def test_the_units_call_real_commands_and_hide_no_hardware(edgesort):
    text = "".join(path.read_text() for path in [*SYSTEMD.glob("*.service"), SYSTEMD / "common.conf"])
    commands = set(re.findall(r"/opt/edgesort/bin/edgesort (\S+)", text))
    assert len(commands) == 4 and not any(edgesort(command, "--help").exit_code for command in commands)
    keys = dict(re.findall(r"^(\w+)=(.*)", (SYSTEMD / "common.conf").read_text(), re.MULTILINE))
    hiding = {"PrivateDevices", "PrivateTmp", "ProtectClock", "DynamicUser", "RestrictRealtime", "DeviceAllow"}
    assert not keys.keys() & hiding and int(keys["LimitRTPRIO"]) >= PRIORITY


def test_what_the_installer_imports_exists():
    exec(re.search(r"^imports='(.*)'", (SYSTEMD / "install.sh").read_text(), re.MULTILINE)[1], {})
