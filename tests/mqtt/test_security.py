import logging
import subprocess
from contextlib import closing

import pytest
import trustme

from benchmarks.mosquitto import Mosquitto, until
from edge.errors import EdgesortError
from edge.mqtt import publisher
from edge.mqtt.endpoint import Endpoint
from edge.strict import validated
from edge.unit_settings import UnitSettings
from tests.mqtt.rig import ROOT, Subscriber, records

EXAMPLES = ROOT / "examples/mosquitto"
SECRET = "s3cret pässword"


def settings(unit="one", **mqtt):
    return validated(UnitSettings, {"unit": unit, "mqtt": {"host": "broker.example"} | mqtt}, "line.toml")


@pytest.fixture
def guarded(tmp_path, stack, monkeypatch):
    """A broker with the example's ACL, and passwords."""
    (passwords := tmp_path / "passwords").touch()
    for user in ("default/one", "manager", "robot"):
        subprocess.run(["mosquitto_passwd", "-b", passwords, user, SECRET], check=True)
    (tmp_path / "password").write_text(f"\ufeff{SECRET}\r\n")
    monkeypatch.setattr(publisher, "GRACE_S", 0)
    monkeypatch.setattr(publisher, "TICK_S", 0.02)
    return stack.enter_context(closing(Mosquitto(tmp_path, f"password_file {passwords}\nacl_file {EXAMPLES}/acl")))


