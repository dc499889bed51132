"""Running under systemd: notifications, and the note of pins that its ExecStopPost switches off."""

import json
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import EdgesortError
from .hardware.actuator import Wiring
from .hardware.drivers import MOCK
from .journal.events import Listener, State, Stats
from .sorting.valves import Valve

if TYPE_CHECKING:  # the reset must start quickly
    from .settings import LineSettings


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
            # READY again, since a line that waits for its belt to start has not changed its state.
            status = f"STATUS={stats['state']}, {stats['items']} items, {stats['items_per_s']:.0f} a second"
            self._send("READY=1", status, *["WATCHDOG=1"] * self._progressing())

    def close(self) -> None:
        self._socket.close()

    def _send(self, *fields: str) -> None:
        with suppress(OSError):  # the next is due in a second
            self._socket.sendto("\n".join(fields).encode(), self._address)


def join_systemd(settings: "LineSettings", progressing: Callable[[], bool]) -> list[Listener]:
    """Does nothing outside a service."""
    if note := _note():
        note.write_text(json.dumps(settings.wiring(), default=vars))
    address = os.environ.get("NOTIFY_SOCKET")
    return [Notifier(address, progressing)] if address else []


def noted_wiring() -> Wiring:
    """That of the line that this service last ran, however its settings have been edited since."""
    if not (note := _note()):
        raise EdgesortError("name the LINE.toml whose pins are to be switched off")
    # With no whole note, the line never got as far as switching anything on.
    with suppress(FileNotFoundError, ValueError):
        driver, valves, *rest = json.loads(note.read_text())
        return Wiring(driver, [Valve(**valve) for valve in valves], *rest)
    return Wiring(MOCK, [])


def _note() -> Path | None:
    folder = os.environ.get("RUNTIME_DIRECTORY")
    return Path(folder.split(":")[0]) / "outputs.json" if folder else None
