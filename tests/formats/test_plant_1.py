"""All that release 0.1.0 kept for a small plant, from drawn pictures; `said/` is what it made of them at the time.

`plant-1.tar.gz` holds its settings, a pack of each kind, two recordings, and the state of a hand-fed unit and of a
line that had been sent a pack, a threshold and a pause. Users have such files, so never write it again.
"""

import csv
import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from edge.errors import EdgesortError
from edge.mqtt.commands import ReplayGuard
from edge.settings import load_settings
from edge.station.settings import StationSettings
from edge.strict import read_toml, validated

WRITTEN_IN = "/tmp/edgesort-0.1.0"
LINE_2 = Path("state/units/north/line-2")


@pytest.fixture(autouse=True)
def plant(tmp_path, monkeypatch):
    subprocess.run(
        ["tar", "-xzf", Path(__file__).with_name("plant-1.tar.gz"), "--no-same-owner", "-C", tmp_path], check=True
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "state"))
    (choices := LINE_2 / "line/choices.toml").write_text(choices.read_text().replace(WRITTEN_IN, str(tmp_path)))


def json_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def rows(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_text("utf-8-sig"))))


def assert_holds(new, old, **within):
    """`new` may have more keys."""
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key], **within)
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair, **within)
    else:
        assert new == (pytest.approx(old, **within) if within and isinstance(old, float) else old)


@pytest.mark.parametrize("name", ["beans", "tray", "steak", "fruit"])
def test_each_kind_of_pack_grades_as_it_did(edgesort, name):
    new = json.loads(edgesort("grade", f"packs/{name}", f"photos/{name}.png", "--json").stdout)
    (old,) = json_lines(f"said/{name}.json")
    for each in (new, old):
        each["items"].sort(key=lambda item: item["box"])
    assert_holds(new, old, rel=0.05)


@pytest.mark.parametrize("name", ["area", "line-scan"])
def test_a_recording_replays_to_the_same_decisions_and_pulses(edgesort, name):
    result = edgesort("run", f"{name}.toml", "--fast", "--items", "items", "--pulses", "pulses")
    assert result.exit_code == 0, result.output
    old = [item | {"id": None, "time": None} for item in json_lines(f"said/{name}.jsonl")]
    assert_holds([item | {"id": None, "time": None} for item in json_lines("items")], old, abs=1)
    new, old = (
        [[row["pin"], float(row["on_s"]), float(row["off_s"])] for row in rows(path)]
        for path in ("pulses", f"said/{name}.csv")
    )
    assert len(old) == 4
    assert_holds(new, old, abs=0.003)


def test_a_hand_fed_unit_keeps_its_photos_corrections_and_lots(open_station):
    values = read_toml(Path("unit.toml"))
    photos = {path.name: path.read_bytes() for path in Path("state").glob("units/market/*/field/history/*.jpg")}
    for _ in ("upgraded", "opened again"):
        unit = open_station(**values)
        assert_holds(unit.history, json.loads(Path("said/history.json").read_text())["entries"])
        for name in ("history.csv", "lots.csv"):
            assert_holds(unit.get(f"/api/{name}").rows, rows(f"said/{name}"))
        for name, photo in photos.items():
            assert unit.get(f"/api/history/{name.replace('.', '/', 1)}").body == photo
        corrected = zipfile.ZipFile(io.BytesIO(unit.get("/api/corrections.zip").body)).namelist()
        assert sorted(name.rpartition("/")[0] for name in corrected) == ["beans/red", "fruit", "fruit/2", "fruit/2"]
        assert (len(photos), unit.state["lot"]["name"], unit.state["alarms"]) == (11, "Noon", [])
        unit.close()


def test_a_line_keeps_the_pack_the_threshold_and_the_pause_that_it_was_sent(broker):
    path = Path("commanded.toml")
    path.write_text(path.read_text().replace(str(read_toml(path)["mqtt"]["port"]), str(broker.port), 1))
    command = [sys.executable, "-m", "edge", "run", path, "--fast"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "pack beans-2" in said and "min_score is 0.6" in said and "paused" in said, said
    assert len(list(LINE_2.glob("line/packs/*/beans-2/check/*"))) == 70


def test_a_command_that_was_obeyed_is_not_obeyed_again():
    commands = json.loads((LINE_2 / "commands.json").read_text())["commands"]
    seen = ReplayGuard(LINE_2 / "commands.json")
    for command_id, (issued_s, expires_s) in commands.items():
        with pytest.raises(EdgesortError, match="replay"):
            seen.admit(command_id, issued_s, expires_s, issued_s)
        seen.admit(f"not {command_id}", issued_s, expires_s, issued_s)
    assert len(commands) == 3


def test_a_rolled_out_pack_builds_again_on_the_images_that_it_kept(edgesort):
    (pack,) = LINE_2.glob("line/packs/*/beans-2")
    result = edgesort("build", shutil.copytree(pack, "again"), "--backend", "cpu")
    assert result.exit_code == 0, result.output


def test_the_settings_in_its_manual_still_load():

    assert load_settings(Path("manual/line.toml")).ejector[0].pins[-1] == "GPIO11"
    assert len(validated(StationSettings, read_toml(Path("manual/unit.toml")), "unit.toml").lamp) == 3