@pytest.fixture
def secure(tmp_path, stack):
    """A broker with the example's listener, whose certificate is for localhost."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other-ca.pem")
    for name, leaf in [
        ("broker", authority.issue_cert("localhost")),
        ("one", authority.issue_cert("one", common_name="default/one")),
    ]:
        leaf.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.pem")
        leaf.private_key_pem.write_to_path(tmp_path / f"{name}.key")
    lines = (EXAMPLES / "listener.conf").read_text().replace("listener 8883", "")
    lines = lines.replace("/etc/mosquitto/certs", str(tmp_path)).replace("/etc/mosquitto", str(EXAMPLES))
    return stack.enter_context(closing(Mosquitto(tmp_path, lines)))


@pytest.mark.parametrize("name", ["a/b", "+", "#", "$SYS", "", "..", "a\nb", "a\x85", "\ud800", "x" * 65, "😀" * 60])
def test_a_name_cannot_change_a_topic_or_a_path(name):
    with pytest.raises(EdgesortError, match=r"line\.toml: unit: "):
        settings(name)


def test_tls_is_the_default_beyond_loopback(tmp_path):
    far, near = Endpoint(settings().mqtt, tmp_path), Endpoint(settings(host="127.0.0.1").mqtt, tmp_path)
    assert (far.port, far.tls.check_hostname, near.port, near.tls) == (8883, True, 1883, None)


def test_a_password_goes_in_clear_only_when_told():
    login = {"username": "u", "password_env": "PW", "tls": False}
    with pytest.raises(EdgesortError, match=r"would go to broker\.example in clear"):
        settings(**login)
    assert not settings(**login, clear_password=True).mqtt.uses_tls
    assert not settings(**login, host="::1").mqtt.uses_tls


@pytest.mark.parametrize(
    ("mqtt", "told"),
    [
        ({"username": "u", "password": SECRET}, "mqtt.password: unknown key"),
        ({"username": "u", "password_env": SECRET}, "mqtt.password_env: .* holds no password"),
        ({"username": "u", "password_file": "none"}, "mqtt.password_file: .*none is not a file"),
        ({"password_file": "junk"}, "needs a username"),
        ({"ca_file": "junk"}, "mqtt.ca_file: not a PEM certificate"),
        ({"cert_file": "junk"}, "mqtt.cert_file: not a PEM certificate"),
        ({"ca_file": "junk", "tls": False}, "certificates need TLS"),
        ({"command_keys": [SECRET]}, r"command_keys\[1\]: not a public key"),
        ({"host": f"mqtt://u:{SECRET}@h"}, "mqtt.host"),
    ],
)
def test_mistakes_are_named_without_the_secret(tmp_path, mqtt, told):
    (tmp_path / "junk").write_text(SECRET)
    with pytest.raises(EdgesortError, match=told) as error:
        Endpoint(settings(**mqtt).mqtt, tmp_path)
    assert SECRET not in str(error.value)


@pytest.mark.parametrize("source", [{"password_file": "password"}, {"password_env": "PW"}])
def test_a_password_is_used_and_never_logged(guarded, open_unit, stack, source, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("PW", SECRET)
    manager = stack.enter_context(closing(Subscriber(guarded.port, login=("manager", SECRET))))
    unit = open_unit(guarded.port, mqtt={"username": "default/one", **source})
    unit.on_items(added := records(2))
    assert until(manager.records) == added
    manager.status(state="starting")
    assert SECRET not in caplog.text + "".join(each.payload.decode() for each in manager.messages)


def test_a_wrong_password_is_named(guarded, open_unit, monkeypatch):
    monkeypatch.setenv("PW", "wrong")
    unit = open_unit(guarded.port, mqtt={"username": "default/one", "password_env": "PW"})
    assert "it refused: Not authorized" in until(lambda: unit.alarms)[0]["message"]


def test_the_acl_keeps_a_unit_to_its_own_topics_and_refused_items_stay_in_the_journal(guarded, open_unit, stack):
    manager = stack.enter_context(closing(Subscriber(guarded.port, login=("manager", SECRET))))
    unit = open_unit(guarded.port, unit="two", mqtt={"username": "default/one", "password_file": "password"})
    unit.on_items(records(5))
    assert "refuses edgesort/default/two/items: Not authorized" in until(lambda: unit.alarms)[0]["message"]
    unit.close()
    assert unit.journal.backlog == 5
    for user in ("robot", "default/one"):
        with closing(Subscriber(guarded.port, login=(user, SECRET))) as other:
            other.client.publish("edgesort/default/one/command", user, 1).wait_for_publish()
    manager.client.publish("edgesort/default/one/command", "manager", 1)
    assert [message.payload for message in until(lambda: manager.messages)] == [b"manager"]


def test_tls_with_a_client_certificate(secure, open_unit):
    mqtt = {"host": "localhost", "ca_file": "ca.pem", "cert_file": "one.pem", "key_file": "one.key"}
    unit = open_unit(secure.port, mqtt=mqtt)
    unit.on_items(records(2000))
    unit.journal.flush()
    until(lambda: not unit.journal.backlog)
    assert "u'default/one'" in secure.log.read_text()


@pytest.mark.parametrize(
    ("mqtt", "told"),
    [
        ({"host": "localhost", "ca_file": "other-ca.pem"}, "certificate is not trusted"),
        ({"host": "localhost", "tls": True}, "certificate is not trusted"),
        ({"host": "127.0.0.1", "ca_file": "ca.pem"}, "mismatch"),
        ({"host": "localhost", "ca_file": "ca.pem"}, "no connection"),
    ],
)
def test_tls_is_verified_both_ways(secure, open_unit, mqtt, told):
    link = open_unit(secure.port, mqtt=mqtt).publisher.outbox.link
    assert told in until(lambda: link.problem)
    assert "New client connected" not in secure.log.read_text()


def test_items_that_an_open_brokers_acl_refuses_are_not_marked_delivered(tmp_path, stack, open_unit, monkeypatch):
    monkeypatch.setattr(publisher, "GRACE_S", 0)
    monkeypatch.setattr(publisher, "TICK_S", 0.02)
    (tmp_path / "acl").write_text("topic readwrite edgesort/+/+/status\n")
    broker = stack.enter_context(closing(Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {tmp_path}/acl")))
    unit = open_unit(broker.port)
    unit.on_items(records(360))
    assert "refuses edgesort/default/one/items: Not authorized" in until(lambda: unit.alarms)[0]["message"]
    unit.close()
    assert unit.journal.backlog == 360
