"""Holding the belt's motion in the pictures against what the settings, or an encoder, say of it."""

from collections import deque
from typing import NamedTuple

from ..errors import Cause
from .geometry import Geometry
from .trouble import Trouble

STRETCH_S, STRETCH_VIEWS = 0.1, 0.2  # the least time and belt over which a speed is worked out
CONVINCED_S = 0.7  # of disagreement at one speed
RESTLESS_S = 5.0  # a belt whose speed never settles must pass through agreement in this time
AIM_ERROR = 0.35  # of the shortest item: how far off the aim may be at the furthest nozzles
TOLERANCE = (0.007, 0.03)  # the least and the most
ENCODER_TOLERANCE = 0.02  # at least: a wheel wears, and a belt stretches
STAMP_ERROR_S = 0.02  # of a frame's time against the encoder's, which shows while the belt ramps
BACKWARDS_MM = 100  # a belt that stops springs back by less
OPPOSITE = {"up": "down", "down": "up", "left": "right", "right": "left"}
BACKWARDS = Trouble("belt_speed", Cause("belt_backwards", "the belt runs backwards; run it forwards"))


class Stretch(NamedTuple):
    seconds: float = 0
    seen_mm: float = 0  # in the pictures
    said_mm: float = 0

    def plus(self, other: "Stretch") -> "Stretch":
        return Stretch(self.seconds + other.seconds, self.seen_mm + other.seen_mm, self.said_mm + other.said_mm)

    @property
    def error(self) -> float:
        return abs(self.seen_mm - self.said_mm) / max(abs(self.seen_mm), abs(self.said_mm), 1e-9)

    @property
    def seen_mm_s(self) -> float:
        return self.seen_mm / self.seconds


def tolerance_for(geometry: Geometry, furthest_mm: float) -> float:
    """How wrong the belt's travel may be, as a share, with the nozzles still on their items."""
    return min(max(AIM_ERROR * geometry.min_length_mm / max(furthest_mm, 1), TOLERANCE[0]), TOLERANCE[1])


class SpeedCheck:
    """A set speed has to agree once, which proves the scale and the frame rate. An encoder has to agree always."""

    def __init__(self, geometry: Geometry, tolerance: float, fps: float, table: str, *, encoder: bool) -> None:
        """`table` is the camera's, in the settings."""
        self.trouble: Trouble | None = None
        self.agreed = False
        self._geometry, self._fps, self._table, self._encoder = geometry, fps, table, encoder
        self._tolerance = max(tolerance, ENCODER_TOLERANCE * encoder)
        self._open = Stretch()
        self._stretches: deque[Stretch] = deque()
        self._restless_s = self._back_mm = 0.0

    def add(self, step: Stretch) -> None:
        self._back_mm = min(max(0, self._back_mm - step.seen_mm), 2 * BACKWARDS_MM)
        if self.agreed and not self._encoder:
            self.trouble = BACKWARDS if step.seen_mm < 0 and self._back_mm > BACKWARDS_MM else None
            return
        self._open = stretch = self._open.plus(step)
        moved_mm = max(abs(stretch.seen_mm), abs(stretch.said_mm) * self._encoder)
        if stretch.seconds >= STRETCH_S and moved_mm >= STRETCH_VIEWS * self._geometry.view_mm:
            self._open = Stretch()
            self._stretches.append(stretch)
            self._judge()

    def stands(self) -> None:
        """The time for which a belt stands says nothing of its speed."""
        self._open, self._restless_s = Stretch(), 0
        self._stretches.clear()
        if self.agreed and not self._encoder:
            self.trouble = None

    def wrong_way(self, way: str) -> Trouble:
        travel = self._geometry.travel
        text = f'items move {way} in the picture, but {self._table}.travel is "{travel}"; correct it'
        return Trouble("belt_speed", Cause("belt_direction", text, seen=way, set=travel))

    def _judge(self) -> None:
        stretches = self._stretches
        while len(stretches) > 2 and sum(each.seconds for each in stretches) - stretches[0].seconds >= CONVINCED_S:
            stretches.popleft()
        if len(stretches) < 2:
            return
        listed = list(stretches)
        early, late = _total(listed[: len(listed) // 2]), _total(listed[len(listed) // 2 :])
        # Twice over, or a belt that is still gathering speed would agree on its way to another.
        if any(max(a.error, b.error) <= self._tolerance for a, b in (listed[-2:], (early, late))):
            self.agreed, self.trouble = True, None
            return
        self._restless_s += listed[-1].seconds
        whole = early.plus(late)
        ramp = abs(early.seen_mm_s - late.seen_mm_s) / max(abs(whole.seen_mm_s), 1e-9)
        allowed = self._tolerance + self._encoder * min(ramp, 2) * STAMP_ERROR_S / (whole.seconds / 2)
        settled = self._encoder or ramp <= max(self._tolerance, whole.error / 10) or self._restless_s > RESTLESS_S
        if settled and whole.seconds >= CONVINCED_S and min(early.error, late.error) > allowed:
            self.trouble = self._explain(late)

    def _explain(self, stretch: Stretch) -> Trouble:
        seen, said = stretch.seen_mm_s, stretch.said_mm / stretch.seconds
        if seen < 0:
            return self.wrong_way(OPPOSITE[self._geometry.travel])
        shows = f"the picture shows the belt at {seen:.4g} mm/s"
        scale = f"{self._table}.mm_per_px = {self._geometry.mm_per_px:g}"
        values = {"measured": round(seen, 1), "set": round(said, 1)}
        if self._encoder:
            text = (
                f"{shows}, but the encoder gives {said:.4g}; check its wheel and its wire, then "
                f"belt.encoder.mm_per_pulse and {scale}"
            )
            return Trouble("encoder", Cause("encoder_differs", text, **values))
        text = (
            f"{shows}, not {said:.5g}; belt.speed_mm_s, {scale} or {self._table}.fps = {self._fps:.4g} is wrong: "
            "measure them with `edgesort calibrate`"
        )
        return Trouble("belt_speed", Cause("belt_speed_differs", text, **values))


def _total(stretches: list[Stretch]) -> Stretch:
    return Stretch(*map(sum, zip(*stretches, strict=True)))
