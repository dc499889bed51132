"""Pins as gpiozero devices, real or mock. The pulse process imports this, so it must stay light."""

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from gpiozero import DigitalInputDevice, Factory, OutputDevice

from .actuator import Actuator, Wiring
from .drivers import is_real
from .named import NamedFactory, NamedPin

BOUNCE_S = 0.01


class MemoryPin(NamedPin):
    """Unlike gpiozero's MockPin it keeps no history, which would grow for as long as a line runs."""

    _state = False

    def _get_state(self) -> bool:
        return self._state

    def _set_state(self, value: bool) -> None:
        """On an input, this stands for the wire: it is how a mock button is pressed."""
        self._state = bool(value)
        if self._changed:
            self._changed(time.monotonic(), self._state)

    def _set_pull(self, value: str) -> None:
        self._pull, self._state = value, value == "up"


class PinActuator(Actuator):
    """A pin for each valve, written one after another."""

    on_gpio = True

    def __init__(self, wiring: Wiring) -> None:
        with ExitStack() as claimed:
            self.outputs = [
                claimed.enter_context(open_output(wiring.driver, valve.pin, active_low=valve.active_low))
                for valve in wiring.valves
            ]
            self._claimed = claimed.pop_all()

    def switch(self, changes: Sequence[tuple[int, bool]]) -> None:
        for index, on in changes:
            self.outputs[index].value = on

    def close(self) -> None:
        self._claimed.close()


def open_output(driver: str, name: str, *, active_low: bool = False) -> OutputDevice:
    """Claim a pin, switched off. A real one is switched off again as it is closed."""
    return OutputDevice(name, active_high=not active_low, initial_value=False, pin_factory=_factory(driver))


def open_input(driver: str, name: str, *, active_low: bool = True) -> DigitalInputDevice:
    """Claim a debounced input, pulled to its inactive level: by default, for a button to ground.

    Use its `is_active`, `wait_for_active` or `when_activated`. To work a mock one, set `pin.state`.
    """
    return DigitalInputDevice(name, pull_up=active_low, bounce_time=BOUNCE_S, pin_factory=_factory(driver))


def check_pins(driver: str, pins: Iterable[tuple[str, str]]) -> None:
    """Refuse a (place, name) that is no line of this board, or the same line as another. No pin is touched."""
    if is_real(driver):
        from .lines import find_lines

        find_lines(pins)


def _factory(driver: str) -> Factory:
    if not is_real(driver):
        return NamedFactory(MemoryPin)
    from .gpiod_pins import GpiodPin

    return NamedFactory(GpiodPin)
