"""A gpiozero pin factory that takes any pin name, since gpiozero's own know only Raspberry Pi headers."""

import time
from collections.abc import Callable
from typing import Any

from gpiozero import Factory, Pin, PinInfo


class NamedFactory(Factory):
    """The settings have checked that no pin is used twice, so nothing is reserved here."""

    def __init__(self, kind: Callable[[str], Pin]) -> None:
        super().__init__()
        self.pin = kind

    def reserve_pins(self, requester: Any, *names: str) -> None:
        pass

    def release_pins(self, reserver: Any, *names: str) -> None:
        pass

    def ticks(self) -> float:
        return time.monotonic()

    def ticks_diff(self, later: float, earlier: float) -> float:
        return later - earlier


class NamedPin(Pin):
    """Keeps what gpiozero sets. An input reports both edges, which is all that gpiozero's devices ask for."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._function, self._pull = "input", "floating"
        self._bounce_s: float | None = None
        self._changed: Callable[[float, bool], None] | None = None

    def _get_info(self) -> PinInfo:
        return PinInfo(0, self._name, frozenset([self._name]), "", 0, 0, frozenset(["gpio"]))

    def _get_function(self) -> str:
        return self._function

    def _set_function(self, value: str) -> None:
        self._function = value

    def _get_pull(self) -> str:
        return self._pull

    def _set_pull(self, value: str) -> None:
        self._pull = value

    def _set_bounce(self, value: float | None) -> None:
        self._bounce_s = value

    def _set_edges(self, value: str) -> None:
        assert value == "both"

    def _set_when_changed(self, value: Callable[[float, bool], None] | None) -> None:
        self._changed = value
