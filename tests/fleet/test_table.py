import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from edge_tools.fleet import roster
from edge_tools.fleet.feed import Subscription
from paho.mqtt.subscribeoptions import SubscribeOptions

from benchmarks.mosquitto import HOST, Relay, free_port, until
from edge.mqtt import publisher
from edge.mqtt.endpoint import Endpoint
from edge.mqtt.link import Link
from edge.unit_settings import Mqtt

STATUS = {"schema": 1, "time": "t", "state": "running", "versions": {}, "lot": None, "alarms": [], "replay": False}


def test_the_table_holds_every_unit_with_the_dead_first(fleet, heard, broker, open_unit, stack):
    relay = stack.enter_context(closing(Relay(broker.port)))
    open_unit(relay.port, unit="zombie").on_state("running")
    heard.status(state="running")
    relay.open = False
    relay.cut()
    heard.status(state="offline")
    for number in range(199):
        lot = "[red]\x1b[2J" if number == 0 else None
        heard.client.publish(f"edgesort/plant/u{number:03}/status", json.dumps(STATUS | {"lot": lot}), 1, retain=True)
    heard.client.publish("edgesort/plant/junk/status", "{", 1, retain=True).wait_for_publish()
    lines = fleet("units").stdout.splitlines()
    assert (lines[0], len(lines)) == ("200 units, 1 offline, 199 running", 202)
    assert lines[2].split() == ["default/zombie", "offline"]
    assert lines[3].split() == ["plant/u000", "running", r"[red]\x1b[2J"]


def test_a_unit_that_says_nothing_is_marked(start_line, broker, stack, monkeypatch):
    start_line()
    feed = stack.enter_context(
        closing(Subscription(Endpoint(Mqtt(host=HOST, port=broker.port), Path()), roster.TOPICS))
    )
    units = roster.Roster(feed)
    until(lambda: units.hear(feed.take(1)) or any(unit.stats for unit in units.units.values()))
    assert (units.headline(), units.table().row_count) == ("1 unit, 1 running", 1)
    monkeypatch.setattr(roster, "SILENT_S", 0)
    assert units.headline() == "1 unit, 1 silent"


def test_a_table_that_is_printed_once_has_the_lines_figures(start_line, fleet, monkeypatch):
    monkeypatch.setattr(roster, "FIGURES_S", 60)
    start_line()
    heading, row = fleet("units", "--once").stdout.splitlines()[1:]
    assert row[heading.index("items/s") : heading.index(" late")].strip().isdigit()


def test_a_command_to_a_named_unit_waits_for_no_other(start_line, fleet, monkeypatch):
    monkeypatch.setattr(roster, "QUIET_S", 9999)
    start_line()
    assert fleet("send", "one", "pause").exit_code == 0


def test_watch_prints_the_topics_asked_for(fleet, heard):
    for unit in ("other", "mine"):
        heard.client.publish(f"edgesort/plant/{unit}/status", "a\x1b\n", 1, retain=True).wait_for_publish()
    assert fleet("watch", "--unit", "mine", "--count", 1).output == "edgesort/plant/mine/status a\\x1b\\n\n"
    assert fleet("watch", "--unit", "#").exit_code == 2


def test_a_missing_broker_is_one_line(edgesort, tmp_path):
    (tmp_path / "broker.toml").write_text(f'[mqtt]\nhost = "{HOST}"\nport = {(port := free_port())}\n')
    result = edgesort("fleet", "units", "--broker", tmp_path / "broker.toml")
    fix = "Start it, or name another with --broker"
    assert result.output == f"Error: no connection to the broker at {HOST}:{port}: Connection refused. {fix}\n"


@pytest.fixture
def like_aws(monkeypatch):
    """A subscription with a wildcard gets no retained message."""

    def subscribe(self, topic, **_):
        handling = SubscribeOptions.RETAIN_DO_NOT_SEND if "+" in topic else SubscribeOptions.RETAIN_SEND_ON_SUBSCRIBE
        self.client.subscribe(topic, options=SubscribeOptions(1, retainHandling=handling))

    monkeypatch.setattr(Link, "subscribe", subscribe)


def test_a_named_unit_is_found_where_a_wildcard_gets_no_retained_status(start_line, fleet, like_aws, caplog):
    start_line()
    assert fleet("send", "one", "pause").output == "default/one: done: paused\n"
    assert "listening" not in caplog.text


def test_there_the_table_waits_for_every_unit_to_speak(open_unit, broker, heard, fleet, like_aws, monkeypatch):
    monkeypatch.setattr(publisher, "STATUS_EVERY_S", 0.2)
    monkeypatch.setattr(roster, "ROUND_S", 2)
    for name in "abc":
        open_unit(broker.port, unit=name)
        until(lambda name=name: heard.of("status", name))
    assert fleet("units").stdout.splitlines()[0] == "3 units, 3 starting"


def test_fleet_commands_start_without_the_lines_libraries():
    code = "import sys, edge_tools.fleet.collecting, edge_tools.fleet.watching; print(*sys.modules)"
    assert not {"numpy", "cv2"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
