"""`edgesort run` and `edgesort demo`, as a user calls them."""

import csv
import json
import os
import pty
import re
import subprocess
import sys

import cv2
import pytest

from tests.line.rig import loaded, write_frames, write_line

FRAMES = {"source": "frames"}
REAL = {"driver": "gpiod", "ready": "GPIO2"}


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("belt") / "frames"
    write_frames(folder, (frame.load() for frame in loaded(0.4, width_px=320)[1].frames(0)))
    return folder


@pytest.fixture
def folder(tmp_path, frames):
    (tmp_path / "frames").symlink_to(frames)
    return tmp_path


def test_items_and_pulses_are_written_as_documented(edgesort, folder, caplog):
    result = edgesort("run", write_line(folder, camera=FRAMES), "--items", folder / "i", "--pulses", folder / "p")
    assert result.exit_code == 0
    items = [json.loads(line) for line in (folder / "i").read_text().splitlines()]
    assert f"{len(items)} items" in result.output
    assert "no ejector takes: intact" in caplog.text
    assert all({"id", "label", "score", "ejector", "across_mm", "along_mm"} < item.keys() for item in items)
    assert {item["replay"] for item in items} == {True}
    pulses = list(csv.DictReader((folder / "p").read_text().splitlines()))
    assert pulses
    assert all(pulse["pin"].startswith("GPIO") and float(pulse["on_s"]) < float(pulse["off_s"]) for pulse in pulses)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"belt": {"speed_mms": 5}}, "belt.speed_mms: unknown key; did you mean 'speed_mm_s'?"),
        ({"belt": {"speed_mm_s": "800"}}, "belt.speed_mm_s: Input should be a valid number"),
        ({"belt": {"speed_mm_s": float("nan")}}, "belt.speed_mm_s: Input should be a finite number"),
        ({"belt": None}, "belt: missing"),
        ({"unit": "a/b"}, "unit: "),
        ({"ejector": {"takes": ["brokn"]}}, "ejector[1].takes: the pack has no label 'brokn'; did you mean 'broken'?"),
        ({"ejector": {"pins": ["GPIO4", "gpio4"]}}, "ejector[1].pins[2]: pin gpio4 is used twice"),
        ({"gpio": {"ready": "GPIO4"}}, "gpio.ready: pin GPIO4 is used twice"),
        ({"ejector": {"distance_mm": 10}}, "ejector[1].distance_mm: 10 mm is too near at 800 mm/s"),
        ({"camera": {"fps": 5}}, "film at 7.5 fps or more"),
        ({"camera": {"fps": None}}, "add fps"),
        ({"camera": {"travel": None}}, "camera: say which way items move"),
        ({"camera": {"source": "nowhere"}}, "camera.source: there is no"),
        ({"camera": {"source": "line.toml"}}, "not a video that can be read"),
        ({"product": {"pack": "peanuts"}}, "did you mean 'peanut'?"),
        ({"product": {"unsure": "bin"}}, "product.unsure: there is no ejector 'bin'"),
        ({"rule": [{"name": "r", "ejector": "reject"}]}, "rule[1]: a rule needs a limit"),
        ({"gpio": None}, "gpio: missing"),
        ({"gpio": {"driver": "gpiod"}}, "gpio.ready: missing"),
        ({"gpio": REAL}, "a recording would work real pins; pass --drive"),
        ({"gpio": REAL, "camera": {"source": "csi://0"}}, "camera.latency_ms: missing"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_touched(edgesort, folder, monkeypatch, tables, message):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("the pulse process was started"))
    monkeypatch.setattr("edge.hardware.pins.OutputDevice", lambda *_, **__: pytest.fail("a pin was claimed"))
    (folder / "items").write_text("yesterday's")
    path = write_line(folder, **{**tables, "camera": FRAMES | tables.get("camera", {})})
    result = edgesort("run", path, "--items", folder / "items")
    assert result.exit_code == 1
    assert str(path) in result.output
    assert message in result.output
    assert (folder / "items").read_text() == "yesterday's"


def test_fast_never_works_real_pins(edgesort, folder):
    result = edgesort("run", write_line(folder, camera=FRAMES, gpio=REAL), "--fast")
    assert (result.exit_code, "mock pins only" in result.output) == (1, True)


def test_settings_from_windows_notepad_read_the_same(edgesort, folder):
    path = write_line(folder, camera=FRAMES)
    clean = edgesort("run", path, "--fast").stdout
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert edgesort("run", path, "--fast").stdout == clean
    path.write_bytes("# 花生\n".encode("gbk"))
    assert "save it as UTF-8" in edgesort("run", path, "--fast").output


def test_a_terminal_gets_a_live_table(folder):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "edge", "run", write_line(folder, camera=FRAMES), "--fast"]
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, check=True, env=os.environ | {"TERM": "xterm"})
    assert re.search(r"late pulses.*label.*share.*intact", os.read(ours, 65536).decode(), re.DOTALL)


def test_the_demo_scores_itself_publishes_and_films(edgesort, tmp_path):
    result = edgesort("demo", "--fast", "--seconds", 1, "--video", tmp_path / "demo.avi")
    assert "drawn" in result.output
    removed, defects, lost, good = map(
        int, re.search(r"removed: (\d+) of (\d+).*\n.*lost: (\d+) of (\d+)", result.output).groups()
    )
    assert removed >= 0.9 * defects > 0
    assert lost <= 0.05 * good
    assert f"a subscriber received {defects + good} items" in result.output
    assert cv2.VideoCapture(str(tmp_path / "demo.avi")).get(cv2.CAP_PROP_FRAME_COUNT) > 100
    assert not (tmp_path / "state").exists()


def test_an_output_never_overwrites_the_settings(edgesort, folder):
    path = write_line(folder, camera=FRAMES)
    before = path.read_text()
    assert "must be different files" in edgesort("run", path, "--items", path).output
    assert path.read_text() == before
