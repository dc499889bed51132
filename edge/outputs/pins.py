"""gpiozero pin factories that take any pin name, since gpiozero's own know only Raspberry Pi headers."""

import time
from typing import Any

from gpiozero import Factory, OutputDevice, Pin, PinInfo


class NamedFactory(Factory):
    """The settings have checked that no pin is used twice, so nothing is reserved here."""

    def reserve_pins(self, requester: Any, *names: str) -> None:
        pass

    def release_pins(self, reserver: Any, *names: str) -> None:
        pass

    def ticks(self) -> float:
        return time.monotonic()

    def ticks_diff(self, later: float, earlier: float) -> float:
        return later - earlier


class NamedPin(Pin):
    def __init__(self, name: str) -> None:
        self._name = name

    def _get_info(self) -> PinInfo:
        return PinInfo(0, self._name, frozenset([self._name]), "", 0, 0, frozenset(["gpio"]))


class MemoryPin(NamedPin):
    """Unlike gpiozero's MockPin it keeps no history, which would grow for as long as a line runs."""

    _function, _state = "input", False

    def _get_function(self) -> str:
        return self._function

    def _set_function(self, value: str) -> None:
        self._function = value

    def _get_state(self) -> bool:
        return self._state

    def _set_state(self, value: bool) -> None:
        self._state = bool(value)


class MemoryFactory(NamedFactory):
    def pin(self, name: str) -> Pin:
        return MemoryPin(name)


def open_output(driver: str, name: str, *, active_low: bool = False) -> OutputDevice:
    """Claim a pin, switched off."""
    return OutputDevice(name, active_high=not active_low, initial_value=False, pin_factory=MemoryFactory())
