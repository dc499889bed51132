"""An item: a place on the belt, and what was decided about it."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .settings import Ejector


@dataclass(slots=True)
class Item:
    along_mm: float  # the belt's travel at which the centre reaches the first camera's downstream edge
    across_mm: float
    span_along_mm: float
    span_across_mm: float
    box_px: tuple[float, float, float, float]  # in the picture that it was found in
    cut: bool = False  # by an end of the picture, so never seen whole
    length_mm: float = 0
    width_mm: float = 0
    area_mm2: float = 0
    angle_deg: float = 0  # of the long axis, from rising `along_mm` towards rising `across_mm`
    camera: int = 0
    blob: Any = None  # its `Blob`, in the same picture as `box_px`; None if it was not in the view that decided it
    sightings: Sequence["Item"] = ()  # of one that was followed through many views
    id: str = ""  # of its record, once it has been sorted
    label: str = ""
    score: float = 0
    unsure: bool = False
    ejector: str | None = None
    reject: bool = False  # it is meant to go the rejects' way
    rule: str | None = None
    reason: str = ""  # why it goes where it does: label, rule, low_score, oversize, cut, foreign, pile
    product: str = ""  # the name of the pack that judged it
    recipe: str | None = None  # on a line that has several
    decided_by: Any = None  # the `Rules`, which the line may have left behind before the item is aimed at
    pulse: Ejector | None = None  # its ejector as its recipe has it
    passes: Sequence[tuple[float, int, str]] = ()  # the travel, valve and ejector of each nozzle that it should pass

    @property
    def aspect(self) -> float:
        return self.length_mm / max(self.width_mm, 1e-6)


def pair_up(these: list[Item], those: list[Item], slip_mm: float) -> dict[int, int]:
    """Match sightings of the same items one to one, nearest first. They may be `slip_mm` apart along the belt."""
    order = sorted(range(len(those)), key=lambda j: those[j].across_mm)
    places_mm = [those[j].across_mm for j in order]
    widest_mm = max((item.span_across_mm for item in those), default=0)
    near = []
    for i, a in enumerate(these):
        reach_mm = max(widest_mm, a.span_across_mm) / 2
        for j in order[bisect(places_mm, a.across_mm - reach_mm) : bisect(places_mm, a.across_mm + reach_mm)]:
            b = those[j]
            across = 2 * abs(a.across_mm - b.across_mm) / max(a.span_across_mm, b.span_across_mm)
            if across < 0.8:
                along = abs(a.along_mm - b.along_mm) / (0.4 * max(a.span_along_mm, b.span_along_mm) + slip_mm)
                if along < 1:
                    near.append((along**2 + across**2, i, j))
    pairs: dict[int, int] = {}
    taken = set()
    for _, i, j in sorted(near):
        if i not in pairs and j not in taken:
            pairs[i] = j
            taken.add(j)
    return pairs
