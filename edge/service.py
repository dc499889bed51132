"""Running under systemd: its watchdog, and each service's note of what it uses. Outside a service, none of it acts."""

import http.client
import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from .errors import EdgesortError, naming
from .files import write_atomically
from .hardware.actuator import Wiring
from .hardware.drivers import MOCK, is_real
from .hardware.headers import is_jetson
from .journal.events import Listener, State, Stats
from .sorting.valves import Valve

if TYPE_CHECKING:  # the reset must start quickly
    from .control.unit import Unit
    from .settings import LineSettings
    from .station.settings import StationSettings
    from .station.station import Station

NOTE = "uses.json"
BEAT_S = 2


class Notifier(Listener):
    """Speaks from the line's own thread, so a line that hangs starves the watchdog too."""

    def __init__(self, address: str, progressing: Callable[[], bool]) -> None:
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._progressing = progressing
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)

    def on_state(self, state: State) -> None:
        self._send("STOPPING=1" if state == "stopped" else "READY=1", f"STATUS={state}")

    def on_stats(self, stats: Stats) -> None:
        if stats["state"] != "stopped":
            self.beat(f"{stats['state']}, {stats['items']} items, {stats['items_per_s']:.0f} a second")

    def beat(self, status: str) -> None:
        # READY again, since a line that waits for its belt to start has not changed its state.
        self._send("READY=1", f"STATUS={status}", *["WATCHDOG=1"] * self._progressing())

    def close(self) -> None:
        self._socket.close()

    def _send(self, *fields: str) -> None:
        with suppress(OSError):  # the next is due in a moment
            self._socket.sendto("\n".join(fields).encode(), self._address)


def notifiers(progressing: Callable[[], bool]) -> list[Notifier]:
    address = os.environ.get("NOTIFY_SOCKET")
    return [Notifier(address, progressing)] if address else []


def watch_station(unit: "Unit", station: "Station", host: str, port: int) -> NoReturn:
    """Feed the watchdog for as long as the page answers and no grade has hung."""
    # Other cameras are opened again in place, and meanwhile phones are served. Argus needs a new process.
    argus = is_jetson() and station.settings.camera and station.settings.camera.source.startswith("csi://")

    def progressing() -> bool:
        station.wait_for_grade()
        blind = any(alarm["code"] == "camera" for alarm in unit.alarms)
        return _answers({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port) and not (argus and blind)

    listening = notifiers(progressing)
    while True:
        for notifier in listening:
            notifier.beat(unit.state)
        time.sleep(BEAT_S)


def _answers(host: str, port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(host, port, timeout=BEAT_S)) as link:
            link.request("GET", "/healthz")
            link.getresponse().read()
    except (OSError, http.client.HTTPException):
        return False
    return True


def reserve(settings: "LineSettings | StationSettings", path: Path | None) -> None:
    """Note what this service uses, unless another has noted any of it.

    The kernel refuses a pin or a port only while it is held. A note outlasts a restart, so a line with a wrong pin
    can't take over its neighbour's valves in that moment.
    """
    if not (note := _note()):
        return
    with naming(path):
        uses = dict(_uses(settings))
    for other in set(note.parent.parent.glob(f"edgesort*/{NOTE}")) - {note}:
        with suppress(FileNotFoundError):
            for thing in json.loads(other.read_text())["uses"] & uses.keys():
                raise EdgesortError(f"{path}: {uses[thing]}: {other.parent.name} uses {thing}; give each its own")
    write_atomically(note, json.dumps({"uses": uses, "wiring": _wiring(settings)}, default=vars).encode())


def _wiring(settings: "LineSettings | StationSettings") -> Wiring:
    if hasattr(settings, "wiring"):
        return settings.wiring()
    lamps = [Valve(lamp.pin, lamp.active_low, 0, 0, 0, 0) for lamp in settings.lamp]  # only ever switched off
    return Wiring(settings.gpio.driver if settings.gpio else MOCK, lamps)


def _uses(settings: "LineSettings | StationSettings") -> Iterator[tuple[str, str]]:
    """Each thing that two services can't share, and its place in the settings."""
    is_line = hasattr(settings, "belt")
    yield f"the {'line' if is_line else 'hand-fed unit'} name {settings.site}/{settings.unit}", "unit"
    for table in ("web", "modbus"):
        if (server := getattr(settings, table, None)) and server.port:
            yield f"port {server.port} of {server.host}", f"{table}.port"
    for table in ("camera", "second_camera"):
        if (camera := getattr(settings, table, None)) and camera.source.startswith(("csi:", "genicam:", "/dev/")):
            source = os.path.realpath(camera.source) if camera.source.startswith("/") else camera.source
            yield f"the camera {source}", f"{table}.source"
    if settings.gpio and is_real(settings.gpio.driver):
        from .hardware.lines import find_lines

        if bank := getattr(settings.gpio, "bank", None):
            yield f"the bus {bank.device}", "gpio.bank.device"
        for place, line in find_lines(getattr(settings, "board_pins", settings.pins)()).items():
            yield f"the pin {line.chip.label}:{line.offset}", place


def noted_wiring() -> Wiring:
    """That of the unit that this service last ran, however its settings have been edited since."""
    if not (note := _note()):
        raise EdgesortError("name the LINE.toml whose pins are to be switched off")
    if not note.exists():  # it never got as far as switching anything on
        return Wiring(MOCK, [])
    driver, valves, *rest = json.loads(note.read_text())["wiring"]
    return Wiring(driver, [Valve(**valve) for valve in valves], *rest)


def _note() -> Path | None:
    folder = os.environ.get("RUNTIME_DIRECTORY")
    return Path(folder.split(":")[0]) / NOTE if folder else None
