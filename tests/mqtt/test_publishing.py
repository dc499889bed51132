import json
import signal
import subprocess
import sys
import time
from contextlib import closing
from importlib import import_module
from types import SimpleNamespace

import pytest
from edge_tools.fleet.schemas import TYPES, json_schema

from benchmarks.mosquitto import HOST, Relay, free_port, until
from edge.clock import utc_text
from edge.mqtt import link, picks, publisher
from edge.simulator.broker import DemoBroker
from tests.mqtt.rig import ROOT, Subscriber, ids, records


def pick(name, travel_mm=100.0):
    sizes = {"along_mm": 1.0, "across_mm": 2.0, "length_mm": 50.0, "width_mm": 30.0, "angle_deg": 10.0}
    return {"id": name, "label": "clam", "score": 0.9, **sizes, "pick_travel_mm": travel_mm, "pick_time": None}


def reading(travel_mm, speed_mm_s, at_s):
    return {"time": utc_text(at_s), "travel_mm": travel_mm, "speed_mm_s": speed_mm_s}


def shape(schema):
    """Its fields, since pydantic's releases word the rest differently."""
    parts = [schema, *schema.get("$defs", {}).values()]
    return {part["title"]: (set(part["properties"]), set(part.get("required", ()))) for part in parts}


def test_the_published_schemas_are_those_of_the_code():
    published = {path.name: json.loads(path.read_text()) for path in (ROOT / "schemas").glob("*.json")}
    assert {name: shape(schema) for name, schema in published.items()} == {
        f"{kind}.schema.json": shape(json_schema(kind)) for kind in TYPES
    }, "run `edgesort fleet schemas schemas`"


def test_items_are_batched_numbered_and_all_sent_by_a_clean_exit(open_unit, broker, heard, stack):
    unit = open_unit(broker.port)
    until(lambda: unit.publisher.outbox.link.client)
    added = records(3000)
    for record in added:
        unit.on_items([record])
    unit.close()
    until(lambda: len(heard.records()) == len(added))
    assert heard.records() == added
    messages = heard.of("items")
    assert len(messages) < 300
    assert [each["seq"] for each in messages] == [1 + added.index(each["items"][0]) for each in messages]
    assert max(len(message.payload) for message in heard.messages) < 128_000
    heard.status(state="stopped")
    late = stack.enter_context(closing(Subscriber(broker.port)))
    assert late.status()["state"] == "stopped"
    assert [message.topic for message in late.messages] == ["edgesort/default/one/status"]


def test_a_backlog_outlives_a_restart_and_is_sent_once(open_unit, broker, heard):
    unit = open_unit(free_port())
    unit.on_items(added := records(2000))
    unit.close()
    assert unit.journal.backlog == 2000
    for _ in range(2):
        unit = open_unit(broker.port)
        added.extend(records(1))
        unit.on_items(added[-1:])
        until(lambda unit=unit: heard.records()[-1:] == added[-1:] and not unit.journal.backlog)
        unit.close()
    assert heard.records() == added


def test_messages_that_a_cut_leaves_unacknowledged_are_sent_again_in_order(open_unit, broker, heard, stack):
    relay = stack.enter_context(closing(Relay(broker.port)))
    unit = open_unit(relay.port)
    until(lambda: unit.publisher.outbox.link.client)
    broker.process.send_signal(signal.SIGSTOP)
    unit.on_items(added := records(6000))
    until(lambda: unit.publisher.outbox._flying)
    relay.cut()
    broker.process.send_signal(signal.SIGCONT)
    until(lambda: ids(added)[-1] in ids(heard.records()))
    assert list(dict.fromkeys(ids(heard.records()))) == ids(added)


def test_a_missing_broker_is_an_alarm_but_no_fault(open_unit, broker, heard, stack, monkeypatch):
    monkeypatch.setattr(publisher, "GRACE_S", 0)
    monkeypatch.setattr(publisher, "TICK_S", 0.02)
    relay = stack.enter_context(closing(Relay(broker.port)))
    relay.open = False
    unit = open_unit(relay.port)
    (alarm,) = until(lambda: unit.alarms)
    assert (alarm["code"], alarm["fault"]) == ("broker", False)
    assert f"no connection to the broker at {HOST}:{relay.port}" in alarm["message"]
    relay.open = True
    heard.alarm("broker", active=False)


def test_a_frozen_broker_holds_up_neither_the_line_nor_its_exit(open_unit, broker, monkeypatch):
    monkeypatch.setattr(publisher, "EXIT_WAIT_S", 0.2)
    unit = open_unit(broker.port)
    until(lambda: unit.publisher.outbox.link.client)
    broker.process.send_signal(signal.SIGSTOP)
    unit.on_items(records(20_000))
    unit.close()
    assert unit.journal.backlog == 20_000


