"""How a tolerance stands. It is apart from the sums, so that those who only read messages need no numpy."""

from typing_extensions import TypedDict


class ToleranceState(TypedDict):
    """Percentages of the items that are being kept, estimated from the last few hundred."""

    tolerance_pct: float
    left_pct: float
    at_most_pct: float  # nine times in ten
    good_lost_pct: float  # of the good product, to all the tolerances together
    threshold: float
    held: bool
