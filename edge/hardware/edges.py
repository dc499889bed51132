"""The edges of an encoder's lines, as the kernel stamped them."""

import gpiod
from gpiod.line import Direction, Edge

from ..errors import EdgesortError
from .lines import claim, find_line
from .odometer import Step

KERNEL_EVENTS = 1024  # the most that it will hold


class EdgeReader:
    def __init__(self, names: list[str]) -> None:
        """Claims channel A and, if it is named, channel B."""
        lines = [find_line(name) for name in names]
        if lines[0].chip != lines[-1].chip:
            raise EdgesortError("pin and pin_b are on two chips, whose edges can't be put in order; move one")
        settings = gpiod.LineSettings(direction=Direction.INPUT, edge_detection=Edge.BOTH if lines[1:] else Edge.RISING)
        self._offset_a, self._request = lines[0].offset, claim(" or ".join(names), lines, settings, KERNEL_EVENTS)

    def read(self, timeout_s: float, origin_s: float) -> list[Step]:
        if not self._request.wait_edge_events(timeout_s):
            return []
        rising, offset_a = gpiod.EdgeEvent.Type.RISING_EDGE, self._offset_a
        return [
            Step(e.timestamp_ns / 1e9 - origin_s, e.global_seqno, e.line_offset != offset_a, e.event_type is rising)
            for e in self._request.read_edge_events(KERNEL_EVENTS)
        ]

    def close(self) -> None:
        self._request.release()
