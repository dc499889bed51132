"""A real Mosquitto on loopback, and a relay in front of it whose connections can be cut."""

import getpass
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from edge.errors import EdgesortError

HOST = "127.0.0.1"
QUEUES = (Path(__file__).parents[1] / "examples/mosquitto/queues.conf").read_text()
T = TypeVar("T")


def until(condition: Callable[[], T | None], limit_s: float = 60) -> T:
    """The condition's first true value."""
    deadline_s = time.monotonic() + limit_s
    while not (value := condition()):
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"still waiting after {limit_s:g} s")
        time.sleep(0.01)
    return value


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


class Mosquitto:
    def __init__(self, folder: Path, settings: str = f"allow_anonymous true\n{QUEUES}") -> None:
        """`settings` are lines of its configuration. It keeps its port and its files across restarts."""
        self.port, self.log = free_port(), folder / "mosquitto.log"
        self._conf = folder / "mosquitto.conf"
        head = f"user {getpass.getuser()}\npersistence_location {folder}/\nlog_type all\nlistener {self.port} {HOST}"
        self._conf.write_text(f"{head}\n{settings}\n")
        self.start()

    def start(self) -> None:
        if not (program := shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")):
            raise EdgesortError("this needs Mosquitto: apt install mosquitto")
        with self.log.open("w") as log:
            self.process = subprocess.Popen([program, "-c", self._conf], stdout=log, stderr=log)
        until(lambda: self.process.poll() is not None or " running" in self.log.read_text())
        if self.process.returncode is not None:
            raise EdgesortError(f"Mosquitto did not start: {self.log.read_text()}")

    def subscribed(self, topic: str, times: int = 1) -> bool:
        """Since it last started."""
        return self.log.read_text(errors="replace").count(f"\t{topic} (QoS") >= times

    def close(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.send_signal(signal.SIGCONT)
        self.process.wait()


class Relay:
    def __init__(self, to_port: int) -> None:
        self.open = True  # otherwise it hangs up on newcomers
        self._to_port, self._streams = to_port, list[socket.socket]()
        self._server = socket.create_server((HOST, 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        """Whatever is on its way is lost."""
        streams, self._streams = self._streams, []
        _hang_up(*streams)

    def close(self) -> None:
        _hang_up(self._server)
        self.cut()

    def _accept(self) -> None:
        with suppress(OSError):
            while near := self._server.accept()[0]:
                far = socket.socket()
                if not self.open or far.connect_ex((HOST, self._to_port)):
                    _hang_up(near, far)
                    continue
                self._streams += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=_pump, args=ends, daemon=True).start()


def _pump(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 18):
            target.sendall(data)
    _hang_up(source, target)


def _hang_up(*streams: socket.socket) -> None:
    for stream in streams:
        with suppress(OSError):
            stream.shutdown(socket.SHUT_RDWR)
        stream.close()
