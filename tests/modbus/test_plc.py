"""A running line, as mbpoll and as broken clients find it."""

import random
import re
import socket
import struct
import subprocess
import threading
import time

import pytest

from benchmarks.mosquitto import HOST, until
from edge.control.changeover import Changeover
from edge.errors import EdgesortError
from edge.modbus import device, registers, server
from tests.control.rig import copy_of_demo
from tests.mqtt.rig import ROOT
from tests.web.test_words import words

COIL, DISCRETE, INPUT, HOLDING = 0, 1, 3, 4  # mbpoll's names for the tables
READ_STATE = struct.pack(">HHHBBHH", 7, 0, 6, 1, 4, 0, 1)
RECIPES = [
    {"name": "strict", "pack": "demo", "min_score": 1},
    {"name": "b", "number": 40, "pack": "b", "rule": [], "ejector": {"reject": {"takes": ["broken"]}}},
]


class Plc:
    def __init__(self, running):
        self.running, self.unit, self.port = running, running.unit, running.unit.interfaces[-1].port

    def poll(self, table, address, *more, values=()):
        command = ["mbpoll", "-0", "-1", "-o", 10, "-p", self.port, "-t", table, "-r", address, *more, HOST, *values]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True)

    def read(self, table, address, count=1):
        result = self.poll(table, address, "-B", "-c", count)
        assert result.returncode == 0, result.stderr
        return [int(value) for value in re.findall(r"^\[\d+\]:\s+(\d+)", result.stdout, re.M)]

    def write(self, table, address, *values):
        """Returns the refusal, if any."""
        result = self.poll(table, address, values=values)
        return result.stderr.strip().rpartition(": ")[2] if result.returncode else None

    def flag(self, bit):
        return bool(self.read(INPUT, 15)[0] >> bit & 1)

    def connect(self):
        return socket.create_connection((HOST, self.port), timeout=10)


@pytest.fixture
def plc(start_line, tmp_path):
    copy_of_demo(tmp_path / "b")

    def started(product=None, **modbus):
        return Plc(start_line(product=product, recipe=RECIPES, modbus={"port": 0} | modbus))

    return started


def test_a_plc_reads_a_running_line_and_cannot_change_it_by_default(plc):
    plc = plc(product={"min_score": 1})
    assert plc.unit.interfaces[-1]._server.transport.sockets[0].getsockname()[0] == "127.0.0.1"
    until(lambda: plc.unit.stats and plc.unit.stats["ejected"])
    for table, address in [(COIL, 0), (COIL, 1), (HOLDING, 0)]:
        assert plc.write(table, address, 1) == "Illegal function"
    state, beat = plc.read(INPUT, 0, 2)
    assert (state, plc.read(COIL, 0, 2), plc.unit.recipe) == (1, [0, 0], "demo")
    before, (items, ejected), after = plc.unit.stats, plc.read("3:int", 2, 2), plc.unit.stats
    assert before["items"] <= items <= after["items"]
    assert before["ejected"]["reject"] <= ejected <= after["ejected"]["reject"]
    until(lambda: plc.read(INPUT, 1) != [beat])
    assert plc.read("3:int", 10)[0] > 0 and plc.read(INPUT, 12)[0] > 0 and 790 < plc.read(INPUT, 14)[0] < 810
    assert "Illegal data address" in plc.poll(INPUT, 32).stderr


def test_counts_are_high_word_first_and_wrap(plc):
    plc = plc()
    plc.unit.pause()
    plc.running.line.reporter._items = 2**32 + 0x12345
    until(lambda: plc.read(INPUT, 2, 2) == [1, 0x2345])


def test_a_plc_pauses_and_runs_lots_where_that_is_allowed(plc):
    plc = plc(allow_writes=True)
    for paused in (1, 1, 0):
        assert plc.write(COIL, 0, paused) is None
        until(lambda paused=paused: plc.read(INPUT, 0) == [1 + paused])
        assert (plc.read(COIL, 0), plc.running.line.pulser.ready) == ([paused], not paused)
    assert plc.write(HOLDING, 1, 1, 5) is None
    assert [plc.write(COIL, 1, 1) for _ in range(2)] == [None, None]
    until(lambda: plc.read("3:int", 24)[0] > 0)
    assert (plc.flag(4), plc.flag(5), plc.read(COIL, 1)) == (True, False, [1])
    assert [plc.write(COIL, 0, 1, 0, 1) for _ in range(2)] == [None, None]
    assert [(lot["name"], bool(lot["ended"])) for lot in plc.unit.lots()] == [("65541", True)]
    assert plc.write(COIL, 3, 1) == "Illegal data address"


