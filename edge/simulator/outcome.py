"""Where each drawn kernel really went, worked out from the pins' edges alone."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable

from ..outputs.bank import Pulse
from ..outputs.settings import Ejector
from .belt import DrawnBelt
from .kernels import MM_PER_PX


def blown_off(
    belt: DrawnBelt, ejector: Ejector, pulses: list[Pulse], travel_mm: Callable[[float], float]
) -> list[bool]:
    """For each kernel: was the nozzle under its centre blowing as that centre passed?"""
    delay_s = ejector.valve_delay_ms / 1000
    air_mm: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for pin, on_s, off_s in sorted(pulses):
        air_mm[pin].append((travel_mm(on_s + delay_s), travel_mm(off_s + delay_s)))
    pitch_mm = belt.width_px * MM_PER_PX / len(ejector.pins)
    blown = []
    for kernel in belt.kernels:
        stretches, at_mm = air_mm[ejector.pins[int(kernel.across_mm / pitch_mm)]], kernel.along_mm + ejector.distance_mm
        before = bisect(stretches, (at_mm,))
        blown.append(before > 0 and stretches[before - 1][1] >= at_mm)
    return blown
