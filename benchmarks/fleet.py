"""`python -m benchmarks fleet`: the journal, MQTT and the collector against a real Mosquitto on loopback."""

import multiprocessing
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from multiprocessing.synchronize import Event
from pathlib import Path
from statistics import median

import click
from pydantic_core import to_json

from edge.cli.units import start_unit
from edge.clock import utc_text
from edge.control.unit import Unit
from edge.files import temporary_state
from edge.journal.events import ItemRecord
from edge.journal.lots import Lot, OpenLot
from edge.journal.store import LogRow, Waiting
from edge.mqtt.endpoint import Endpoint
from edge.settings import load_settings
from edge.unit_settings import Mqtt, UnitSettings
from tools.bench.line import LINE_TOML
from tools.fleet.database import Database
from tools.fleet.feed import Subscription
from tools.fleet.keys import make_key, public_text

from .fleet_faults import end, publish_to, query, run_rounds, start_collector
from .mosquitto import HOST, Mosquitto, Relay, free_port, until
from .process import Run, TimedCommand, resident_mb, write_copy

PARTS = ("faults", "backlog", "commands", "lots")
BACKLOG = 1_000_000
ITEMS_A_WRITE = 100  # as a line of 200 items a second leaves them
UNITS, LOTS = 20, 1000  # of a usual fleet
UNITS_A_PROCESS = 50  # paho's select() stops at 1,024 open files
TIMES = 4


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=LINE_TOML)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS, help="Default: all.")
@click.option("--rounds", type=click.IntRange(1), default=50, show_default=True, help="Of faults.")
@click.option("--seed", default=0)
@click.option("--collectors", type=click.IntRange(1, 8), default=1, help="Several share a subscription.")
@click.option("--size", type=click.IntRange(1, 10), default=1, help="Times the usual units and lots.")
def fleet(line_toml: Path, parts: tuple[str, ...], rounds: int, seed: int, collectors: int, size: int) -> None:
    """Measure loss under faults, a backlog and each command, on LINE.toml's frames."""
    for part in parts:
        with temporary_state() as folder:
            line = write_copy(line_toml, folder, 40)
            if part == "faults":
                _faults(line, rounds, seed, collectors)
            elif part == "lots":
                _lots(folder, size * LOTS)
            else:
                with closing(Mosquitto(folder)) as broker:
                    if part == "commands":
                        _commands(folder, broker, size * UNITS)
                    else:
                        _backlog(line, broker)


def _faults(line_toml: Path, rounds: int, seed: int, collectors: int) -> None:
    faults, journalled, collected = run_rounds(line_toml, rounds, seed, collectors)
    print(f"{rounds} rounds: " + ", ".join(f"{fault} {count} times" for fault, count in faults.items()))
    lost, repeated = len(set(journalled) - set(collected)), len(collected) - len(set(collected))
    print(f"  {len(journalled):,} items journalled, {len(collected):,} collected: {lost} lost, {repeated} duplicates")


def drawn_records(count: int, at_once: int = ITEMS_A_WRITE) -> Iterator[list[ItemRecord]]:
    for first in range(0, count, at_once):
        now = utc_text(time.time())
        yield [
            ItemRecord(
                id=f"0123456789abcdef-{number}",
                time=now,
                label="blistered",
                score=0.9876,
                unsure=False,
                ejector="reject",
                along_mm=number * 7.25,
                across_mm=123.45,
                length_mm=17.5,
                width_mm=9.5,
                replay=True,
            )
            for number in range(first, first + at_once)
        ]


