"""What became of each drawn kernel: which item it was taken for and, by the pins' edges alone, where it went."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..sorting.settings import Ejector
from ..sorting.valves import Pulse
from .belt import DrawnBelt, Kernel
from .kernels import MM_PER_PX

Record = Mapping[str, Any]


def match(kernels: list[Kernel], items: Sequence[Record], within_mm: float = 3) -> list[Record | None]:
    """Each kernel's item: the nearest that is still free, if it is near enough."""
    free = sorted(items, key=lambda item: item["along_mm"])
    found: list[Record | None] = []
    for kernel in kernels:
        place = kernel.along_mm, kernel.across_mm
        first, last = (bisect(free, place[0] + by, key=lambda item: item["along_mm"]) for by in (-within_mm, within_mm))
        gaps = [(math.dist(place, (free[i]["along_mm"], free[i]["across_mm"])), i) for i in range(first, last)]
        gap_mm, nearest = min(gaps, default=(math.inf, 0))
        found.append(free.pop(nearest) if gap_mm < within_mm else None)
    return found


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