def test_writes_on_every_scan_undo_nothing_that_an_operator_does_but_hold_a_pause(plc, monkeypatch):
    monkeypatch.setattr(device, "SCAN_S", 600)
    plc = plc(allow_writes=True)

    def scan(paused):
        assert (plc.write(COIL, 0, paused, 0, 0), plc.write(HOLDING, 0, 0)) == (None, None)

    scan(0)
    plc.unit.start_lot("a")
    plc.unit.choose_recipe("strict")
    plc.unit.pause()
    scan(0)
    assert (plc.unit.paused, plc.unit.lot_name, plc.unit.recipe) == (True, "a", "strict")
    scan(1)
    plc.unit.resume()
    scan(1)
    assert plc.unit.paused
    scan(0)
    assert not plc.unit.paused


def test_a_plc_sees_and_acknowledges_alarms(plc):
    plc = plc(allow_writes=True)
    plc.running.line.report("drift_size", "smaller")
    plc.running.line.report("disk", "full", fault=True)
    until(lambda: plc.read(INPUT, 0) == [3])
    assert plc.read(INPUT, 17, 7) == [7, 21, 0, 1 << 7, 1 << 5, 0, 0]
    assert [number for number, on in enumerate(plc.read(DISCRETE, 0, 64)) if on] == [7, 21]
    assert (plc.flag(3), plc.write(COIL, 2, 1), plc.flag(3), plc.flag(1)) == (True, None, False, True)


def test_a_plc_changes_the_recipe(plc, tmp_path, monkeypatch):
    plc = plc(allow_writes=True)
    plc.unit.start_lot("a")
    assert plc.write(HOLDING, 0, 2) == "Illegal data value"
    loaded, load = threading.Event(), Changeover.load
    monkeypatch.setattr(Changeover, "load", lambda *args: loaded.wait(30) and load(*args))
    assert [plc.write(HOLDING, 0, number) for number in (1, 1, 40)] == [None, None, "Slave device or server is busy"]
    assert (plc.flag(6), plc.read(INPUT, 16)) == (True, [0])
    loaded.set()
    until(lambda: not plc.flag(6))
    assert (plc.read(HOLDING, 0), plc.write(HOLDING, 0, 1)) == ([1], None)
    assert [(each["by"], each["changed"]["recipe"]) for each in plc.unit.lot["changes"]] == [("modbus", "strict")]
    (tmp_path / "b/pack.toml").unlink()
    plc.write(HOLDING, 0, 40)
    until(lambda: plc.flag(7))
    assert (plc.write(HOLDING, 0, 40), plc.read(INPUT, 16)) == ("Slave device or server failure", [1])


def test_broken_clients_change_nothing_and_keep_nobody_out(plc, stack, caplog):
    plc, rng = plc(), random.Random(0)
    steady = stack.enter_context(plc.connect())

    def ask():
        steady.sendall(READ_STATE)
        return steady.recv(100)

    assert (answer := ask()) == struct.pack(">HHHBBBH", 7, 0, 5, 1, 4, 2, 1)
    for _ in range(3 * server.MAX_CLIENTS):  # they stall in mid-request
        stack.enter_context(plc.connect()).sendall(READ_STATE[: rng.randrange(len(READ_STATE))])
    for _ in range(150):
        body = bytes([1, rng.choice([*range(1, 25), 43, 129])]) + rng.randbytes(rng.choice([0, 1, 4, 4, 4, 9, 200]))
        with plc.connect() as client:
            client.sendall(struct.pack(">HHH", 1, 0, rng.choice([len(body)] * 5 + [0, 1, 65535])) + body)
    with plc.connect() as flood, pytest.raises(OSError):
        for _ in range(10_000):
            flood.sendall(READ_STATE * 1000)
    assert (ask(), plc.read(INPUT, 0), plc.unit.alarms) == (answer, [1], [])
    assert not [record for record in caplog.records if record.levelname in ("WARNING", "ERROR", "CRITICAL")]


def test_a_client_that_never_rests_is_paced(plc):
    with plc().connect() as client:
        start_s = time.monotonic()
        for _ in range(101):
            client.sendall(READ_STATE)
            client.recv(100)
    assert time.monotonic() - start_s >= 100 * server.GAP_S


def test_a_port_that_is_taken_is_named(plc):
    with socket.create_server((HOST, 0)) as taken, pytest.raises(EdgesortError, match=r"modbus: .* already in use"):
        plc(port=taken.getsockname()[1])


def test_every_alarm_of_a_line_has_its_number_in_the_manual():
    assert set(words("en")["alarms"]) - {"history", "history_damaged", "trigger"} <= set(registers.ALARMS)
    listed = re.findall(r"(\d+) `(\w+)`", (ROOT / "docs/plant.md").read_text().partition("### Alarm numbers")[2])
    assert listed == [(str(registers.alarm_number(code)), code) for code in registers.ALARMS]
