"""A lamp for each grade."""

import threading
from collections.abc import Collection
from contextlib import ExitStack, closing

from ..errors import EdgesortError
from ..hardware.pins import open_output
from ..strict import suggest
from .entry import Entry
from .settings import Lamp, StationGpio


class Lamps:
    def __init__(self, gpio: StationGpio, lamps: list[Lamp], labels: Collection[str]) -> None:
        for i, lamp in enumerate(lamps, 1):
            if unknown := next((grade for grade in lamp.grades if grade not in labels), None):
                raise EdgesortError(f"lamp[{i}].grades: no pack has the grade {unknown!r}; {suggest(unknown, labels)}")
        with ExitStack() as stack:
            self.outputs = [
                stack.enter_context(closing(open_output(gpio.driver, lamp.pin, active_low=lamp.active_low)))
                for lamp in lamps
            ]
            self._stack = stack.pop_all()
        self._lamps, self._lit_s = lamps, gpio.lamp_s
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None

    def show(self, entry: Entry) -> None:
        """An unsure item never lights its grade's lamp."""
        sure = {item["label"] for item in entry["items"] if not item["unsure"]}
        doubt = not entry["items"] or any(item["unsure"] for item in entry["items"])
        with self._lock:
            self.clear()
            for lamp, output in zip(self._lamps, self.outputs, strict=True):
                output.value = bool(sure.intersection(lamp.grades)) or (doubt and lamp.doubt)
            self._timer = threading.Timer(self._lit_s, self._expire)
            self._timer.start()

    def clear(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            for output in self.outputs:
                output.off()

    def close(self) -> None:
        self.clear()
        self._stack.close()

    def _expire(self) -> None:
        with self._lock:
            if threading.current_thread() is self._timer:  # or a later grade has taken over
                self.clear()
