import sqlite3
from contextlib import closing

import pytest

from edge.errors import EdgesortError
from edge.journal.home import unit_folder
from edge.line.shot_counts import ShotCounter, ShotCounts
from edge.settings import load_settings
from edge.sorting.valves import Pulse
from tests.commissioning.lines import write_live_line


def shots(edgesort, path, *words):
    return [row.split()[0] for row in edgesort("valves", path, *words).stdout.splitlines()[1:]]


def test_chosen_nozzles_fire_in_turn_and_ready_stays_low(edgesort, wires, tmp_path):
    ejector = {"name": "high", "takes": ["broken"], "distance_mm": 300, "pins": ["GPIO4..GPIO9"], "min_pulse_ms": 150}
    path = write_live_line(tmp_path, ejector=[ejector])
    result = edgesort("valves", path, "gpio8..gpio7", "--fire", "--times", 2, "--gap-s", 0)
    assert result.output.splitlines() == ["firing high: nozzle 5 of 6, GPIO8", "firing high: nozzle 4 of 6, GPIO7"] * 2
    assert [pin for _, pin, level in wires.changes() if level] == ["GPIO8", "GPIO7"] * 2


@pytest.mark.parametrize(
    ("words", "message"),
    [(["GPIO40", "--fire"], "did you mean 'GPIO4'"), (["--replaced"], "name the PINS"), (["1..", "--fire"], "range"),
     (["--fire", "--gap-s", "nan"], "number of seconds"), (["GPIO4", "--replaced"], "sudo -u edgesort")],
)  # fmt: skip
def test_a_slip_fires_and_resets_nothing(edgesort, wires, tmp_path, words, message):
    result = edgesort("valves", write_live_line(tmp_path), *words)
    assert result.exit_code and message in result.output and not wires.changes()


def test_counts_outlast_a_restart_and_a_new_valve_starts_from_zero_while_the_line_runs(edgesort, tmp_path):
    path = write_live_line(tmp_path)
    counts = ShotCounts(unit_folder(load_settings(path), "line"))
    assert shots(edgesort, path) == ["0", "0", "0"]
    with closing(ShotCounter(counts)) as counter:
        counter.on_pulses([Pulse("GPIO4", 0, 1)] * 1200 + [Pulse("EXP0", 0, 1)] * 5)
    with closing(ShotCounter(counts)) as counter:
        assert shots(edgesort, path, "exp0", "--replaced") == ["0"]
        counter.on_pulses([Pulse("GPIO4", 0, 1), Pulse("EXP0", 0, 1)])
    assert shots(edgesort, path) == ["1,201", "0", "1"]


def test_shots_wait_for_a_disk_that_fails_and_a_newer_format_is_left_alone(tmp_path, caplog):
    (tmp_path / "valves.db").write_text("not a database, by any means")
    counter = ShotCounter(counts := ShotCounts(tmp_path))
    counter.on_pulses([Pulse("A", 0, 1)])
    counter._save()
    assert "can't be saved" in caplog.text
    (tmp_path / "valves.db").unlink()
    counter.close()
    assert counts.read()["A"][0] == 1
    with closing(sqlite3.connect(tmp_path / "valves.db")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(EdgesortError, match="upgrade edgesort"):
        counts.reset(["A"])


def test_a_valve_inside_a_range_is_not_flashed_as_an_led(edgesort, wires, tmp_path):
    path = write_live_line(tmp_path, ejector=[{"name": "a..b", "distance_mm": 300, "pins": ["GPIO4..GPIO9"]}])
    assert "the line uses GPIO5" in edgesort("calibrate", path, "--led", "BOARD29").output and not wires.changes()
