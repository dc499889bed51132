"""Running edgesort as a user would, and watching it from outside."""

import contextlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import tomli_w
from typing_extensions import Self

from edge.errors import EdgesortError
from edge.images import list_images
from edge.packs.pack import load_pack
from edge.strict import read_toml

from .mosquitto import HOST, Mosquitto, free_port

POLL_S = 0.01
RUN = ("edge", "run")


def write_copy(line_toml: Path, folder: Path, loops: int) -> Path:
    """A copy of a line in `folder`, whose frames play `loops` times over."""
    values = read_toml(line_toml)
    frames = list_images(line_toml.parent / values["camera"]["source"]) * loops
    (folder / "frames").mkdir()
    for index, frame in enumerate(frames):
        (folder / "frames" / f"{index}{frame.suffix}").symlink_to(frame.resolve())
    values["camera"]["source"] = "frames"
    values["product"]["pack"] = str(load_pack(values["product"]["pack"], line_toml.parent).folder.resolve())
    (folder / "line.toml").write_text(tomli_w.dumps(values))
    return folder / "line.toml"


@contextlib.contextmanager
def with_interfaces(line_toml: Path) -> Iterator[Path]:
    """Turn on the page's server in that file, and MQTT to a broker that runs meanwhile."""
    with contextlib.closing(Mosquitto(line_toml.parent)) as broker:
        interfaces = {"mqtt": {"host": HOST, "port": broker.port}, "web": {"port": free_port()}}
        line_toml.write_text(tomli_w.dumps(read_toml(line_toml) | interfaces))
        yield line_toml


def family(pid: int) -> list[int]:
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *map(int, children.split())]


def resident_mb(pid: int) -> float:
    """Of a process and its children. Pages that they share are counted in each."""
    pages = sum(int(Path(f"/proc/{each}/statm").read_text().split()[1]) for each in family(pid))
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


class TimedCommand:
    """Times are seconds since it was started."""

    def __init__(self, words: Sequence[str], log: Path) -> None:
        self.ended_s = self.peak_mb = 0.0
        self._log, self._started_s = log, time.monotonic()
        with log.open("w") as file:
            self.process = subprocess.Popen(words, stdout=file, stderr=file)

    def watch(self) -> Self:
        polls = 0
        while self.process.poll() is None:
            time.sleep(POLL_S)
            self.ended_s, polls = time.monotonic() - self._started_s, polls + 1
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                self._poll()
                if polls < 100 or polls % 10 == 0:
                    self.peak_mb = max(self.peak_mb, resident_mb(self.process.pid))
        if self.process.returncode:
            raise EdgesortError(self._log.read_text().strip().removeprefix("Error: "))
        return self

    def _poll(self) -> None:
        pass


class Run(TimedCommand):
    """`edgesort run`, with its files beside its settings. Start it under `temporary_state`."""

    def __init__(
        self, line_toml: Path, *options: str, through: Sequence[str] = (), command: Sequence[str] = RUN
    ) -> None:
        self.items_file, self.pulses_file = line_toml.with_name("items.jsonl"), line_toml.with_name("pulses.csv")
        self.items_file.unlink(missing_ok=True)
        self.first_item_s = self.last_item_s = 0.0
        self._size = 0
        files = ["--items", str(self.items_file), "--pulses", str(self.pulses_file)]
        words = [*through, sys.executable, "-m", *command, str(line_toml), *files, *options]
        super().__init__(words, line_toml.with_name("run.log"))

    def _poll(self) -> None:
        if self._size < (size := self.items_file.stat().st_size):
            self._size, self.first_item_s, self.last_item_s = size, self.first_item_s or self.ended_s, self.ended_s

    @property
    def items(self) -> int:
        return self.items_file.read_bytes().count(b"\n")

    @property
    def pulse_summary(self) -> str:
        return "; ".join(re.findall(r"^(?:pulses|unseen belt): .*", self._log.read_text(), re.MULTILINE))
