"""gpiozero's pins on the kernel's GPIO character device, on any board."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta

import gpiod
from gpiod.line import Bias, Direction, Edge, Value

from .lines import claim, find_line
from .named import NamedPin

log = logging.getLogger(__name__)

BIASES = {"up": Bias.PULL_UP, "down": Bias.PULL_DOWN, "floating": Bias.DISABLED}
LEVELS = (Value.INACTIVE, Value.ACTIVE)  # low and high: gpiozero does the inverting
WATCH_S = 0.05


class GpiodPin(NamedPin):
    """Claimed only once its settings are all known, and in one call, so that it passes through no other state."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._line = find_line(name)
        self._request: gpiod.LineRequest | None = None
        self._watcher: threading.Thread | None = None
        self._rest = False

    def output_with_state(self, state: bool) -> None:
        """`state` is also the one that the pin is left in."""
        self._function, self._rest = "output", bool(state)
        # Some kernels make a released line an input; the bias then holds it where it was.
        bias = Bias.PULL_UP if state else Bias.PULL_DOWN
        self._claim(gpiod.LineSettings(direction=Direction.OUTPUT, output_value=LEVELS[self._rest], bias=bias))

    def close(self) -> None:
        self._changed = None
        if self._watcher and self._watcher is not threading.current_thread():
            self._watcher.join()
        request, self._request = self._request, None
        if request:
            with request:
                if self._function == "output":
                    request.set_value(self._line.offset, LEVELS[self._rest])

    def _claim(self, settings: gpiod.LineSettings) -> None:
        self._request = claim(self._name, [self._line], settings)

    def _get_state(self) -> bool:
        assert self._request
        return self._request.get_value(self._line.offset) is Value.ACTIVE

    def _set_state(self, value: bool) -> None:
        assert self._request
        self._request.set_value(self._line.offset, LEVELS[bool(value)])

    def _set_when_changed(self, value: Callable[[float, bool], None] | None) -> None:
        """The last thing that gpiozero sets on an input."""
        self._claim(
            gpiod.LineSettings(
                direction=Direction.INPUT,
                edge_detection=Edge.BOTH,
                bias=BIASES[self._pull],
                debounce_period=timedelta(seconds=self._bounce_s or 0),
            )
        )
        self._changed = value
        self._watcher = threading.Thread(target=self._watch, args=[self._request], name=self._name, daemon=True)
        self._watcher.start()

    def _watch(self, request: gpiod.LineRequest) -> None:
        try:
            while self._changed is not None:
                for event in request.read_edge_events() if request.wait_edge_events(WATCH_S) else []:
                    if (changed := self._changed) is not None:
                        changed(event.timestamp_ns / 1e9, event.event_type is event.Type.RISING_EDGE)
        except OSError as error:
            log.error("pin %s can't be read any more: %s", self._name, error.strerror)
