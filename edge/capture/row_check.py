"""A live line-scan camera's rows, held against the belt's travel."""

from ..errors import Cause
from ..sorting.belt import Belt

STRETCH_S, STRETCH_STRIPS = 0.5, 4  # at least, so that a late time stamp counts for little
MAX_ERROR = 0.05


class RowCheck:
    """Rows that come too fast or too slowly stretch each item, and put it in the wrong place."""

    def __init__(self, strip_mm: float) -> None:
        self.problem: Cause | None = None
        self._strip_mm, self._strips, self._side = strip_mm, 0, 0
        self._start: tuple[float, float] | None = None  # of this stretch: its time and the belt's travel

    def add(self, capture_s: float, belt: Belt) -> None:
        self._strips += 1
        if self._start and (capture_s - self._start[0] < STRETCH_S or self._strips < STRETCH_STRIPS):
            return
        travel_mm = belt.position(capture_s).travel_mm
        if self._start:
            self._judge((travel_mm - self._start[1]) / (self._strips * self._strip_mm))
        self._start, self._strips = (capture_s, travel_mm), 0

    def _judge(self, share: float) -> None:
        """`share` is the belt that passed over the belt that the rows stand for."""
        before, self._side = self._side, (share > 1 + MAX_ERROR) - (share < 1 - MAX_ERROR)
        self.problem = None
        # Twice running, since a lost strip spoils one stretch. And a belt that stands passes nothing.
        if self._side and self._side == before and share > MAX_ERROR:
            percent = round(100 * share)
            text = (
                f"the belt runs at {percent}% of the speed that the camera's line rate needs; "
                "set the belt back, or have the rate measured with `edgesort calibrate`"
            )
            self.problem = Cause("camera_rows", text, percent=percent)
