import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import tomli_w

from benchmarks.mosquitto import HOST, until
from edge.packs.pack import bundled_packs
from edge.station.settings import StationSettings
from edge.strict import read_toml, validated
from tests.line.rig import loaded, write_frames, write_line
from tests.web.rig import Client


@contextmanager
def command(*args):
    """A client of the real command, which must then stop cleanly."""
    with subprocess.Popen([sys.executable, "-m", "edge", *args], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Client(int(re.search(rf"http://{HOST}:(\d+)/$", process.stdout.readline())[1]))
        finally:
            process.terminate()
            process.communicate()
    assert process.returncode == 0


def test_serve_needs_no_settings():
    with command("serve", "--port", "0") as unit:
        assert {product["name"] for product in unit.get("/api/about").json["products"]} == set(bundled_packs())
        assert unit.grade("demo", loaded(1)[0].picture(600, 540)).json["items"]


def test_serve_grades_from_a_gstreamer_camera(tmp_path, packs):
    source = "gst://videotestsrc is-live=true pattern=ball foreground-color=0xff0ae60a background-color=0xffaaaaaa"
    (tmp_path / "unit.toml").write_text(tomli_w.dumps({"packs": packs[:1], "camera": {"source": source}}))
    with command("serve", tmp_path / "unit.toml", "--port", "0") as unit:
        assert [item["label"] for item in unit.post("/api/camera/take").json["items"]] == ["green"]


def test_run_serves_the_page_only_if_asked(tmp_path):
    belt = loaded(1)[0]
    write_frames(tmp_path / "frames", [belt.picture(600 + 40 * index, 540) for index in range(12)])
    tables = {"camera": {"source": "frames", "fps": 0.1}, "belt": {"speed_mm_s": 1}, "web": {"port": 0}}
    with command("run", write_line(tmp_path, **tables)) as line:
        assert line.get("/api/about").json["kind"] == "line"
    code = "import sys, edge.cli.run; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"starlette", "uvicorn", "prometheus_client"} & set(loaded_modules)


def test_a_line_reports_and_pauses(running_line):
    until(lambda: (running_line.state["stats"] or {}).get("items"))
    assert re.search(rb'edgesort_items_total\{label="intact"\} [1-9]', running_line.get("/metrics").body)
    running_line.post("/api/pause")
    until(lambda: running_line.state["state"] == "paused")
    assert not running_line.line.pulser.ready
    running_line.line.report("disk", "full", fault=True)
    until(lambda: running_line.get("/healthz").status == 503)
    assert b'edgesort_alarm{code="disk",fault="true"} 1' in running_line.get("/metrics").body


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"packs": ["penut"]}, "did you mean 'peanut'"),
        ({"packs": ["demo", "demo"]}, "two are called"),
        ({"web": {"host": "stall"}}, "web.host"),
        ({"trigger": {"settle_s": 1}}, "no camera"),
        ({"camera": {"source": "film.mp4"}}, "live camera"),
        ({"lamp": [{"pin": "1", "doubt": True}]}, "gpio: missing"),
        ({"gpio": {"driver": "mock"}, "lamp": [{"pin": "1", "doubt": True}] * 2}, "used twice"),
        ({"gpio": {"driver": "mock"}, "lamp": [{"pin": "1", "grades": ["brokn"]}]}, "did you mean 'broken'"),
        ({}, "already in use"),
    ],
)
def test_serve_explains_what_is_wrong(edgesort, tmp_path, values, words):
    (tmp_path / "unit.toml").write_text(tomli_w.dumps({"packs": ["demo"]} | values))
    with socket.create_server((HOST, 0)) as taken:
        result = edgesort("serve", tmp_path / "unit.toml", "--port", taken.getsockname()[1])
    assert (result.exit_code, words in result.output) == (1, True), result.output


def test_the_example_is_valid():
    path = Path(__file__).parents[2] / "examples/field-unit.toml"
    assert len(list(validated(StationSettings, read_toml(path), path).pins())) == 4
