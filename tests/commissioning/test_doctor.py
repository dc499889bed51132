import os
import re
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from edge.errors import EdgesortError
from edge.hardware.pins import open_output
from tests.commissioning.lines import CAMERA, write_live_line
from tests.hardware.wires import wait_for


@pytest.fixture(autouse=True)
def may_be_real_time(monkeypatch):
    monkeypatch.setattr(os, "sched_setscheduler", lambda *_: None)


def failures(result):
    assert result.exit_code == ("FAIL" in result.output)
    return re.findall(r"^FAIL +(\S+) +(.*(?:\n {16}.*)*)", result.output, re.MULTILINE)


def test_a_sound_line_passes_and_no_pin_is_switched_on(edgesort, wires, tmp_path):
    result = edgesort("doctor", write_live_line(tmp_path, belt={"encoder": {"pin": "GPIO6", "mm_per_pulse": 1}}))
    assert not failures(result)
    for told in ("demo on", "live, 320x480", "fit together", "28 GPIOs", "4 outputs; a write takes", "no pulses"):
        assert told in result.output
    assert sorted(change[1:] for change in wires.changes()) == [("EXP0", 1), ("GPIO21", 0), ("GPIO4", 0), ("GPIO5", 0)]


def test_every_failure_is_told_in_one_go_with_its_fix(edgesort, wires, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "sched_setscheduler", refuse)
    with socket.socket() as deaf, open_output("gpiod", "GPIO4"):
        deaf.bind(("127.0.0.1", 0))
        path = write_live_line(
            tmp_path,
            camera={"source": CAMERA.replace("ball", "solid-color foreground-color=0xff050505")},
            product={"pack": "dmeo"},
            mqtt={"host": "127.0.0.1", "port": deaf.getsockname()[1]},
        )
        found = dict(failures(edgesort("doctor", path)))
    fixes = {"priority": "gpio group", "pack": "'demo'", "camera": "lamp", "broker": "[mqtt]", "pins": "systemctl stop"}
    assert found.keys() == fixes.keys() and all(fix in found[name] for name, fix in fixes.items())


def test_bad_settings_do_not_hide_the_machine_and_fire_nothing(edgesort, wires, tmp_path):
    path = write_live_line(tmp_path, belt={"sped": 1})
    result = edgesort("doctor", path)
    assert [name for name, _ in failures(result)] == ["settings"] and "Raspberry Pi" in result.output
    assert edgesort("doctor", path, "--jumper", "EXP0", "GPIO6").exit_code == 1
    assert edgesort("doctor", "--fire").exit_code == 2 and not wires.changes()


def test_a_jetson_is_told_of_tensorrt_and_the_pinmux(edgesort, wires, tmp_path, monkeypatch):
    wires.become("orin-nano")
    (tmp_path / "release").write_text("# R36 (release), REVISION: 4.3, GCID: 38968081\n")
    monkeypatch.setattr("edge.commissioning.machine.L4T_RELEASE", tmp_path / "release")
    monkeypatch.setattr("edge.commissioning.machine.has_tensorrt", lambda: False)
    result = edgesort("doctor", "--jumper", "BOARD29", "BOARD31")
    found = dict(failures(result))
    assert "python3-libnvinfer" in found["TensorRT"] and "pinmux" in found["jumper"]
    assert "L4T 36" in result.output and "22 GPIOs on the header" in result.output


def test_a_tensorrt_that_lacks_the_dla_compiler_is_told_its_package(edgesort, monkeypatch):
    def open_gpu():
        raise EdgesortError("TensorRT can't be used: libnvdla_compiler.so: cannot open shared object file")

    monkeypatch.setattr("edge.commissioning.machine.has_tensorrt", lambda: True)
    monkeypatch.setattr("edge.commissioning.machine.open_gpu", open_gpu)
    assert "nvidia-l4t-dla-compiler" in dict(failures(edgesort("doctor")))["TensorRT"]


def test_a_camera_that_fails_once_started_is_told_in_an_engineers_words(edgesort, tmp_path):
    source = CAMERA.replace("is-live=true", "is-live=true num-buffers=4")
    path = write_live_line(tmp_path, gpio={"driver": "mock"}, camera={"source": source})
    assert "the stream ended; try the pipeline with gst-launch" in dict(failures(edgesort("doctor", path)))["camera"]


def test_a_line_rate_that_does_not_suit_the_belt_is_told_the_right_one(edgesort, tmp_path):
    path = write_live_line(tmp_path, gpio={"driver": "mock"}, belt={"speed_mm_s": 1000, "regulated": True})
    path.write_text(path.read_text().replace('travel = "up"', 'kind = "line-scan"'))
    assert "set the camera to 4000" in dict(failures(edgesort("doctor", path)))["camera"]


def test_valves_fire_in_turn_and_a_jumper_proves_one(edgesort, wires, tmp_path, monkeypatch):
    monkeypatch.setattr("edge.commissioning.nozzles.BETWEEN_S", 0)
    monkeypatch.setattr("edge.commissioning.nozzles.FIRE_S", 0.15)
    monkeypatch.setenv("FAKE_GPIOD_JUMPER", "EXP0,GPIO6")
    result = edgesort("doctor", write_live_line(tmp_path), "--fire", "--jumper", "1-0020:0", "GPIO6")
    assert not failures(result) and "GPIO6 follows 1-0020:0" in result.output
    pulses = [("GPIO4", 1), ("GPIO4", 0), ("GPIO5", 1), ("GPIO5", 0), *[("EXP0", 0), ("EXP0", 1)] * 2]
    assert [change[1:] for change in wires.changes()[4:]] == pulses


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGKILL])
def test_a_valve_closes_if_the_doctor_is_stopped_in_mid_pulse(wires, tmp_path, number):
    slow = {"name": "high", "takes": ["broken"], "distance_mm": 300, "min_pulse_ms": 2000, "max_pulse_ms": 2000}
    path = write_live_line(tmp_path, ejector=[slow | {"pins": ["GPIO4", "GPIO5"]}])
    with subprocess.Popen([sys.executable, "-m", "edge", "doctor", path, "--fire"]) as doctor:
        wait_for(lambda: 1 in wires.levels("GPIO4"))
        doctor.send_signal(number)
    wait_for(lambda: wires.levels("GPIO4") == [0, 1, 0])
    _, (on_s, *_), (off_s, *_) = wires.changes("GPIO4")
    assert off_s - on_s < 1.5 and wires.levels("GPIO5") == [0]


def test_a_broker_that_answers_passes(edgesort, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    path = write_live_line(tmp_path, gpio={"driver": "mock"}, mqtt={"host": "127.0.0.1", "port": port})
    mosquitto = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    with subprocess.Popen([mosquitto, "-p", str(port)], stderr=subprocess.PIPE, text=True) as broker:
        try:
            next(line for line in broker.stderr if "running" in line)
            assert f"connected to 127.0.0.1:{port}" in edgesort("doctor", path).output
        finally:
            broker.kill()
