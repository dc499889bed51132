"""A strict stand-in for the part of gpiod 2 that edgesort uses. Put its parent folder first on PYTHONPATH.

The file that FAKE_GPIOD_LOG names is the wiring. Each change of level is a row `monotonic_s,line name,0|1`: outputs
write rows, and inputs read the rows that a test appends, each when its time has come. So a level outlives a killed
process, as it may on a board. A line that is released falls to its bias, as on a mainline Pi kernel.

FAKE_GPIOD_BOARD is `pi` (the default), `orin` or `none`. FAKE_GPIOD_JUMPER=OUT,IN joins two lines. While a file
named as the log plus `.unplugged` exists, reads and writes fail.
"""

import errno
import fcntl
import os
import time
from collections import Counter, deque
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from pathlib import Path

from .line import Bias, Direction, Edge, Value

_EXPANDER = ("1-0020", [f"EXP{n}" for n in range(16)])
_BOARDS = {
    "pi": [("pinctrl-rp1", [f"GPIO{n}" for n in range(54)]), _EXPANDER],
    "orin": [
        ("tegra234-gpio", [f"P{port}.0{n}" for port in [*"GHINPQRYZ", "AC"] for n in range(8)]),
        ("tegra234-gpio-aon", [f"P{port}.0{n}" for port in ("AA", "BB") for n in range(8)]),
        _EXPANDER,
    ],
    "none": [],
}
_DRIVEN = {}  # by line: its level, and when this process gave it that
_SOURCES = {}  # by line: what a circuit gives that input now


@dataclass
class LineSettings:
    direction: Direction = Direction.AS_IS
    edge_detection: Edge = Edge.NONE
    bias: Bias = Bias.AS_IS
    debounce_period: timedelta = timedelta()
    output_value: Value = Value.INACTIVE


@dataclass
class ChipInfo:
    name: str
    label: str
    num_lines: int


@dataclass
class LineInfo:
    name: str
    used: bool
    consumer: str


@dataclass
class EdgeEvent:
    Type = Enum("Type", "RISING_EDGE FALLING_EDGE")

    event_type: Type
    timestamp_ns: int
    line_offset: int
    global_seqno: int
    line_seqno: int


def _chips():
    return {f"/dev/gpiochip{n}": chip for n, chip in enumerate(_BOARDS[os.environ.get("FAKE_GPIOD_BOARD", "pi")])}


def _file(suffix=""):
    return Path(os.environ["FAKE_GPIOD_LOG"] + suffix)


def _error(number):
    return OSError(number, os.strerror(number))


def _lock(name):
    """The lock dies with its process, as a line's claim does."""
    file = _file(f".{name}").open("a+")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise _error(errno.EBUSY) from None
    return file


def is_gpiochip_device(path):
    return path in _chips()


class Chip:
    def __init__(self, path):
        if path not in _chips():
            raise _error(errno.ENOENT)
        self._path, (self._label, self._names) = path, _chips()[path]

    def __enter__(self):
        return self

    def __exit__(self, exc_type, exc_value, traceback):
        del self._names, self._label

    def get_info(self):
        return ChipInfo(Path(self._path).name, self._label, len(self._names))

    def line_offset_from_id(self, id):
        if id not in self._names:
            raise _error(errno.ENOENT)
        return self._names.index(id)

    def get_line_info(self, line):
        name = self._names[line]
        try:
            _lock(name).close()
        except OSError:
            return LineInfo(name, True, _file(f".{name}").read_text())
        return LineInfo(name, False, None)

    def request_lines(self, config, consumer=None, event_buffer_size=None, output_values=None):
        assert output_values is None
        for offset, settings in config.items():
            if not 0 <= offset < len(self._names):
                raise ValueError("line offset of out range")
            needs_input = settings.edge_detection is not Edge.NONE or settings.debounce_period
            if settings.direction is Direction.AS_IS or (needs_input and settings.direction is not Direction.INPUT):
                raise _error(errno.EINVAL)
        request = LineRequest()
        request._claim(self._names, config, consumer, min(event_buffer_size or 16 * len(config), 1024))
        return request


