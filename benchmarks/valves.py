"""`python -m benchmarks valves`: a whole line in real time, on the tests' model of a valve bank."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import tomli_w

from edge.files import temporary_state
from edge.hardware.switchboard import pulses_csv
from edge.sorting.valves import Pulse
from edge.strict import read_toml
from tests.hardware.bank import GPIO, ModelBank
from tests.hardware.wires import FAKE_GPIOD

from .mosquitto import until
from .process import Run, family
from .referee import FIGURES, call

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("referee", type=FOLDER)
@click.argument("images", type=FOLDER)
@click.option("--nozzles", type=click.IntRange(1, 256), default=128, show_default=True)
@click.option("--belt", default="--rate 1000 --speed 3000 --distance 900 --seconds 8 --seed 1", show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def valves(referee: Path, images: Path, nozzles: int, belt: str, rounds: int) -> None:
    """Score what the chips' drains did on a peanut belt that REFEREE makes from IMAGES; then kill both processes."""
    # The model logs from inside the pulse process, which would otherwise wait for the disk as a real one never does.
    with temporary_state() as scratch, TemporaryDirectory(dir="/dev/shm") as memory:
        folder, log = scratch / "belt", Path(memory, "levels.csv")
        call(referee / "make_belt.py", "peanut", images, folder, *belt.split())
        values: dict[str, Any] = read_toml(path := folder / "line.toml") | {"gpio": GPIO}
        values["ejector"][0]["pins"] = [f"OUT{number + 1}" for number in range(nozzles)]
        path.write_text(tomli_w.dumps(values))
        os.environ.update(FAKE_GPIOD_LOG=str(log), PYTHONPATH=str(FAKE_GPIOD))
        log.touch()
        bank = ModelBank(log, -(-nozzles // 8))
        for _ in range(rounds):
            bank.file(".latches").write_text("")
            run = Run(path, "--drive").watch()
            _write_drains(bank, run.pulses_file, drains := folder / "drains.csv")
            score = json.loads(call(referee / "score.py", folder, run.items_file, drains))
            print(", ".join(f"{name} {score[name]}" for name in FIGURES))
            print(f"  {len(bank.latches())} writes; {run.pulse_summary}; load {os.getloadavg()[0]:.1f}", flush=True)
        _kill(path, bank)


def _write_drains(bank: ModelBank, logged: Path, out: Path) -> None:
    """The model's times are moved to the line's clock by the pulse that the line logged soonest after its latch."""
    drains = sorted(bank.pulses())
    told = sorted((pin, float(on_s)) for pin, on_s, _ in list(csv.reader(logged.read_text().splitlines()))[1:])
    assert [pin for pin, *_ in drains] == [pin for pin, _ in told], "the chips did not do what the line logged"
    origin_s = max(drain[1] - on_s for drain, (_, on_s) in zip(drains, told, strict=True))
    pulses = [Pulse(pin, on_s - origin_s, off_s - origin_s) for pin, on_s, off_s in drains]
    out.write_text(f"pin,on_s,off_s\n{pulses_csv(pulses)}")


def _kill(path: Path, bank: ModelBank) -> None:
    def open_valves() -> int:
        return bank.latches()[-1][1].bit_count()

    def frozen_in_a_pulse() -> bool:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        time.sleep(0.1)
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(0.005)
        return open_valves() > 0

    bank.file(".latches").write_text("")
    command: list[str | Path] = [sys.executable, "-m", "edge", "run", path, "--drive"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as line:
        until(lambda: bank.latches() and open_valves())
        pids = family(line.pid)[::-1]
        try:
            until(frozen_in_a_pulse, 5)
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
    after_ms = 1000 * (max(off_s for *_, off_s in bank.pulses()) - bank.latches()[-1][0])
    print(f"both killed with {open_valves()} valves latched open: all off {after_ms:.1f} ms after the last write")
