"""Firing nozzles by hand, through the pulse process, so that they close however the command ends."""

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import NamedTuple

from ..clock import Clock
from ..errors import EdgesortError
from ..hardware.pulser import ProcessPulser
from ..hardware.settings import WiredSettings
from ..sorting.belt import SteadyBelt
from ..sorting.settings import Ejector
from ..sorting.valves import Shot

FIRE_S, BETWEEN_S = 0.05, 1.0
AHEAD_S = 0.02
BELT = SteadyBelt(1.0)  # an imaginary one, on which a millimetre is a second


class Nozzle(NamedTuple):
    valve: int
    ejector: Ejector
    number: int  # in its ejector, from 1
    pin: str

    def __str__(self) -> str:
        return f"{self.ejector.name}: nozzle {self.number} of {len(self.ejector.pins)}, {self.pin}"


def list_nozzles(settings: WiredSettings) -> list[Nozzle]:
    places = [(ejector, *each) for ejector in settings.ejector for each in enumerate(ejector.pins, 1)]
    return [Nozzle(valve, *place) for valve, place in enumerate(places)]


def fire_nozzles(
    settings: WiredSettings, nozzles: Iterable[Nozzle], announce: Callable[[str], None], gap_s: float | None = None
) -> None:
    """One after another, each within its pulse and duty limits. `ready` stays low."""
    with closing(ProcessPulser(settings.wiring())) as pulser:
        pulser.start(clock := Clock(), BELT)
        for nozzle in nozzles:
            announce(f"firing {nozzle}")
            time.sleep(BETWEEN_S if gap_s is None else gap_s)
            ejector = nozzle.ejector
            start_s = clock.now_s() + AHEAD_S + ejector.valve_delay_ms / 1000
            length_s = min(max(FIRE_S, ejector.min_pulse_ms / 1000), ejector.max_pulse_ms / 1000)
            pulser.fire([Shot(start_s, start_s + length_s, nozzle.valve)])
            clock.wait_until(start_s + length_s)
            while not pulser.idle and not pulser.faults:
                time.sleep(AHEAD_S)
            if pulser.faults:
                raise EdgesortError(pulser.faults[0][1])
            if not any(pulser.reports.popleft().pulses for _ in range(len(pulser.reports))):
                announce("it did not fire: the machine is busy, or the valve is at its max_duty")
