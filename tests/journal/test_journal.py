import csv
import io
import json
import os
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from benchmarks.mosquitto import free_port, until
from edge.errors import Cause, EdgesortError
from edge.journal import alarm_history, buffer, journal, store
from edge.journal.events import alarm_of
from edge.journal.lots import csv_text, lots_csv
from tests.mqtt.rig import ROOT, ids, records

GRADE = {"product": "banana", "label": "ripe", "score": 0.9, "unsure": False, "ejector": None, "measures": {"a": 1}}


def codes(unit):
    return {alarm["code"]: alarm for alarm in unit.alarms}


def totals(lot):
    return {(each["label"], each["ejector"], each["size_mm"]): each["items"] for each in lot["totals"]}


def fill(unit, count):
    added = []
    for _ in range(count // 500):
        unit.on_items(some := records(500))
        unit.journal.flush()
        added += some
    return added


@contextmanager
def full_disk():
    """No file of this process can be written past its first byte."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_lot_counts_by_label_ejector_and_size_across_a_restart(open_unit):
    unit = open_unit()
    unit.on_items(records(7))
    unit.start_lot("Monday")
    unit.on_items(records(3, length_mm=14.9) + records(2, length_mm=15.0))
    unit.close()
    unit = open_unit()
    unit.on_items(records(1, length_mm=19.9) + records(4, label="broken", ejector="reject", length_mm=8.0))
    lot = unit.end_lot()
    unit.on_items(records(5))
    assert totals(lot) == {("intact", None, 10): 3, ("intact", None, 15): 3, ("broken", "reject", 5): 4}
    assert (lot["items"], lot["fully_inspected"], bool(lot["ended"])) == (10, True, True)
    assert (unit.lot, unit.lots()) == (None, [lot])


def test_hand_fed_grades_are_counted_and_published(open_unit, broker, heard):
    unit = open_unit(broker.port, role="station")
    lot = unit.start_lot("Stall 4")
    unit.on_items([grade := {"id": "g1", "time": "2027-01-02T03:04:05.678Z", **GRADE}])
    assert unit.lot["totals"] == [
        {"product": "banana", "label": "ripe", "unsure": False, "ejector": None, "size_mm": None, "items": 1}
    ]
    assert until(heard.records) == [grade]
    assert heard.of("items")[0]["lot"] == lot["id"]


def test_lots_are_not_started_or_ended_by_mistake(open_unit):
    unit = open_unit()
    with pytest.raises(EdgesortError, match="no lot is open"):
        unit.end_lot()
    for name in ("", " ", "a\nb", "x" * 101):
        with pytest.raises(EdgesortError, match="printable"):
            unit.start_lot(name)
    unit.start_lot("first")
    with pytest.raises(EdgesortError, match="'first' is still open"):
        unit.start_lot("second")


def test_a_repeated_request_starts_or_ends_its_own_lot_only(open_unit):
    unit = open_unit()
    first = unit.start_lot(" 王记\u3000香蕉 ", "a" * 16)
    assert (first["name"], unit.start_lot("again", "a" * 16)) == ("王记\u3000香蕉", first)
    ended = unit.end_lot(first["id"])
    second = unit.start_lot("second")
    unit.close()
    unit = open_unit()
    assert unit.end_lot(first["id"]) == unit.start_lot("late", first["id"]) == ended
    with pytest.raises(EdgesortError, match="not open"):
        unit.end_lot("b" * 16)
    assert unit.lot["id"] == second["id"]


def test_alarms_are_remembered_with_their_worst_cause_and_who_has_seen_them(open_unit):
    def tell(message, active=True, fault=False):
        unit.on_alarm(alarm_of("2027-01-02T03:04:05.678Z", "camera", message, active, fault))

    unit = open_unit()
    unit.start_lot("a")
    tell("a bad frame")
    unit.acknowledge(unit.alarm_history()[0]["id"])
    assert unit.alarm_history()[0]["acknowledged"] and unit.lot["fully_inspected"]
    tell(Cause("dark", "too dark", level=3), fault=True)
    assert not unit.alarm_history()[0]["acknowledged"] and not unit.lot["fully_inspected"]
    tell("a bad frame")
    tell("a bad frame", active=False)
    tell("again")
    unit.acknowledge()
    unit.close()
    (unit := open_unit(replay=True)).close()
    assert unit.alarm_history() == []
    again, first = open_unit().alarm_history()
    assert (first["message"], first["values"], first["fault"]) == ("too dark", {"level": 3}, True)
    assert again["message"] == "again" and all(each["cleared"] and each["acknowledged"] for each in (first, again))


def test_a_flood_of_alarms_keeps_the_latest_and_those_that_stand(open_unit, monkeypatch):
    for module in (alarm_history, store):
        monkeypatch.setattr(module, "KEPT_ALARMS", 5)
    unit = open_unit()
    unit.report("broker", "away")
    for number in range(20):
        unit.report("disk", str(number))
        unit.report("disk", None)
        unit.journal.flush()
    assert [each["message"] for each in unit.alarm_history()] == ["19", "18", "17", "16", "away"]
    unit.close()
    assert len(open_unit().alarm_history()) == 5


def test_a_replay_leaves_a_real_lot_alone(open_unit):
    unit = open_unit()
    unit.start_lot("real")
    unit.on_items(records(2) + records(3, replay=True))
    unit.close()
    replay = open_unit(replay=True)
    replay.start_lot("trial")
    replay.on_items(records(5, replay=True))
    replay.on_state("fault")
    replay.close()
    lots = [(lot["name"], lot["replay"], lot["items"], lot["fully_inspected"]) for lot in open_unit().lots()]
    assert lots == [("real", False, 2, True), ("trial", True, 5, False)]


@pytest.mark.parametrize(
    ("event", "value"), [("on_uninspected", [12.5, "camera"]), ("on_state", ["paused"]), ("on_state", ["fault"])]
)
def test_unseen_belt_a_pause_or_a_fault_marks_the_lot(open_unit, broker, heard, event, value):
    unit = open_unit(broker.port)
    unit.start_lot("a")
    getattr(unit, event)(*value)
    until(lambda: heard.records("lots")[1:])
    assert [lot["fully_inspected"] for lot in heard.records("lots")] == [True, False]
    assert unit.end_lot()["uninspected_mm"] == (12.5 if event == "on_uninspected" else 0)
    unit.on_state("running")
    assert unit.start_lot("b")["fully_inspected"]


def test_kill_9_keeps_what_was_written_marks_the_lot_and_fires_the_will(open_unit, broker, heard, stack):
    code = f"""
import time, pathlib
from edge.cli.units import start_unit
from edge.control.unit import Unit, UnitSettings
settings = UnitSettings.model_validate({{"unit": "one", "mqtt": {{"host": "127.0.0.1", "port": {broker.port}}}}})
unit = start_unit(Unit(settings, role="line"), pathlib.Path())
unit.on_state("running")
unit.start_lot("night")
unit.on_items({records(30)})
time.sleep(600)
"""
    child = subprocess.Popen([sys.executable, "-c", code], cwd=ROOT)
    stack.callback(child.kill)
    until(heard.records)
    heard.status(state="running")
    child.send_signal(signal.SIGKILL)
    child.wait()
    heard.status(state="offline")
    lot = open_unit().lot
    assert (lot["name"], lot["items"], lot["fully_inspected"]) == ("night", 30, False)


def test_names_stay_text_in_a_spreadsheet(open_unit):
    unit = open_unit()
    unit.start_lot('=HYPERLINK("x"), 花生')
    unit.on_items(records(2, label="@cmd", ejector="+1"))
    (row,) = csv.DictReader(io.StringIO(lots_csv(unit.lots())))
    assert (row["lot"], row["label"], row["ejector"]) == ('\'=HYPERLINK("x"), 花生', "'@cmd", "'+1")
    assert (row["size_from_mm"], row["size_below_mm"], row["items"]) == ("15", "20", "2")
    risky, safe = ["007", "1-2", "-3", "\t=1", " =1", "MAR1", "true"], ["March lot", "花生", "A-1"]
    assert next(csv.reader([csv_text([risky + safe])])) == [f"'{name}" for name in risky] + safe


def test_the_cap_takes_delivered_detail_first_and_silently(open_unit, broker, heard):
    unit = open_unit(broker.port, journal={"max_mb": 1})
    for _ in range(20):
        last = fill(unit, 500)[-1]
        until(lambda last=last: heard.records()[-1:] == [last])
    assert len(heard.records()) == 10_000
    assert not unit.alarms
    assert sum(path.stat().st_size for path in unit.home.glob("journal.db*")) < 1.2e6


def test_undelivered_loss_is_counted_and_shows_as_a_gap_but_lots_are_whole(open_unit, broker, heard):
    unit = open_unit(free_port(), journal={"max_mb": 1})
    unit.start_lot("long")
    added = fill(unit, 10_000)
    assert unit.end_lot()["items"] == 10_000
    assert "journal_loss" in codes(unit)
    unit.close()
    unit = open_unit(broker.port, journal={"max_mb": 1})
    heard.alarm("journal_loss", active=False)
    kept = heard.records()
    lost = 10_000 - len(kept)
    assert 0 < lost < 10_000
    assert kept == added[lost:]
    assert heard.of("items")[0]["seq"] == lost + 1
    assert f"dropped {lost} undelivered items" in heard.records("alarms")[-1]["message"]
    assert [lot["items"] for lot in heard.records("lots")] == [0, 10_000]


def test_the_alarm_of_loss_clears_on_a_line_that_never_rests(open_unit, broker, monkeypatch):
    monkeypatch.setattr(journal, "WRITE_EVERY_S", 600)
    unit = open_unit(broker.port, journal={"max_mb": 1})
    unit.on_items(records(10_000))
    raised = []
    for _ in range(2):
        unit.on_items(records(1))
        unit.journal.flush()
        raised.append("journal_loss" in codes(unit))
        until(lambda: not unit.journal.backlog)
    assert raised == [True, False]


def test_a_full_disk_is_a_fault_that_loses_nothing_and_clears(open_unit, broker, heard):
    unit = open_unit(broker.port)
    unit.start_lot("a")
    with full_disk():
        unit.on_items(added := records(50))
        unit.journal.flush()
        alarm, lot = codes(unit)["journal"], unit.end_lot()
    assert alarm["fault"]
    assert "can't be written: disk I/O error" in alarm["message"]
    heard.alarm("journal", active=False)
    assert (heard.records(), unit.lots()) == (added, [lot])


def test_a_unit_starts_on_a_full_disk_and_then_finds_its_lot(open_unit):
    unit = open_unit()
    unit.start_lot("a")
    unit.close()
    with full_disk():
        unit = open_unit()
        until(lambda: "journal" in codes(unit))
    until(lambda: not unit.alarms)
    assert unit.lot["name"] == "a"


def test_memory_is_bounded_while_the_disk_is_full(open_unit, broker, heard, monkeypatch):
    monkeypatch.setattr(buffer, "MAX_UNWRITTEN_BYTES", 10_000)
    unit = open_unit(broker.port)
    unit.start_lot("a")
    with full_disk():
        for _ in range(10):
            unit.on_items(records(100))
    assert "dropped 900 undelivered" in heard.alarm("journal_loss")["message"]
    unit.on_items(records(1))
    until(lambda: heard.of("items")[1:])
    assert [message["seq"] for message in heard.of("items")] == [1, 1001]
    assert unit.lot["items"] == 1001


@pytest.mark.parametrize("start", [0, 4096])
def test_a_damaged_journal_is_set_aside_and_work_goes_on(open_unit, broker, heard, start):
    unit = open_unit()
    unit.close()
    path = unit.home / "journal.db"
    path.write_bytes(damaged := path.read_bytes()[:start] + b"\xa5" * 40_000)
    unit = open_unit(broker.port)
    unit.on_items(added := records(3))
    assert until(heard.records) == added
    (aside,) = unit.home.glob("damaged-*.db")
    assert aside.read_bytes() == damaged
    assert str(aside) in heard.alarm("journal_damaged")["message"]


@pytest.mark.parametrize("size", [0, 1, 5000])
def test_a_journal_that_was_cut_short_raises_the_alarm(open_unit, size):
    (unit := open_unit()).start_lot("a")
    unit.close()
    os.truncate(unit.home / "journal.db", size)
    unit = open_unit()
    assert (list(codes(unit)), unit.alarm_history()[0]["code"]) == (["journal_damaged"], "journal_damaged")


def test_damage_found_while_sending_keeps_the_lots(open_unit, broker, heard):
    unit = open_unit(free_port())
    unit.start_lot("old")
    unit.on_items(records(4, label="rotten"))
    old = unit.end_lot()
    unit.start_lot("new")
    unit.close()
    path = unit.home / "journal.db"
    path.write_bytes(path.read_bytes().replace(b'"rotten","score"', b'"rotten"\0"score"'))
    unit = open_unit(broker.port)
    assert "4 undelivered items" in heard.alarm("journal_damaged")["message"]
    unit.on_items(added := records(2))
    assert until(heard.records) == added
    assert unit.lots()[0] == old
    assert (unit.lot["name"], unit.lot["items"]) == ("new", 2)


def test_a_newer_format_is_refused_and_left_as_it_is(open_unit):
    unit = open_unit()
    unit.close()
    with closing(sqlite3.connect(unit.home / "journal.db")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(EdgesortError, match="format 3 is newer"):
        open_unit()
    assert not list(unit.home.glob("damaged*"))


def test_units_on_one_machine_keep_apart(open_unit, broker, heard):
    units = {name: open_unit(broker.port, unit=name) for name in ("a", "b")}
    units["c"] = open_unit(unit="a", role="station")
    added = {name: records(3) for name in units}
    for name, unit in units.items():
        unit.start_lot(name)
        unit.on_items(added[name])
    until(lambda: len(heard.records()) == 6)
    assert [ids(heard.records(unit=name)) for name in "ab"] == [ids(added[name]) for name in "ab"]
    assert [[lot["name"] for lot in unit.lots()] for unit in units.values()] == [["a"], ["b"], ["c"]]
    for options in ({}, {"port": broker.port, "role": "station"}, {"port": broker.port, "replay": True}):
        with pytest.raises(EdgesortError, match="default/b is already running"):
            open_unit(unit="b", **options)
    assert open_unit(unit="b", replay=True).home is None


def test_what_is_journalled_without_a_broker_is_never_published(open_unit, broker, heard):
    unit = open_unit()
    unit.on_items(private := records(3))
    unit.close()
    with closing(sqlite3.connect(unit.home / "journal.db")) as db:
        assert json.loads(b"[%s]" % db.execute("SELECT records FROM log").fetchone()) == private
    open_unit(broker.port).on_items(added := records(2))
    assert until(heard.records) == added
    assert heard.of("items")[0]["seq"] == 1