def test_a_broker_with_only_mqtt_3_1_1_is_served(open_unit, stack, monkeypatch):
    monkeypatch.setattr(link, "ANSWER_S", 1)
    demo = stack.enter_context(closing(DemoBroker()))
    open_unit(demo.port, unit="plain").on_items(plain := records(500))
    open_unit(demo.port, unit="named", mqtt={"username": "named"}).on_items(named := records(500))
    until(lambda: demo.ids == set(ids(plain + named)))


def test_the_hottest_sensor_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "THERMAL", tmp_path)
    assert publisher.temperature_c() is None
    for index, text in enumerate(["41250\n", "", "55500\n"]):
        (zone := tmp_path / f"thermal_zone{index}").mkdir()
        (zone / "temp").write_text(text)
    assert publisher.temperature_c() == 55.5


def test_picks_and_status_pass_a_stuck_backlog(open_unit, broker, heard):
    unit = open_unit(broker.port, picks=True)
    until(lambda: unit.publisher.picks.link.client)
    with unit.journal.store():  # neither the disk nor the outbox can move
        unit.on_items(records(5000))
        unit.on_pick(pick("a"), time.monotonic() + 600)
        unit.on_belt(reading(5.0, 300.0, 0))
        unit.on_state("running")
        until(lambda: heard.of("belt"))
        heard.status(state="running")
        assert heard.of("picks") == [{"schema": 1, **pick("a")}]
        assert not heard.of("items")
    assert {(each.qos, each.retain) for each in heard.messages if each.topic.endswith("picks")} == {(0, False)}


def test_a_pick_is_never_sent_late_or_after_an_outage(open_unit, broker, heard, stack):
    relay = stack.enter_context(closing(Relay(broker.port)))
    unit = open_unit(relay.port, picks=True)
    own = unit.publisher.picks.link
    until(lambda: own.client)
    unit.on_pick(pick("late"), time.monotonic() - 0.001)
    relay.open = False
    relay.cut()
    until(lambda: not own.client)
    unit.on_pick(pick("offline"), time.monotonic() + 600)
    relay.open = True
    until(lambda: own.client)
    unit.on_pick(pick("fresh"), time.monotonic() + 600)
    assert ids(until(lambda: heard.of("picks"))) == ["fresh"]
    heard.alarm("picks")


@pytest.mark.parametrize("jam_bytes", [0, 8_000_000])
def test_a_pick_that_the_network_holds_up_is_taken_back(open_unit, broker, heard, monkeypatch, jam_bytes):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(picks, "time", clock)
    unit = open_unit(broker.port, picks=True)
    own = unit.publisher.picks.link
    first = until(lambda: own.client)
    if jam_bytes:
        broker.process.send_signal(signal.SIGSTOP)
        for _ in range(jam_bytes // 100_000):
            own.publish("jam", bytes(100_000))
    unit.on_pick(pick("a"), 10)
    until(lambda: jam_bytes or heard.of("picks"))
    for now_s in (0.1, 0.2, 9.9):
        clock.monotonic = lambda now_s=now_s: now_s
        unit.on_belt(reading(0, 0, 0))
        if not jam_bytes:
            own.publish("ping", b"", qos=1).wait_for_publish()  # the answer carries TCP's acknowledgement too
        assert unit.publisher.picks.dropped == bool(jam_bytes and now_s > 9)
    until(lambda: not jam_bytes or own.client is not first)
    broker.process.send_signal(signal.SIGCONT)
    until(lambda: own.client)
    unit.on_pick(pick("b"), 20)
    until(lambda: "b" in ids(heard.of("picks")))
    assert ids(heard.of("picks")) == (["b"] if jam_bytes else ["a", "b"])


def test_the_example_robot_follows_a_belt_that_slows():
    robot = import_module("examples.robot").Robot()
    robot.hear("belt", reading(0, 1000, at_s=100))
    robot.hear("picks", pick("near", 300))
    robot.hear("picks", pick("missed", 400))
    robot.hear("picks", pick("stale", 900))
    robot.hear("belt", reading(200, 250, at_s=100.2))
    assert [ids(robot.due(now_s)) for now_s in (100.3, 100.59, 100.61, 100.62)] == [[], [], ["near"], []]
    robot.hear("belt", reading(500, 1000, at_s=101))
    assert (robot.due(101), ids(robot.picks)) == ([], ["stale"])
    assert (robot.due(102), robot.picks) == ([], [])


@pytest.mark.usefixtures("heard")
def test_the_example_robot_runs(open_unit, broker, stack, tmp_path):
    unit = open_unit(broker.port, picks=True)
    with (said := tmp_path / "said").open("w") as file:
        command = [sys.executable, ROOT / "examples/robot.py", HOST, str(broker.port), "default/one"]
        stack.callback(stack.enter_context(subprocess.Popen(command, stdout=file)).kill)

    def picked():
        unit.on_belt(reading(100, 0, time.time()))
        unit.on_pick(pick("a"), float("inf"))
        return said.read_text()

    assert until(picked).startswith("pick 'clam' at 2.0 mm across")
