"""The seam between the schedule and whatever switches the valves."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol

from ..sorting.valves import Valve


class Wiring(NamedTuple):
    """A line's outputs. Plain data, since the pulse process loads no settings."""

    driver: str
    valves: list[Valve]
    ready: str | None = None
    heartbeat: str | None = None


class Actuator(Protocol):
    """A valve driver. To add one, write such a class and name it in `drivers.ACTUATORS`."""

    on_gpio: ClassVar[bool] = False  # whether the valves' names are the board's own pins

    def __init__(self, wiring: Wiring) -> None:
        """Claim the valves, switched off, whatever a killed process left them as."""

    def switch(self, changes: Sequence[tuple[int, bool]]) -> None:
        """Switch these valves now, each by its place in the wiring. They have changed when this returns."""

    def close(self) -> None:
        """Switch every valve off, and let go."""
