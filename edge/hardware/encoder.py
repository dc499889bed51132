"""A belt followed by a real encoder, read in batches of kernel-stamped edges."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..clock import Clock
from ..errors import EdgesortError, Report
from ..sorting.belt import Position, TrackedBelt
from .odometer import Odometer
from .settings import Encoder

if TYPE_CHECKING:
    from .edges import EdgeReader

BATCH_S = 0.002
IDLE_S = 0.02
RETRY_S = 0.5
ALARM_S = 2.0
BACKWARDS_MM = 100  # a belt that stops springs back by less


class EncoderBelt(TrackedBelt):
    """Reading starts at the first position, by which time the line has set its clock's origin."""

    def __init__(self, encoder: Encoder, clock: Clock) -> None:
        """Claims the lines."""
        super().__init__([(0.0, 0.0)])
        self.on_samples: list[Callable[[list[tuple[float, float]]], None]] = []
        self.report: Report = lambda *_, **__: None
        self._names, self._clock = [encoder.pin, *filter(None, [encoder.pin_b])], clock
        self._odometer = Odometer(encoder.mm_per_pulse, quadrature=encoder.pin_b is not None)
        self._furthest_mm = 0.0
        self._edges: EdgeReader | None = None
        self._claim()
        self._wanted, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_reading, name="encoder", daemon=True)
        self._thread.start()

    def position(self, at_s: float) -> Position:
        if not self._wanted.is_set():
            self._wanted.set()
        return super().position(at_s)

    def close(self) -> None:
        self._closing.set()
        self._wanted.set()
        self._thread.join()
        self._release()

    def _release(self) -> None:
        edges, self._edges = self._edges, None
        if edges:
            edges.close()

    def _claim(self) -> None:
        from .edges import EdgeReader  # a line with mock pins needs no gpiod

        self._edges = EdgeReader(self._names)
        self._odometer.new_request()

    def _keep_reading(self) -> None:
        self._wanted.wait()
        if not self._closing.is_set():
            self._tell([(0.0, 0.0)])
        while not self._closing.is_set():
            try:
                if not self._edges:
                    self._claim()
                self._read()
            except (OSError, EdgesortError) as error:
                self._alarm(f"the encoder can't be read: {getattr(error, 'strerror', error)}", fault=True)
                self._release()
                self._closing.wait(RETRY_S)

    def _read(self) -> None:
        assert self._edges
        odometer, lost = self._odometer, self._odometer.lost
        steps = self._edges.read(IDLE_S, self._clock.origin_s)
        read_s = steps[-1].at_s if steps else self._clock.now_s() - IDLE_S / 2
        samples = odometer.add(steps) if steps else odometer.flush()
        if samples:
            self.extend(samples)
            self._tell(samples)
        self.known_to_s = read_s  # so that a late turn of this thread does not look like a stop
        if odometer.lost > lost:
            self._alarm("encoder edges were lost, so aim may be off; use fewer pulses a millimetre", fault=False)
        self._furthest_mm = max(self._furthest_mm, odometer.travel_mm)
        if samples and odometer.travel_mm < self._furthest_mm - BACKWARDS_MM:
            self._alarm("the encoder counts backwards; if the belt runs forwards, swap pin and pin_b", fault=True)
        self._closing.wait(BATCH_S)

    def _tell(self, samples: list[tuple[float, float]]) -> None:
        for listener in self.on_samples:
            listener(samples)

    def _alarm(self, message: str, *, fault: bool) -> None:
        self.report("encoder", message, fault=fault, hold_s=ALARM_S)
