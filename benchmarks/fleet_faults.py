"""Seeded rounds of faults between a sorting line and a collector."""

import json
import random
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from edge.files import state_folder
from edge.journal.home import JOURNAL
from edge.progress import track
from edge.strict import read_toml

from .mosquitto import HOST, Mosquitto, Relay, until
from .process import Run

UNDELIVERED = "SELECT count(*) FROM log, marks WHERE id > json_extract(marks, '$.delivered')"
FAULTS = (
    "restart the broker",
    "cut the unit off",
    "cut the collector off",
    "kill -9 the unit",
    "kill -9 a collector",
)


class FaultRounds(NamedTuple):
    faults: Counter[str]
    journalled: list[str]  # ids
    collected: list[str]


def publish_to(line_toml: Path, port: int | None) -> Path:
    values = {key: value for key, value in read_toml(line_toml).items() if key != "mqtt"}
    line_toml.write_text(tomli_w.dumps(values | ({"mqtt": {"host": HOST, "port": port}} if port else {})))
    return line_toml


def query(path: Path, sql: str) -> list[Any]:
    """The first column, or nothing while the file is not yet made."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        return [row[0] for row in db.execute(sql)]
    return []


def start_collector(port: int, database: Path, *options: str) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "edge", "fleet", "collect", str(database), "--host", HOST, "--port", str(port)]
    return subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def end(process: "subprocess.Popen[bytes]", how: signal.Signals = signal.SIGTERM) -> None:
    process.send_signal(how)
    process.wait()


def run_rounds(line_toml: Path, rounds: int, seed: int, collectors: int = 1) -> FaultRounds:
    """Each round waits for the line to journal more, and then strikes with one or two faults at a random moment."""
    folder, rng, faults = line_toml.parent, random.Random(seed), Counter[str]()
    database = folder / "fleet.db"

    def in_journal(sql: str) -> list[Any]:
        return [value for path in state_folder().rglob(JOURNAL) for value in query(path, sql)]

    def journal_grows() -> None:
        before = in_journal("SELECT max(id) FROM log WHERE kind = 'items'")
        until(lambda: in_journal("SELECT max(id) FROM log WHERE kind = 'items'") not in (before, [], [None]))

    with ExitStack() as stack:
        broker = stack.enter_context(closing(Mosquitto(folder)))
        near, far = (stack.enter_context(closing(Relay(broker.port))) for _ in range(2))
        options = [["--name", str(number), *["--share", "bench"] * (collectors > 1)] for number in range(collectors)]
        running = [start_collector(far.port, database, *each) for each in options]
        stack.callback(lambda: list(map(end, running)))
        until(lambda: broker.log.read_text().count("edgesort/+/+/lots (QoS") >= collectors)
        unit = Run(publish_to(line_toml, near.port)).process
        stack.callback(lambda: end(unit))
        for index in track(range(rounds), "Faults"):
            journal_grows()
            for fault in {FAULTS[index % len(FAULTS)]: 0, rng.choice(FAULTS): 0}:
                time.sleep(rng.uniform(0, 0.5))
                faults[fault] += 1
                if fault == "restart the broker":
                    broker.close()
                    time.sleep(rng.uniform(0, 1))
                    broker.start()
                elif fault == "kill -9 the unit":
                    end(unit, signal.SIGKILL)
                    unit = Run(line_toml).process
                elif fault == "kill -9 a collector":
                    end(running[number := faults[fault] % collectors], signal.SIGKILL)
                    running[number] = start_collector(far.port, database, *options[number])
                else:
                    (near if fault == "cut the unit off" else far).cut()
        journal_grows()
        end(unit)
        for _ in range(5):  # each start sends what the last one could not
            if not any(in_journal(UNDELIVERED)):
                break
            unit = Run(line_toml).process
            journal_grows()
            end(unit)
        texts = in_journal("SELECT records FROM log WHERE kind = 'items'")
        journalled = [record["id"] for text in texts for record in json.loads(b"[%s]" % text)]
        with suppress(TimeoutError):
            until(lambda: query(database, "SELECT count(*) FROM items") >= [len(journalled)], 30)
    return FaultRounds(faults, journalled, query(database, "SELECT id FROM items"))
