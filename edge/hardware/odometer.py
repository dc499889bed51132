"""From an encoder's edges to the belt's travel. Pure, so that it is tested without a kernel."""

import math
from collections.abc import Iterable
from typing import NamedTuple

SAMPLE_S = 0.001


class Step(NamedTuple):
    at_s: float
    serial: int  # the kernel numbers edges from 1, those that it had no room for included
    channel: int  # 0 is A, 1 is B
    level: bool


class Odometer:
    """Counts A's rising edges or, in quadrature, every edge of A and B with its direction."""

    def __init__(self, mm_per_pulse: float, *, quadrature: bool) -> None:
        self.travel_mm = 0.0
        self.lost = 0
        self._quadrature, self._step_mm = quadrature, mm_per_pulse / (4 if quadrature else 1)
        self._count, self._direction = 0, 1
        self._levels: dict[int, bool] = {}
        self._serial = 0
        self._sampled_s, self._unsampled_s = -math.inf, math.inf

    def add(self, steps: Iterable[Step]) -> list[tuple[float, float]]:
        """(time, travel) samples, at most one in SAMPLE_S. Edges before time 0 move nothing."""
        samples = []
        for step in steps:
            skipped, self._serial = (step.serial - self._serial - 1) % 2**32, step.serial
            # The belt can't have turned round in the moment that it took to overfill the kernel's buffer.
            moved = skipped * self._direction
            if skipped:
                self._levels.clear()
            turn = self._turn(step) if self._quadrature else 1
            if step.at_s < 0:
                continue
            self.lost += skipped + (not turn)
            self._count += moved + turn
            self.travel_mm, self._unsampled_s = self._count * self._step_mm, step.at_s
            if step.at_s - self._sampled_s >= SAMPLE_S:
                samples += self.flush()
        return samples

    def flush(self) -> list[tuple[float, float]]:
        """The edge that came too soon for a sample of its own: call when no more follow."""
        if self._unsampled_s == math.inf:
            return []
        # Two lines' interrupts may be stamped a moment out of order.
        self._sampled_s, self._unsampled_s = max(self._sampled_s, self._unsampled_s), math.inf
        return [(self._sampled_s, self.travel_mm)]

    def new_request(self) -> None:
        """The lines have been claimed afresh, so the kernel's numbers start again."""
        self._serial = 0
        self._levels.clear()

    def _turn(self, step: Step) -> int:
        before, other = self._levels.get(step.channel), self._levels.get(1 - step.channel)
        self._levels[step.channel] = step.level
        if before == step.level:  # an edge came and went before the kernel looked
            return 0
        if other is not None:
            self._direction = 1 if (step.level != other) == (step.channel == 0) else -1
        elif before is not None:  # one channel twice running: the belt rocks on an edge
            self._direction *= -1
        return self._direction
