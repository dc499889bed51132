"""A real broker, a subscriber that checks all that it hears against the published schemas, and units without a line.

Import the fixtures that you need into a conftest.py.
"""

import itertools
import json
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import paho.mqtt.client as paho
import pytest
from jsonschema import Draft202012Validator

from benchmarks.mosquitto import HOST, Mosquitto, until
from edge.cli.units import start_unit
from edge.control.unit import Unit
from edge.journal import journal
from edge.mqtt import link, outbox, publisher
from edge.unit_settings import UnitSettings

ROOT = Path(__file__).resolve().parents[2]
NUMBERS = itertools.count()


@cache
def schema(kind):
    return Draft202012Validator(json.loads((ROOT / f"schemas/{kind}.schema.json").read_text()))


def records(count, **changes):
    fixed = {"time": "2027-01-02T03:04:05.678Z", "label": "intact", "score": 0.9, "unsure": False, "ejector": None}
    fixed |= {"along_mm": 1.0, "across_mm": 2.0, "length_mm": 17.0, "width_mm": 9.0}
    return [{"id": f"run-{next(NUMBERS)}", **fixed, **changes} for _ in range(count)]


def ids(some):
    return [record["id"] for record in some]


class Subscriber:
    def __init__(self, port, topic="edgesort/#", login=None):
        self.messages = []
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe(topic, 1)
        client.on_subscribe = lambda *_: setattr(self, "subscribed", True)
        client.on_message = lambda _, __, message: self.messages.append(message)
        self.subscribed, self._checked = False, {}
        if login:
            client.username_pw_set(*login)
        client.connect(HOST, port)
        client.loop_start()
        until(lambda: self.subscribed)

    def of(self, kind, unit=None):
        """The messages so far."""
        chosen = [
            each for each in list(self.messages) if each.topic.endswith(f"/{unit}/{kind}" if unit else f"/{kind}")
        ]
        for each in chosen:
            if id(each) not in self._checked:
                self._checked[id(each)] = body = json.loads(each.payload)
                schema(kind).validate(body | ({"items": body["items"][:20]} if kind == "items" else {}))
        return [self._checked[id(each)] for each in chosen]

    def records(self, kind="items", unit=None):
        return [record for message in self.of(kind, unit) for record in message[kind]]

    def status(self, **wanted):
        """Wait for the latest status to have these values."""
        return until(lambda: next((s for s in self.of("status")[-1:] if s | wanted == s), None))

    def alarm(self, code, active=True):
        return until(lambda: next((a for a in self.records("alarms") if (a["code"], a["active"]) == (code, active)), 0))

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


@pytest.fixture
def stack():
    with ExitStack() as exits:
        yield exits


@pytest.fixture
def brisk(monkeypatch):
    """Shorter waits between writes and between attempts to connect, and patience at exit for a busy machine."""
    monkeypatch.setattr(journal, "WRITE_EVERY_S", 0.05)
    monkeypatch.setattr(publisher, "EXIT_WAIT_S", 30)
    monkeypatch.setattr(outbox, "SETTLE_S", 0)
    monkeypatch.setattr(link, "RETRY_S", (0.05, 0.1))


@pytest.fixture
def broker(tmp_path, stack, brisk):
    return stack.enter_context(closing(Mosquitto(tmp_path)))


@pytest.fixture
def heard(broker, stack):
    return stack.enter_context(closing(Subscriber(broker.port)))


@pytest.fixture
def open_unit(tmp_path, stack, brisk):
    """Opens units without a line, which are closed when the test ends. With a port, they publish."""

    def opened(port=None, *, mqtt=None, role="line", replay=False, picks=False, **values):
        values |= {"mqtt": {"host": HOST, "port": port} | (mqtt or {})} if port else {}
        unit = Unit(UnitSettings.model_validate({"unit": "one"} | values), role=role, replay=replay)
        stack.callback(unit.close)
        unit.has_robot = picks
        unit.publisher = next(iter(start_unit(unit, tmp_path).interfaces), None)
        return unit

    return opened
