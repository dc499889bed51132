"""The seam between the schedule and whatever switches the valves."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from ..sorting.valves import Valve


class Wiring(NamedTuple):
    """A line's outputs. Plain data, since the pulse process loads no settings."""

    driver: str
    valves: list[Valve]
    ready: str | None = None
    heartbeat: str | None = None
    options: dict[str, Any] = {}  # the whole [gpio] table, for a driver that has keys of its own


class Actuator(Protocol):
    """A valve driver. To add one, write such a class and name it in `drivers.ACTUATORS`."""

    on_gpio: ClassVar[bool] = False  # whether the valves' names are the board's own pins
    lead_s: float = 0.0  # the least time that `switch` takes, by which it is called early
    refresh_s: float = math.inf  # `switch` is called at least this often, if need be with no changes

    @staticmethod
    def check(wiring: Wiring) -> None:
        """Raise ValueError for settings that this driver can't work. Nothing is touched."""

    def __init__(self, wiring: Wiring) -> None:
        """Claim the valves, switched off, whatever a killed process left them as."""

    def switch(self, changes: Sequence[tuple[int, bool]]) -> None:
        """Switch these valves now, each by its place in the wiring. Returns once they have changed, or raises."""

    def close(self) -> None:
        """Switch every valve off, and let go."""
