"""Whether what is on the belt can be sorted: not too thick, the pack's product, and on a belt that can be read."""

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from ..errors import Cause
from ..settings import Checks
from ..sorting.trouble import AGAIN, Trouble

WINDOW_S = 0.8
# Evidence that the belt carries another product: each unknown thing adds to it, the less the more are usual here.
CONVINCED, KNOWN, FADES_A_SECOND = 17.0, 4.5, 1.0
LEAST_USUAL, MOST_USUAL, USUAL_OVER = 0.02, 0.3, 200  # shares, and things
BURST_S, MOSTLY = 0.5, 0.6  # a handful of stones passes sooner, or among product
THICK_COVER, PILED_SHARE = 0.18, 0.11  # a flood covers the one share of the belt, and the other share of that is piles
CRUMB_COVER = 0.04
PATTERN_SHARE = 0.1  # of the things: on a patterned belt, these are the pattern
FAINT = 1.5  # times the finder's threshold
FLOOD = Trouble("flood", Cause("flood", "items lie on one another, too thickly to be parted; feed more thinly"))
UNKNOWN = Cause(
    "unknown_product",
    f"the belt is loaded with things that the pack does not know; check the product, the pack and the picture, {AGAIN}",
)
SMALL = Cause(
    "things_too_small",
    "the belt is covered with things too small for the pack; check the product and the pack, or clean the belt",
)
TEACH = "teach a pack on this belt with `edgesort teach`"
PATTERNED = Cause("belt_patterned", f"the belt's holes or slats are taken for items; {TEACH}")
PALE = Cause("belt_pale", f"items hardly stand out from the belt; add light, or {TEACH}")
OTHER_BELT = Cause("belt_not_taught", f"this is not the belt, or not the light, that the pack learnt; {TEACH}")


class Load(NamedTuple):
    """Of one view. Shares are of the belt's area. Times are belt, at its set speed, so that a stop counts for none."""

    from_s: float
    to_s: float
    cover: float  # not belt
    crumbs: float  # not belt, and in no thing
    piled: float  # in things that could not be parted
    things: list[tuple[float, bool]]  # the time of each new one, and whether it is unknown
    patterned: bool
    contrast: float | None
    other_belt: bool = False  # than the pack has learnt


class Strangers:
    """Whether the things have stopped being the product. That stands until it is seen again, since the feeder stops."""

    def __init__(self) -> None:
        self.convinced = False
        self._evidence, self._usual = 0.0, LEAST_USUAL
        self._last_s = self._since_s = 0.0
        self._seen = self._unknown = 0  # since the evidence was nil

    def add(self, at_s: float, unknown: bool) -> None:
        faded = 0 if self.convinced else FADES_A_SECOND * max(0, at_s - self._last_s)
        self._evidence, self._last_s = max(0, self._evidence - faded), at_s
        if not self._evidence:
            self.convinced, self._since_s, self._seen, self._unknown = False, at_s, 0, 0
        if self._evidence < CONVINCED / 2:
            self._usual = min(max(self._usual + (unknown - self._usual) / USUAL_OVER, LEAST_USUAL), MOST_USUAL)
        self._seen, self._unknown = self._seen + 1, self._unknown + unknown
        weight = math.log(0.9 / self._usual) if unknown else -KNOWN
        self._evidence = min(max(0, self._evidence + weight), 2 * CONVINCED)
        if self._evidence >= CONVINCED and at_s - self._since_s >= BURST_S and self._unknown >= MOSTLY * self._seen:
            self.convinced = True


class LoadCheck:
    def __init__(self, checks: Checks) -> None:
        self.trouble: Trouble | None = None
        self._checks, self._strangers = checks, Strangers()
        self._loads: deque[Load] = deque()

    def add(self, load: Load) -> None:
        loads = self._loads
        loads.append(load)
        while len(loads) > 1 and load.to_s - loads[1].from_s >= WINDOW_S:
            loads.popleft()
        for thing in load.things:
            self._strangers.add(*thing)
        self.trouble = self._judge() if load.to_s - loads[0].from_s >= WINDOW_S else None
        if self._strangers.convinced and self._checks.unknown_things and not self.trouble:
            self.trouble = Trouble("unknown_product", UNKNOWN)

    def _judge(self) -> Trouble | None:
        loads = self._loads
        cover, piled = _mean(load.cover for load in loads), _mean(load.piled for load in loads)
        crumbs = all(load.crumbs > max(CRUMB_COVER, 0.75 * load.cover) for load in loads)
        if all(load.other_belt for load in loads):
            return Trouble("belt_unreadable", OTHER_BELT)
        unknown = (each for load in loads for _, each in load.things)
        if any(load.patterned for load in loads) and (crumbs or _mean(unknown) > PATTERN_SHARE):
            return Trouble("belt_unreadable", PATTERNED)
        thick = sum(load.cover > self._checks.max_cover or load.piled > 0 for load in loads) > 0.6 * len(loads)
        if thick and (cover > self._checks.max_cover or (cover > THICK_COVER and piled > PILED_SHARE * cover)):
            return FLOOD
        if self._checks.unknown_things and crumbs:
            return Trouble("unknown_product", SMALL)
        if all(load.contrast and load.contrast < FAINT and load.things for load in loads):
            return Trouble("belt_unreadable", PALE)
        return None


def _mean(values: Iterable[float]) -> float:
    listed = list(values)
    return sum(listed) / max(len(listed), 1)
