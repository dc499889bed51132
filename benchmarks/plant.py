"""`python -m benchmarks plant`: the figures of docs/plant.md."""

import http.client
import json
import multiprocessing
import os
import shutil
import socket
import statistics
import struct
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
import tomli_w

from edge.clock import utc_text
from edge.control import actions
from edge.control.unit import Unit
from edge.files import temporary_state
from edge.journal.events import alarm_of
from edge.journal.store import Waiting
from edge.mqtt.endpoint import Endpoint
from edge.settings import load_settings
from edge.strict import read_toml
from edge.unit_settings import Mqtt
from tools.bench.line import LINE_TOML
from tools.fleet.keys import make_key, public_text
from tools.fleet.sender import Sender

from .fleet import drawn_lots
from .fleet_faults import end
from .mosquitto import HOST, Mosquitto, free_port, until
from .process import Run, write_copy

PARTS = ("turns", "requests")
TURN_S = 4
RECIPES, ALARMS, LOTS = 10, 100, 1000  # of a usual line, the last two in its journal
COUNTS = ("items", "pulses", "late_pulses", "dropped_views", "unseen_mm")


def _request(function: int, address: int, value: int) -> bytes:
    return struct.pack(">HHHBBHH", 1, 0, 6, 1, function, address, value)


def _misbehave(port: int) -> None:
    """Clients that poll without rest, flood, never read, stall and send noise, each connecting again at once."""
    read = _request(4, 0, 32)

    def client(data: bytes, reads: bool, rest_s: float) -> None:
        while True:
            with suppress(OSError), socket.create_connection((HOST, port), timeout=1) as stream:
                while not stream.sendall(data) and (not reads or stream.recv(4096)):  # type: ignore[func-returns-value]
                    time.sleep(rest_s)
            time.sleep(0.005)

    os.nice(5)  # they stand for other machines, so should leave the cores to the line
    kinds = [(read, True, 0.0), (read * 1000, False, 0.01), (read * 10, False, 0.02), (read[:1], False, 0.5)]
    for kind in [*kinds, (bytes(range(256)), False, 0.02)] * 2:
        threading.Thread(target=client, args=kind).start()


