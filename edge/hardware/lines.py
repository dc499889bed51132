"""From a pin's name to a line of the kernel's, and claiming it."""

import errno
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import gpiod

from ..errors import EdgesortError, naming
from .headers import BCM_NUMBERS, PinHeader, find_header

MAX_CHIPS = 64
CONSUMER = "edgesort"


class Chip(NamedTuple):
    name: str
    label: str
    size: int

    @property
    def path(self) -> str:
        return f"/dev/{self.name}"


class GpioLine(NamedTuple):
    chip: Chip
    offset: int


def list_chips() -> list[Chip]:
    chips = set()  # a Pi 5 has a second name for its header's chip
    for path in filter(gpiod.is_gpiochip_device, (f"/dev/gpiochip{number}" for number in range(MAX_CHIPS))):
        try:
            with gpiod.Chip(path) as chip:
                info = chip.get_info()
        except PermissionError as error:
            raise EdgesortError(
                f"{path}: permission denied; run systemd/install.sh for the udev rule, and join the gpio group"
            ) from error
        chips.add(Chip(info.name, info.label, info.num_lines))
    if not chips:
        raise EdgesortError('this machine has no GPIO chip, so only gpio.driver = "mock" works here')
    return sorted(chips)


def find_line(name: str) -> GpioLine:
    """`name` is BOARDn, BCMn, GPIOn, CHIP:LINE or the kernel's name for a line. No line is touched."""
    chips = list_chips()
    with naming(f"pin {name}"):
        wanted = _from_header(name, find_header([chip.label for chip in chips])) or name
        chip_name, colon, line_name = wanted.rpartition(":")
        if not colon and line_name.isdecimal():
            raise EdgesortError(f"a bare number is ambiguous; write BOARD{name}, BCM{name} or CHIP:{name}")
        among = [chip for chip in chips if not colon or chip_name in (chip.name, chip.label, chip.path)]
        if not among:
            raise EdgesortError(f"no such chip; there are {', '.join(f'{c.name} ({c.label})' for c in chips)}")
        lines = [line for chip in among if (line := _on_chip(chip, line_name))]
        if not lines:
            raise EdgesortError("no such line; write BOARDn for pin n of the header, or CHIP:LINE as `gpioinfo` shows")
        if lines[1:]:
            raise EdgesortError(f"ambiguous; write {' or '.join(f'{c.name}:{offset}' for c, offset in lines)}")
    return lines[0]


def find_lines(pins: Iterable[tuple[str, str]]) -> dict[str, GpioLine]:
    """The line for each (place, name), by place. Two spellings of one line are refused."""
    first: dict[GpioLine, tuple[str, str]] = {}
    for place, name in pins:
        with naming(place):
            line = find_line(name)
        if line in first:
            other_place, other = first[line]
            raise EdgesortError(f"{place}: pin {name} is the same as {other} at {other_place}; give each its own pin")
        first[line] = place, name
    return {place: line for line, (place, _) in first.items()}


def claim(
    name: str, lines: list[GpioLine], settings: gpiod.LineSettings, events: int | None = None
) -> gpiod.LineRequest:
    """`lines` are on one chip. `events` is how many edges the kernel should hold."""
    try:
        with gpiod.Chip(lines[0].chip.path) as chip:
            return chip.request_lines({line.offset: settings for line in lines}, CONSUMER, events)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise EdgesortError(f"pin {name}: {error.strerror}") from error
        user = next(filter(None, map(user_of, lines)), "another program")
        raise EdgesortError(f"pin {name}: in use by {user}; stop that, or choose another pin") from error


def user_of(line: GpioLine) -> str | None:
    with gpiod.Chip(line.chip.path) as chip:
        info = chip.get_line_info(line.offset)
    return (info.consumer or "the kernel") if info.used else None


def _from_header(name: str, header: PinHeader | None) -> str | None:
    if not (match := re.fullmatch(r"(BOARD|BCM|GPIO)([0-9]+)", name.upper())):
        return None
    kind, number = match[1], int(match[2])
    if not header:
        if kind == "GPIO":
            return None  # another board's kernel may call a line so
        raise EdgesortError("this board's header is not known; write CHIP:LINE as `gpioinfo` shows")
    if kind == "GPIO" and header.jetson:
        # GPIO12 is pin 32 on a Pi and pin 15 on an Orin Nano's pinout; a guess would fire the wrong valve.
        raise EdgesortError("NVIDIA and Raspberry Pi number GPIOs differently; write BOARDn for pin n of the header")
    position = number if kind == "BOARD" else {bcm: pin for pin, bcm in BCM_NUMBERS.items()}.get(number)
    if position not in header.lines:
        usable = ", ".join(map(str, sorted(header.lines)))
        raise EdgesortError(f"not a GPIO on the header of a {header.board}; BOARDn takes {usable}")
    return header.lines[position]


def _on_chip(chip: Chip, name: str) -> GpioLine | None:
    if name.isdecimal():
        return GpioLine(chip, int(name)) if int(name) < chip.size else None
    if name:  # the empty name would match any unnamed line
        with gpiod.Chip(chip.path) as opened, suppress(FileNotFoundError, ValueError):
            return GpioLine(chip, opened.line_offset_from_id(name))
    return None
