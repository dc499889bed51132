"""A belt that speeds up, slows down and stops, and the encoder that follows it."""

import numpy as np

STEP_S = 0.0005
RAMP = 0.3  # of the usual speed, either way
RAMP_PERIOD_S = 1.7
CYCLE_S = 7.0  # it stands for a second in the middle of each
BRAKE_S = 0.3
MM_PER_PULSE = 0.5


class Ramps:
    def __init__(self, speed_mm_s: float, seconds: float) -> None:
        self._times_s = np.arange(0, seconds, STEP_S)
        running = np.clip((np.abs(self._times_s % CYCLE_S - CYCLE_S / 2) - 0.5) / BRAKE_S, 0, 1)
        speeds = speed_mm_s * running * (1 + RAMP * np.sin(2 * np.pi * self._times_s / RAMP_PERIOD_S))
        self._travels_mm = np.cumsum(speeds * STEP_S) - speeds[0] * STEP_S

    def travel_mm(self, at_s: float) -> float:
        step = min(max(0, int(at_s / STEP_S)), len(self._times_s) - 2)
        return float(np.interp(at_s, self._times_s[step : step + 2], self._travels_mm[step : step + 2]))

    def edges(self, from_s: float, to_s: float) -> list[tuple[float, float]]:
        """The encoder's (time, travel) samples after `from_s`, up to `to_s`."""
        steps = slice(int(from_s / STEP_S), int(to_s / STEP_S) + 1)
        times_s, travels_mm = self._times_s[steps], self._travels_mm[steps]
        marks_mm = np.arange(travels_mm[0] // MM_PER_PULSE + 1, travels_mm[-1] // MM_PER_PULSE + 1) * MM_PER_PULSE
        return list(zip(np.interp(marks_mm, travels_mm, times_s).tolist(), marks_mm.tolist(), strict=True))
