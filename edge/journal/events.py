"""What a running line tells the world, and the interface of those who listen."""

from collections.abc import Mapping
from typing import Literal

from typing_extensions import NotRequired, TypedDict

from ..errors import cause_fields
from ..sorting.tolerance_state import ToleranceState
from ..sorting.valves import Pulse

State = Literal["starting", "running", "paused", "fault", "stopped"]
ItemOutcome = Literal["passed", "ejected", "swept", "offered", "missed", "cancelled", "unknown"]
UNSORTED = ("missed", "cancelled", "unknown")  # it should have left the belt, and may not have


class ItemRecord(TypedDict):
    id: str
    time: str  # UTC, of the capture
    product: NotRequired[str]  # absent only from what journal format 1 held, like the others up to `area_mm2`
    label: str
    score: float
    unsure: bool
    ejector: str | None  # what was decided
    reject: NotRequired[bool]  # it was meant to go the rejects' way, which may be off the belt's end
    reason: NotRequired[str]
    outcome: NotRequired[ItemOutcome]
    along_mm: float
    across_mm: float
    length_mm: float
    width_mm: float
    area_mm2: NotRequired[float]
    swept_to: NotRequired[str]  # the ejector whose air, meant for something else, blew it off
    recipe: NotRequired[str]  # on a line that has several
    rule: NotRequired[str]
    replay: NotRequired[bool]


class GradeRecord(TypedDict):
    """An item that was graded by hand, so has no place on a belt."""

    id: str
    time: str
    product: str
    label: str
    score: float
    unsure: bool
    ejector: None
    measures: Mapping[str, float | None]
    replay: NotRequired[bool]


Record = ItemRecord | GradeRecord


class Pick(TypedDict):
    id: str
    label: str
    score: float
    along_mm: float
    across_mm: float
    length_mm: float
    width_mm: float
    angle_deg: float
    pick_travel_mm: float  # the belt's travel at which the item is at the robot
    pick_time: str | None  # UTC, at the present speed; null while the belt stands
    replay: NotRequired[bool]


class BeltReading(TypedDict):
    time: str
    travel_mm: float
    speed_mm_s: float


class Alarm(TypedDict):
    time: str
    code: str
    message: str
    cause_code: NotRequired[str]  # with `values`, for wording the message in another language
    values: NotRequired[dict[str, str | float]]
    active: bool
    fault: bool  # it holds `ready` low


def alarm_of(time: str, code: str, message: str, active: bool, fault: bool) -> Alarm:
    alarm = Alarm(time=time, code=code, message=message, active=active, fault=fault)
    alarm.update(cause_fields(message))
    return alarm


class Stats(TypedDict):
    """Counts are since the start of the run; rates and latency are of the last second."""

    time: str
    state: State
    running_s: float
    items: int
    items_per_s: float
    labels: dict[str, int]
    ejected: dict[str, int]  # those that air met
    outcomes: NotRequired[dict[str, int]]
    tolerances: NotRequired[dict[str, ToleranceState]]  # on a line that sorts to grade
    unsure: int
    pulses: int
    late_pulses: int
    missed_pulses: int
    limited_pulses: int
    cancelled_pulses: int
    pulse_lateness_p99_ms: float
    latency_ms: float  # the longest from a capture to its decisions
    unseen_mm: float
    bad_frames: int
    dropped_views: int
    speed_mm_s: float
    replay: bool


class Listener:
    """Called on the line's own thread, so no method but `close` may wait for anything."""

    def on_state(self, state: State) -> None: ...

    def on_items(self, records: list[ItemRecord]) -> None:
        """Each item once, when its outcome is known: on a line with ejectors, that is at the nozzles."""

    def on_decided(self, records: list[ItemRecord]) -> None:
        """Each item once, at once and in order, before `on_items`. The outcome is what a crash would leave."""

    def on_pulses(self, pulses: list[Pulse]) -> None: ...

    def on_pick(self, pick: Pick, due_monotonic_s: float) -> bool | None:
        """The pick is worthless after `due_monotonic_s`. Returns False if it could not be sent to the robot."""

    def on_belt(self, reading: BeltReading) -> None:
        """Ten times a second, on a line with a robot."""

    def on_stats(self, stats: Stats) -> None:
        """Once a second, and at the end."""

    def on_alarm(self, alarm: Alarm) -> None:
        """When an alarm is raised, when it changes, and when it clears."""

    def on_uninspected(self, length_mm: float, cause: str) -> None:
        """Belt passed that was neither inspected nor blown clear. `cause` is "paused", "stopped" or an alarm's code."""

    def close(self) -> None: ...
