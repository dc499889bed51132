"""`python -m benchmarks scale`: each command on a usual input and on ten times that, with its time and its memory."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import click
import cv2
import tomli_w
from pydantic_core import to_json

from edge.files import temporary_state
from edge.journal.home import JOURNAL, unit_folder
from edge.journal.store import LogRow, Store, Waiting
from edge.simulator.belt import DrawnBelt, DrawnCamera
from edge.simulator.kernels import LABELS, write_photos
from edge.simulator.line import SPEED_MM_S, line_values
from edge.unit_settings import UnitSettings
from tools.fleet.database import Database

from .fleet import drawn_records
from .process import TimedCommand
from .station_scale import requests

Row = tuple[str, str, float, float]  # what was run, on what, its seconds and its megabytes

SEED = 2027
JOURNAL_MB = 4000  # so that the cap removes nothing


class Workload(NamedTuple):
    rate: int = 50  # kernels a second
    width_px: int = 960
    rows: int = 540
    nozzles: int = 8
    seconds: int = 10


LOADS = {
    "the usual": Workload(),
    "ten times the items a frame": Workload(rate=500),
    "ten times as long": Workload(seconds=100),
    "32 nozzles": Workload(rate=500, nozzles=32),
    "4K frames, as loaded": Workload(rate=200, width_px=3840, rows=2160, nozzles=32),
}


def _edgesort(folder: Path, *args: object) -> tuple[float, float]:
    done = TimedCommand([sys.executable, "-m", "edge", *map(str, args)], folder / "command.log").watch()
    return done.ended_s, done.peak_mb


def _help(folder: Path) -> Iterator[Row]:
    for args in ("", "run", "grade", "serve", "build", "eval", "train", "train kernel", "train banana", "fleet"):
        yield f"{args} --help".strip(), "", *_edgesort(folder, *args.split(), "--help")


def _write_line(folder: Path, load: Workload, **tables: Any) -> Path:
    """At 10 frames a second nearly every frame is looked at, so none is written for nothing."""
    belt = DrawnBelt(load.rate * load.seconds, 0, SPEED_MM_S * load.seconds, width_px=load.width_px, seed=SEED)
    values = line_values() | tables
    values["camera"] |= {"source": "frames", "fps": 10}
    values["ejector"][0]["pins"] = [f"NOZZLE{number}" for number in range(load.nozzles)]
    (folder / "frames").mkdir(parents=True)
    camera = DrawnCamera(belt, lambda at_s: at_s * SPEED_MM_S, load.seconds, rows=load.rows, fps=10)
    for index, frame in enumerate(camera.frames(0)):
        cv2.imwrite(str(folder / f"frames/{index}.jpg"), frame.load())
    (folder / "line.toml").write_text(tomli_w.dumps(values))
    return folder / "line.toml"


def _run(folder: Path) -> Iterator[Row]:
    for index, (name, load) in enumerate(LOADS.items()):
        line, items = _write_line(folder / str(index), load), folder / f"{index}.jsonl"
        done = _edgesort(folder, "run", line, "--fast", "--items", items)
        count = len(items.read_bytes().splitlines())
        yield "run --fast", f"{name}: {count:,} items, {load.seconds} s, {load.width_px}x{load.rows}", *done


def _photos(folder: Path) -> Iterator[Row]:
    for count in (1_000, 10_000):
        photos, out = folder / f"photos-{count}", folder / f"out-{count}"
        write_photos(photos, -(-count // len(LABELS)), SEED)
        for name, args in {
            "grade": ["demo", photos],
            "eval": ["demo", photos, "--out", out / "eval"],
            "build": ["demo", "--images", photos, "--out", out / "built"],
            "train kernel --steps 200": [photos, "--out", out / "trained"],
        }.items():
            yield name, f"{count:,} photos", *_edgesort(folder, *name.split(), *args)


def _journal(folder: Path) -> Iterator[Row]:
    for count in (1_000_000, 10_000_000):
        unit = f"unit-{count}"
        line = _write_line(folder / unit, Workload(), unit=unit, journal={"max_mb": JOURNAL_MB})
        (home := unit_folder(UnitSettings(unit=unit), "line")).mkdir(parents=True)
        with closing(Store(home / JOURNAL, JOURNAL_MB * 1_000_000)) as store:
            for some in drawn_records(count, 1000):
                entries = [LogRow("items", None, 100, to_json(some[i : i + 100])[1:-1]) for i in range(0, 1000, 100)]
                store.write(entries, [], Waiting(False, {}), outgoing=True, lost=0, vouched=())
        size = f"{count:,} items"
        yield "run --fast", f"the usual, on a journal of {size}", *_edgesort(folder, "run", line, "--fast")
        yield "fleet lots", f"a journal of {size}", *_edgesort(folder, "fleet", "lots", line, folder / "lots.csv")
        (home / JOURNAL).unlink()


def _database(folder: Path) -> Iterator[Row]:
    for count in (1_000_000, 10_000_000):
        path, start_s = folder / f"{count}.db", time.monotonic()
        with closing(Database(str(path), create=True)) as database:
            for index, some in enumerate(drawn_records(count, 10_000)):
                message = {"journal": "0", "seq": 1 + index * len(some), "items": some}
                database.add([(("bench", "unit"), "items", message)])
        size = f"a database of {count:,} items, stored in {time.monotonic() - start_s:.0f} s"
        yield "fleet gaps", size, *_edgesort(folder, "fleet", "gaps", path)
        yield "fleet lots", "the same", *_edgesort(folder, "fleet", "lots", path, folder / "lots.csv")
        path.unlink()


PARTS = {"help": _help, "run": _run, "photos": _photos, "journal": _journal, "database": _database, "http": requests}


@click.command()
@click.option("--part", "parts", type=click.Choice(list(PARTS)), multiple=True, help="Default: all.")
def scale(parts: tuple[str, ...]) -> None:
    """Time the commands from start to exit, on drawn inputs, and print a Markdown table. It needs 3 GB of disk."""
    print("| `edgesort ...` | Input | Seconds | MB |\n|---|---|---|---|")
    for part in parts or PARTS:
        with temporary_state() as scratch:
            for name, size, seconds, peak_mb in PARTS[part](scratch):
                print(f"| `{name}` | {size} | {seconds:.2f} | {peak_mb:.0f} |", flush=True)
