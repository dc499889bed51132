"""A settings file that is being commissioned: begun from a starter, and edited with its comments kept."""

import socket
from pathlib import Path
from typing import Any

import tomlkit

from ..files import write_atomically
from ..strict import read_toml

STARTER = """\
unit = ""  # this line's name in topics and reports

[camera]
source = ""

[belt]

[product]
pack = ""

[gpio]
driver = "mock"  # "gpiod" works real pins
# ready = "BOARD37"  # the feeder's interlock, which real pins need

[[ejector]]
name = "reject"
takes = []
distance_mm = 0  # from the picture's downstream edge, or the scan line, to the nozzles
valve_delay_ms = 0  # from the pin's edge to the air's: see the valve's data sheet
pins = []  # across the picture, in order of rising pixel coordinate
"""


def starter(camera: dict[str, Any], belt: dict[str, Any], pack: str, ejector: dict[str, Any]) -> Any:
    document: Any = tomlkit.parse(STARTER)
    document["unit"] = socket.gethostname().partition(".")[0]
    document["camera"].update(camera)
    document["belt"].update(belt)
    if "encoder" in belt:
        document["belt"]["encoder"].add(tomlkit.nl())
    document["product"]["pack"] = pack
    document["ejector"][0].update(ejector)
    return document


def read_document(path: Path) -> Any:
    read_toml(path)  # for its refusals
    return tomlkit.parse(path.read_bytes().decode("utf-8-sig"))


def save_document(document: Any, path: Path) -> None:
    """A new file is not for everyone's eyes, since a camera's address may hold a password."""
    mode = path.stat().st_mode & 0o777 if path.exists() else 0o640
    write_atomically(path.resolve(), tomlkit.dumps(document).encode(), mode)
