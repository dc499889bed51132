"""What listeners hear of alarms, and what `--alarms` keeps."""

import json

import pytest

from edge.clock import VirtualClock
from edge.line.alarms import Alarms
from edge.line.logs import Logs


def play(folder, seconds, reports):
    """`reports` gives the (message, fault) to report at a time. Returns all that was told, and the file's entries."""
    clock, told = VirtualClock(), []
    logs = Logs(None, None, folder / "alarms", folder / "line.toml", clock)
    alarms = Alarms(clock, lambda alarm: (told.append(alarm), logs.on_alarm(alarm)))
    for tick in range(100 * seconds):
        clock.time_s = tick / 100
        for message, fault in reports(clock.time_s):
            alarms.report("belt", message, fault=fault)
        alarms.expire()
    logs.close()
    return alarms, told, [json.loads(line) for line in (folder / "alarms").read_text().splitlines()]


def test_changing_figures_are_shown_but_flood_nobody(tmp_path):
    alarms, told, entries = play(tmp_path, 70, lambda at_s: [(f"it runs at {at_s:.2f} mm/s", True)])
    assert alarms.active["belt"]["message"] == "it runs at 69.99 mm/s"
    assert [alarm["message"] for alarm in told] == ["it runs at 0.00 mm/s", "it runs at 60.00 mm/s"]
    assert len(entries) == 1


def test_a_worse_alarm_another_cause_and_a_return_are_each_an_entry(tmp_path):
    steps = {1: ("dim", False), 2: ("dim", True), 3: ("dark", True), 9: ("dark", True)}
    _, _, entries = play(tmp_path, 10, lambda at_s: [steps[int(at_s)]] if int(at_s) in steps else [])
    assert {entry["at_s"]: (entry["cause"], entry["fault"]) for entry in entries} == steps


@pytest.mark.parametrize(("second_is_a_fault", "heard"), [(True, ["one", "two"]), (False, ["one"])])
def test_causes_that_take_turns_are_told_once_and_a_warning_never_hides_a_fault(tmp_path, second_is_a_fault, heard):
    _, told, _ = play(tmp_path, 10, lambda _: [("one", True), ("two", second_is_a_fault)])
    assert [alarm["message"] for alarm in told] == heard