def _backlog(line_toml: Path, broker: Mosquitto) -> None:
    """The line sorts in real time while the broker is out of reach, and then while its backlog drains."""
    with closing(Unit(load_settings(publish_to(line_toml, free_port())), role="line")) as offline:
        entries = [LogRow("items", None, len(some), to_json(some)[1:-1]) for some in drawn_records(BACKLOG)]
        with offline.journal.store() as store:  # the rows that hours of writes would leave, in one
            store.write(entries, [], Waiting(False, {}), outgoing=True, lost=0, vouched=())
    database = line_toml.with_name("fleet.db")
    with ExitStack() as stack:
        endpoint = Endpoint(Mqtt(host=HOST, port=broker.port), Path())
        relay = stack.enter_context(closing(Relay(broker.port)))
        feed = stack.enter_context(closing(Subscription(endpoint, [("edgesort/+/+/items", 0)])))
        stats = stack.enter_context(closing(Subscription(endpoint, [("edgesort/+/+/stats", 0)])))
        stack.callback(end, start_collector(broker.port, database))
        until(lambda: broker.subscribed("edgesort/+/+/lots"))
        relay.open, run = False, Run(publish_to(line_toml, relay.port))
        stack.callback(end, run.process)
        until(lambda: run.items_file.exists() and run.items > 500)
        relay.open, before_mb = True, resident_mb(run.process.pid)
        until(lambda: feed.take(1, most=1))
        start_s, peak_mb, seq = time.monotonic(), before_mb, 0
        while seq < BACKLOG:
            head = until(lambda: feed.take(1))[-1].message.payload[:100]
            seq = int(re.findall(rb'"seq":(\d+)', head)[0])
            peak_mb = max(peak_mb, resident_mb(run.process.pid))
            drained_s = time.monotonic() - start_s
            time.sleep(0.05)
        until(lambda: (query(database, "SELECT max(rowid) FROM items")[0] or 0) >= BACKLOG)
        stored_s = time.monotonic() - start_s
        first, *_, last = [heard.parsed() for heard in stats.take(0)]
    print(f"a backlog of {BACKLOG:,} items drained in {drained_s:.1f} s: {BACKLOG / drained_s:,.0f} a second")
    print(f"  the unit's memory: {before_mb:.0f} MB before, {peak_mb:.0f} MB at most")
    for when, counts in (("as it began", first), ("after it", last)):
        figures = ", ".join(f"{key} {counts[key]:g}" for key in ("pulses", "late_pulses", "unseen_mm", "dropped_views"))
        print(f"  the line {when}, at {counts['running_s']:.0f} s: {figures}")
    print(f"  one collector had it in SQLite after {stored_s:.1f} s: {BACKLOG / stored_s:,.0f} a second")


def _simulate(names: range, port: int, key: str, ready: Event) -> None:
    units = []
    for number in names:
        mqtt = Mqtt(host=HOST, port=port, command_keys=[key])
        settings = UnitSettings(site="bench", unit=f"unit-{number:03}" if number else "killed", mqtt=mqtt)
        units.append(unit := Unit(settings, role="line", replay=True))
        unit.on_state("running")
        start_unit(unit, Path())
    ready.set()
    for records in drawn_records(BACKLOG):
        for unit in units:
            unit.on_items(records[:10])
        time.sleep(1)


def drawn_lots(count: int) -> Iterator[Lot]:
    """Each has eight labels in six bands of length."""
    record = next(drawn_records(1, 1))[0]
    records = [{**record, "label": f"label {n // 6}", "length_mm": 10 + n % 6 * 5} for n in range(48)]
    for number in range(count):
        (lot := OpenLot.named(f"Farm {number}", 5, True)).count(records)
        lot.head["ended"] = lot.head["started"]
        yield lot.snapshot()


def _time(folder: Path, name: str, *turns: str) -> None:
    """`edgesort fleet` from its start to its exit, with each of these words in turn."""
    runs = [
        TimedCommand([sys.executable, "-m", "edge", "fleet", *words.split()], folder / "said").watch()
        for words in turns * (TIMES // len(turns))
    ]
    took_s, peak_mb = median(run.ended_s for run in runs), max(run.peak_mb for run in runs)
    print(f"{name:28} {took_s:5.2f} s, {peak_mb:3.0f} MB: {(folder / 'said').read_text().splitlines()[0][:60]}")


def _lots(folder: Path, count: int) -> None:
    with closing(Database(str(folder / "fleet.db"), create=True)) as database:
        database.add([(("bench", "unit"), "lots", {"journal": "", "seq": 1, "lots": drawn_lots(count)})])
    _time(folder, "lots", f"lots {folder}/fleet.db {folder}/lots.csv")


def _commands(folder: Path, broker: Mosquitto, count: int) -> None:
    """On `count` simulated units, after the process of one is killed."""
    key = public_text(make_key(folder / "fleet.key"))
    groups = [range(max(1, n), min(count, n + UNITS_A_PROCESS)) for n in range(0, count, UNITS_A_PROCESS)] + [range(1)]
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        for names in groups:
            process = spawn.Process(target=_simulate, args=(names, broker.port, key, ready := spawn.Event()))
            process.start()
            stack.callback(process.kill)
            ready.wait(60)
        until(lambda: broker.log.read_text().count("/command (QoS") >= count)
        time.sleep(1)
        process.kill()
        at = f"--host {HOST} --port {broker.port}"
        send = f"send {at} --key {folder}/fleet.key"
        _time(folder, "units", f"units {at}")
        _time(folder, "watch, to its first message", f"watch {at} --count 1")
        _time(folder, "send, to one", f"{send} bench/unit-001 start-lot a", f"{send} bench/unit-001 end-lot")
        _time(folder, "send, to all that are alive", f"{send} */unit-* start-lot a", f"{send} */unit-* end-lot")
