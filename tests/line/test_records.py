"""Records say what happened, and a lot claims no more than it holds, however a run ends."""

import json
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import numpy as np
import pytest

from benchmarks.mosquitto import until
from edge.cli.units import start_unit
from edge.control.line_unit import LineUnit
from edge.control.unit import Unit
from edge.files import state_folder
from edge.journal.journal import Journal
from edge.journal.store import read_lots
from edge.line import item_file
from edge.line.assemble import Options
from edge.settings import load_settings
from edge.simulator.outcome import match
from edge.sorting.outcomes import Misses
from tests.journal.test_journal import full_disk
from tests.line.rig import loaded, sort, write_frames, write_line


def journal_path():
    (path,) = state_folder().glob("units/*/*/line/journal.db")
    return path


def stored_lot():
    (lot,) = read_lots(journal_path())
    return lot


def outcomes(lot):
    return sorted(total["outcome"] for total in lot["totals"] for _ in range(total["items"]))


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def with_lot(folder):
    return lambda line: start_unit(LineUnit(line, folder), folder).start_lot("a")


@pytest.fixture
def recording(tmp_path):
    write_frames(tmp_path / "frames", (frame.load() for frame in loaded(0.4, width_px=320)[1].frames(0)))
    return lambda **tables: write_line(tmp_path, camera={"source": "frames"}, **tables)


def test_an_item_that_a_neighbours_pulse_blows_off_is_swept(tmp_path):
    belt, camera = loaded(2)
    ejector = {"pins": ["GPIO4", "GPIO5"], "min_pulse_ms": 40, "max_duty": 1}
    run = sort([camera], options=Options(items=tmp_path / "items", fast=True), ejector=ejector)
    good = [
        (item, blown)
        for item, blown in zip(match(belt.kernels, run.items), run.blown(belt), strict=True)
        if not item["ejector"]
    ]
    assert 10 < sum(blown for _, blown in good) < len(good) - 10
    wrong = [
        item
        for item, blown in good
        if (item["outcome"], item.get("swept_to")) != (("swept", "reject") if blown else ("passed", None))
    ]
    assert len(wrong) <= 1  # air that ends within a measuring error of a centre
    assert lines_of(tmp_path / "items") == run.items


def test_a_missed_reject_marks_the_lot_even_without_a_fault(tmp_path):
    def lose_a_shot(line):
        with_lot(tmp_path)(line)
        fire, lost = line.pulser.fire, []
        line.pulser.fire = lambda shots: lost.extend(shots) if not lost else fire(shots)

    run = sort([loaded(1, rate=30)[1]], before=lose_a_shot)
    assert [(alarm["code"], alarm["fault"]) for alarm in run.alarms if alarm["active"]] == [("missed", False)]
    lot = stored_lot()
    assert (outcomes(lot), lot["fully_inspected"]) == (sorted(item["outcome"] for item in run.items), False)
    assert "missed" in outcomes(lot)


def test_a_stop_cancels_the_rejects_on_their_way_and_marks_the_lot(tmp_path):
    def stop_early(line):
        line.reporter.listeners[-1].on_stats = lambda stats: line.stop()
        with_lot(tmp_path)(line)

    run = sort([loaded(2)[1]], before=stop_early)
    aimed = [item["outcome"] for item in run.items if item["ejector"]]
    assert set(aimed) == {"ejected", "cancelled"}
    assert aimed.count("ejected") == run.stats["ejected"]["reject"] <= len(run.pulses) * 2
    assert (stored_lot()["items"], stored_lot()["fully_inspected"]) == (run.stats["items"], False)


def test_items_on_their_way_outlive_a_kill(recording, tmp_path):
    path, items = recording(ejector={"distance_mm": 100_000}), tmp_path / "items"
    with closing(Unit(settings := load_settings(path), role="line", replay=True)) as unit:
        unit.start_lot("a")

    def waiting():
        with closing(sqlite3.connect(journal_path())) as db:
            return [record for (text,) in db.execute("SELECT records FROM waiting") for record in json.loads(text)]

    with subprocess.Popen(
        [sys.executable, "-m", "edge", "run", path, "--items", items], stderr=subprocess.DEVNULL
    ) as run:
        try:
            until(lambda: any(record["ejector"] for record in waiting()))
        finally:
            run.kill()
    journalled = waiting()
    until(items.read_text)
    assert lines_of(items)[: len(journalled)] == journalled
    assert {(bool(item["ejector"]), item["outcome"]) for item in journalled} == {(True, "unknown"), (False, "passed")}
    with closing(Unit(settings, role="line", replay=True)) as unit:
        assert (unit.lot["items"], unit.lot["fully_inspected"]) == (len(journalled), False)


def test_a_full_disk_fails_the_run_and_leaves_no_lot_that_claims_too_much(recording, edgesort, monkeypatch):
    start = Journal.start

    def fill_up(journal):
        start(journal)
        journal.start_lot("a")
        stack.enter_context(full_disk())

    monkeypatch.setattr(Journal, "start", fill_up)
    path = recording()
    with ExitStack() as stack:
        result = edgesort("run", path, "--fast")
    items = int(result.stdout.split()[0])
    assert (result.exit_code, f"lacks {items} items" in result.output, items > 0) == (1, True, True)
    assert (stored_lot()["items"], stored_lot()["fully_inspected"]) == (0, False)


def test_a_live_line_adds_to_its_items_and_a_replay_never_replaces_them(recording, edgesort, tmp_path):
    path = tmp_path / "items"
    runs = [sort([loaded(0.3)[1]], options=Options(items=path), camera={"source": "gst://drawn"}) for _ in range(2)]
    assert all(run.items for run in runs)
    assert "holds a live line's items" in edgesort("run", recording(), "--fast", "--items", path).output
    assert lines_of(path) == runs[0].items + runs[1].items


def test_a_writer_that_raises_is_an_alarm_and_a_failing_exit(recording, edgesort, tmp_path, monkeypatch):
    monkeypatch.setattr(item_file, "append", lambda *_: 1 / 0)
    result = edgesort("run", recording(), "--fast", "--items", tmp_path / "items", "--alarms", tmp_path / "alarms")
    assert (result.exit_code, "ZeroDivisionError" in result.output) == (1, True)
    assert [(alarm["code"], alarm["fault"]) for alarm in lines_of(tmp_path / "alarms")] == [("disk", True)]


def first_fault_s(rng, rejects_per_s, chance, seconds):
    misses, counts = Misses(), rng.poisson(rejects_per_s / 10, 10 * seconds)
    for tick, (aimed, missed) in enumerate(zip(counts.tolist(), rng.binomial(counts, chance).tolist(), strict=True)):
        if aimed:
            misses.add(tick / 10, aimed, missed)
        if missed and misses.many:
            return tick / 10
    return None


@pytest.mark.parametrize("rejects_per_s", [2, 10, 300])
def test_bad_luck_stops_no_line_and_a_dead_valve_soon_does(rejects_per_s):
    rng = np.random.default_rng(0)
    assert first_fault_s(rng, rejects_per_s, 0.02, 2 * 3600) is None
    assert first_fault_s(rng, rejects_per_s, 1, 60) < 0.1 + 8 / rejects_per_s