class Controls:
    """The page and Modbus, each with its connection kept open."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._page = http.client.HTTPConnection(HOST, values["web"]["port"])
        self._plc = socket.create_connection((HOST, values["modbus"]["port"]))

    def http(self, path: str, body: object = None) -> Any:
        self._page.request(*(("GET", path) if body is None else ("POST", path, json.dumps(body))))
        response = self._page.getresponse()
        assert response.status == 200
        return json.load(response)

    def modbus(self, function: int, address: int, value: int) -> None:
        self._plc.sendall(_request(function, address, value))
        assert self._plc.recv(260)[7] == function

    def counts(self) -> Counter[str]:
        self._page.close()  # it may have timed out
        stats = self.http("/api/state")["stats"]
        return Counter({key: stats[key] for key in COUNTS})


def _compare_turns(controls: Controls, port: int, turns: int) -> None:
    def abuse() -> None:
        (clients := multiprocessing.Process(target=_misbehave, args=[port])).start()
        time.sleep(TURN_S)
        clients.kill()
        clients.join()

    def change() -> None:
        for second in range(TURN_S):
            controls.modbus(6, 0, 1 - second % 2)
            time.sleep(1)

    cases: dict[str, Callable[[], None]] = {
        "left alone": partial(time.sleep, TURN_S),
        "ten bad Modbus clients": abuse,
        "a recipe a second": change,
    }
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, case in [*cases.items()] * turns:
        before = controls.counts()
        case()
        time.sleep(1.1)  # for the next statistics
        totals[name] += controls.counts() - before
    for name, counts in totals.items():
        print(f"{name:24}", ", ".join(f"{key} {counts[key]:g}" for key in COUNTS))


def _fill_journal(line_toml: Path, size: int) -> None:
    with closing(Unit(load_settings(line_toml), role="line", replay=True)) as unit:
        for active in [True, False] * size * ALARMS:
            unit.on_alarm(alarm_of(utc_text(time.time()), "late_pulses", "pulses came late", active, False))
        unit.acknowledge()
        with unit.journal.store() as store:
            store.write([], drawn_lots(size * LOTS), Waiting(True, {}), outgoing=False, lost=0, vouched=())


def _time_requests(controls: Controls, sender: Sender) -> None:
    def command(action: actions.Action) -> None:
        (reply,) = sender.send(sender.roster.matching(["*/*"]), action, 60).values()
        assert reply["outcome"] == "done", reply["message"]

    def lot(turn: int) -> actions.Action:
        return actions.EndLot(do="end-lot") if turn else actions.StartLot(do="start-lot", name="Farm 12")

    def pack(turn: int) -> actions.Action:
        switch = actions.SwitchPack(do="switch-pack", pack="copy", trial_s=0)
        return actions.RollBack(do="roll-back") if turn else switch

    pause, resume, recipes = actions.Pause(do="pause"), actions.Resume(do="resume"), ("other", "first")
    cases: dict[str, Callable[[int], object]] = {
        "lot, Modbus": lambda turn: controls.modbus(5, 1, 0 if turn else 0xFF00),
        "lot, MQTT": lambda turn: command(lot(turn)),
        "read, Modbus": lambda _: controls.modbus(4, 0, 32),
        "read coils, Modbus": lambda _: controls.modbus(1, 0, 3),
        "read alarm bits, Modbus": lambda _: controls.modbus(2, 0, 64),
        "read recipe, Modbus": lambda _: controls.modbus(3, 0, 3),
        "read, HTTP": lambda _: controls.http("/api/state"),
        "recipe, Modbus": lambda turn: controls.modbus(6, 0, 1 - turn),
        "recipe, HTTP": lambda turn: controls.http("/api/recipe", {"name": recipes[turn]}),
        "recipe, MQTT": lambda turn: command(actions.ChooseRecipe(do="recipe", name=recipes[turn])),
        "pause, Modbus": lambda turn: controls.modbus(5, 0, 0 if turn else 0xFF00),
        "pause, HTTP": lambda turn: controls.http("/api/resume" if turn else "/api/pause", {}),
        "pause, MQTT": lambda turn: command(resume if turn else pause),
        "min-score, MQTT": lambda turn: command(actions.SetMinScore(do="min-score", min_score=0.5 + turn / 10)),
        "snapshot, MQTT": lambda _: command(actions.Snapshot(do="snapshot")),
        "pack and back, MQTT": lambda turn: command(pack(turn)),
    }
    for name, ask in cases.items():
        if name == "read, Modbus":  # from here on a lot is open, as in production
            command(lot(0))
        controls.counts()
        took_ms = []
        for turn in [0, 1] * 10:
            time.sleep(0.03)
            start_s = time.perf_counter()
            ask(turn)
            took_ms.append(1000 * (time.perf_counter() - start_s))
        print(f"{name:24} {statistics.median(took_ms):.1f} ms, at most {max(took_ms):.1f}")


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=LINE_TOML)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS, help="Default: both.")
@click.option("--turns", type=click.IntRange(1), default=3, show_default=True, help=f"Of {TURN_S} s, for each case.")
@click.option("--loops", type=click.IntRange(1), default=200, show_default=True, help="Of the recording, at most.")
@click.option("--size", type=click.IntRange(1, 10), default=1, help="Times the usual recipes, past alarms and lots.")
def plant(line_toml: Path, parts: tuple[str, ...], turns: int, loops: int, size: int) -> None:
    """Work LINE.toml's folder of frames in real time over Modbus, HTTP and MQTT."""
    with temporary_state() as folder, ExitStack() as stack:
        line, key = write_copy(line_toml, folder, loops), make_key(folder / "fleet.key")
        broker, values = stack.enter_context(closing(Mosquitto(folder))), read_toml(line)
        values["product"]["name"] = "first"
        names = ["other", *(f"spare {number}" for number in range(2, size * RECIPES))]
        values["recipe"] = [{"name": name, "min_score": 0.6} for name in names]
        shutil.copytree(values["product"]["pack"], folder / "copy")
        values |= {"web": {"port": free_port()}, "modbus": {"port": free_port(), "allow_writes": True}}
        values["mqtt"] = {"host": HOST, "port": broker.port, "command_keys": [public_text(key)]}
        line.write_text(tomli_w.dumps(values))
        _fill_journal(line, size)
        start_s = time.monotonic()
        stack.callback(end, (run := Run(line)).process)
        until(lambda: run.items_file.exists() and run.items)
        print(f"the first item came after {time.monotonic() - start_s:.1f} s")
        until(lambda: run.items > 300)
        controls, endpoint = Controls(values), Endpoint(Mqtt(host=HOST, port=broker.port), folder)
        if "turns" in parts:
            _compare_turns(controls, values["modbus"]["port"], turns)
        if "requests" in parts:
            _time_requests(controls, stack.enter_context(closing(Sender(endpoint, key, ["*/*"], lambda *_: None))))