class LineRequest:
    def _claim(self, names, config, consumer, events):
        self._names, self._config = names, config
        self._locks = [_lock(names[offset]) for offset in config]
        for lock in self._locks:
            lock.truncate(0)
            print(consumer, end="", file=lock, flush=True)
        self._log = _file().open("ab", buffering=0)
        self._rows, self._ahead, self._part = _file().open("rb"), deque(), b""
        self._events, self._counts, self._levels = deque(maxlen=events), Counter(), {}
        self._since_s = time.monotonic()
        self._follow()
        for offset, settings in config.items():
            if settings.direction is Direction.OUTPUT:
                self._drive(offset, settings.output_value.value)

    def __bool__(self):
        return bool(self._locks)

    def __enter__(self):
        return self

    def __exit__(self, exc_type, exc_value, traceback):
        self.release()

    def release(self):
        for offset, settings in self._config.items():
            if settings.direction is Direction.OUTPUT:
                self._drive(offset, int(settings.bias is Bias.PULL_UP))
        for file in (*self._locks, self._log, self._rows):
            file.close()
        self._locks = []

    def get_value(self, line):
        self._check()
        if source := _SOURCES.get(self._names[line]):
            return Value(source())
        self._follow()
        return Value(self._levels.get(line, self._config[line].bias is Bias.PULL_UP))

    def set_value(self, line, value):
        self._check()
        if self._config[line].direction is not Direction.OUTPUT:
            raise _error(errno.EPERM)
        assert isinstance(value, Value)
        self._drive(line, value.value)

    def wait_edge_events(self, timeout=None):
        until_s = time.monotonic() + timeout
        while not _file(".unplugged").exists():
            self._follow()
            if self._events or time.monotonic() >= until_s:
                return bool(self._events)
            time.sleep(0.001)
        return True  # poll() reports the hang-up, and the read then fails

    def read_edge_events(self, max_events=None):
        self._check()
        assert self._events, "the real call would block"
        return [self._events.popleft() for _ in range(min(max_events or 64, len(self._events)))]

    def _check(self):
        assert self, "the lines have been released"
        if _file(".unplugged").exists():
            raise _error(errno.ENODEV)

    def _drive(self, offset, level):
        if _DRIVEN.get(self._names[offset], [None])[0] != level:
            _DRIVEN[self._names[offset]] = level, time.monotonic()
        if self._levels.get(offset) != level:
            self._levels[offset] = level
            self._log.write(f"{time.monotonic():.6f},{self._names[offset]},{level}\n".encode())

    def _follow(self):
        *rows, self._part = (self._part + self._rows.read()).split(b"\n")
        offsets = {self._names[offset]: offset for offset in self._config}
        source, _, sink = os.environ.get("FAKE_GPIOD_JUMPER", "").partition(",")
        if sink in offsets:
            offsets[source] = offsets[sink]
        for at_s, name, level in (row.decode().split(",") for row in rows):
            if name in offsets:
                self._ahead.append((float(at_s), offsets[name], int(level)))
        while self._ahead and self._ahead[0][0] <= time.monotonic():
            at_s, offset, level = self._ahead.popleft()
            self._levels[offset] = level
            wanted = self._config[offset].edge_detection in (Edge.BOTH, Edge.RISING if level else Edge.FALLING)
            if wanted and at_s >= self._since_s:
                self._counts[offset] += 1
                kind = EdgeEvent.Type.RISING_EDGE if level else EdgeEvent.Type.FALLING_EDGE
                # A full buffer loses its oldest event, as the kernel's does.
                self._events.append(
                    EdgeEvent(kind, round(at_s * 1e9), offset, self._counts.total(), self._counts[offset])
                )
