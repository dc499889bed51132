import base64
import json
import time
from datetime import datetime, timedelta, timezone

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from edge_tools.fleet.keys import public_text

from benchmarks.mosquitto import until
from edge.errors import EdgesortError
from edge.mqtt.commands import ReplayGuard
from tests.mqtt.rig import NUMBERS, records, schema

KEY, OTHER_KEY = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
TOPIC = "edgesort/default/one/command"


def command(key=KEY, age_s=0, life_s=600, text=None, **changes):
    """Made as the docs describe it, without the product's code."""
    issued = datetime.now(timezone.utc) - timedelta(seconds=age_s)
    times = {"issued": issued.isoformat(), "expires": (issued + timedelta(seconds=life_s)).isoformat()}
    body = {"id": f"command-{next(NUMBERS)}", "site": "default", "unit": "one", **times}
    text = text or json.dumps(body | {"action": {"do": "start-lot", "name": "A"}} | changes)
    signature = base64.b64encode(key.sign(b"edgesort command 1\n" + text.encode())).decode()
    return json.dumps({"schema": 1, "command": text, "signature": signature})


@pytest.fixture
def obedient(open_unit, broker):
    def opened(keys=(OTHER_KEY, KEY)):
        before = broker.log.read_text().count(f"\t{TOPIC} (QoS")
        unit = open_unit(broker.port, mqtt={"command_keys": [public_text(key) for key in keys]})
        until(lambda: broker.subscribed(TOPIC, before + 1))
        return unit

    return opened


@pytest.fixture
def ask(heard):
    def asked(payload, **options):
        before = len(heard.of("reply"))
        heard.client.publish(TOPIC, payload, 1, **options)
        return until(lambda: heard.of("reply")[before:])[0]

    return asked


def test_a_signed_command_is_obeyed_and_answered(obedient, ask, heard):
    unit = obedient()
    reply = ask(command(id="my-own-id"))
    assert (reply["id"], reply["outcome"], unit.lot["name"]) == ("my-own-id", "done", "A")
    assert heard.of("status")[-1]["lot"] == "A"
    schema("command-text").validate(json.loads(heard.of("command")[0]["command"]))
    assert ask(command())["outcome"] == "failed"
    unit.on_items(records(3))
    assert ask(command(action={"do": "end-lot"}))["lot"]["items"] == 3


def test_a_unit_with_no_key_obeys_none(obedient, ask):
    unit = obedient(keys=())
    reply = ask(command(id="my-own-id"))
    assert (reply["id"], reply["outcome"], unit.lot) == ("my-own-id", "refused", None)
    assert "no mqtt.command_keys" in reply["message"]


def test_bad_commands_are_refused_and_answered(obedient, ask):
    unit = obedient()
    for payload, told in [
        (command(Ed25519PrivateKey.generate()), "not signed"),
        (command().replace('\\"A\\"', '\\"B\\"'), "not signed"),
        (command().replace('"signature": "', '"signature": "é'), "not signed"),
        (command(unit="two"), "another unit"),
        (command(site="elsewhere"), "another unit"),
        (command(age_s=61, life_s=60), "expired"),
        (command(age_s=-600), "from the future"),
        (command(life_s=3601), "valid for more than"),
        (command() + " " * 1_000_000, "larger than"),
        (command(action={"do": "pause"}), "has no pause"),
        (command(action={"do": "reboot\x1b[2J"}), "malformed"),
        (command(action={"do": "min-score", "min_score": float("nan")}), "malformed"),
        (command(action={"do": "roll-out", "url": "file:///pack.zip", "sha256": "0" * 64}), "malformed"),
        (command(expires="2999-01-01T00:00:00"), "malformed"),
        (command(id="../x"), "malformed"),
        (command(text="[]"), "malformed"),
        (command().replace('"schema": 1', '"schema": 2'), "malformed"),
        ("[" * 10_000, "malformed"),
        (b"\xff\x00", "malformed"),
    ]:
        reply = ask(payload)
        assert (reply["outcome"], told in reply["message"]) == ("refused", True), reply
    assert unit.lot is None
    assert ask(command())["outcome"] == "done"


def test_a_retained_command_is_refused_both_live_and_later(obedient, ask, heard):
    unit = obedient()
    assert "retained" in ask(command(), retain=True)["message"]
    unit.close()
    unit = obedient()
    assert "retained" in until(lambda: heard.of("reply")[1:])[0]["message"]
    assert unit.lots() == []


@pytest.mark.parametrize("mishap", [None, "commands.json", "line/journal.db"])
def test_a_replay_is_refused_after_a_restart_and_after_damage(obedient, ask, mishap):
    unit, payload = obedient(), command()
    assert ask(payload)["outcome"] == "done"
    unit.end_lot()
    assert "replay" in ask(payload)["message"]
    unit.close()
    if mishap:
        (unit.home.parent / mishap).write_text("junk" * 100)
    unit = obedient()
    assert "replay" in ask(payload)["message"]
    assert unit.lot is None
    assert ask(command())["outcome"] == "done"


def test_a_clock_that_goes_back_does_not_revive_a_forgotten_command(tmp_path):
    path, now_s = tmp_path / "seen", time.time()
    ReplayGuard(path).admit("old", now_s, now_s + 60, now_s)
    ReplayGuard(path).admit("new", now_s + 100, now_s + 160, now_s + 100)
    assert "old" not in path.read_text()
    with pytest.raises(EdgesortError, match="replay"):
        ReplayGuard(path).admit("old", now_s, now_s + 60, now_s)
