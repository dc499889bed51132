"""What a line did in a lot or a stretch of time, from its journal. Every call waits for the disk."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ..clock import utc_text
from ..errors import Cause, EdgesortError
from ..journal.events import UNSORTED
from ..journal.journal import Journal
from ..journal.lots import Lot
from ..journal.production import RUNNING, ItemSum, Periods, Spell, Weighing, lot_periods, minute_of
from ..journal.store import Store

MIN_STOPPED_S = 3  # less time than this that no record covers is the rounding at a period's ends
# A sample's thickness over its width, were it as dense as water. A leaf's is 0.01; kilograms for grams give 0.0005.
PLAUSIBLE_SHAPE = (0.002, 5)


class Amount(NamedTuple):
    items: int
    kg: float | None  # an estimate; None unless each of their products has been weighed


class Lapse(NamedTuple):
    """Product that the line can't vouch for."""

    cause: str  # as a Spell's activity, or "items_" and their outcome, or "unrecorded"
    seconds: float = 0
    belt_mm: float = 0
    items: int = 0


@dataclass
class Output:
    start_s: float
    end_s: float  # or the present, while it lasts
    replay: bool
    counts: list[ItemSum]
    spells: list[Spell]  # the longest first
    weighings: dict[str, Weighing]  # by product
    lot: Lot | None = None  # whose report it is
    lots: list[Lot] = field(default_factory=list)  # that were open in a stretch of time
    recorded_from_s: float | None = None  # if the records start after `start_s`

    def amount(self, chosen: Callable[[ItemSum], Any] = bool) -> Amount:
        counts = [each for each in self.counts if chosen(each)]
        items = sum(each.items for each in counts)
        if not self.weighings or any(each.product not in self.weighings for each in counts):
            return Amount(items, None)
        per_mm2 = {product: each.grams / each.area_mm2 for product, each in self.weighings.items()}
        return Amount(items, sum(each.area_mm2 * per_mm2[each.product] for each in counts) / 1000)

    @property
    def yield_share(self) -> float | None:
        """What was kept of what came in: by weight where that is known, and else by count."""
        whole, out = self.amount(), self.amount(kept)
        if not whole.items or any(each.reject is None for each in self.counts):
            return None
        return (out.kg or 0) / whole.kg if whole.kg else out.items / whole.items

    @property
    def downtime(self) -> list[Spell]:
        return [spell for spell in self.spells if spell.activity != RUNNING and spell.seconds]

    @property
    def lapses(self) -> list[Lapse]:
        doubted = self.lot is not None and not self.lot["fully_inspected"]
        harmless = (RUNNING, "belt_standing", "starting", *(() if doubted else ("stopped",)))
        found = [Lapse(*spell) for spell in self.spells if spell.uninspected_mm or spell.activity not in harmless]
        for outcome in UNSORTED:
            if items := sum(each.items for each in self.counts if each.outcome == outcome):
                found.append(Lapse(f"items_{outcome}", items=items))
        if self.lot and doubted and not found:
            found.append(Lapse("unrecorded", belt_mm=self.lot["uninspected_mm"]))
        return found


def astray(count: ItemSum) -> bool:
    return count.outcome in UNSORTED or (count.outcome == "swept" and bool(count.reject))


def kept(count: ItemSum) -> bool:
    return not rejected(count) and not astray(count)


def rejected(count: ItemSum) -> bool:
    """Good product that a neighbour's air blew off is lost too."""
    return (bool(count.reject) or count.outcome == "swept") and not astray(count)


def epoch_s(utc: str) -> float:
    return datetime.fromisoformat(f"{utc.removesuffix('Z')}+00:00").timestamp()


class Reports:
    def __init__(self, journal: Journal, replay: bool) -> None:
        self._journal, self._replay = journal, replay

    def of_lot(self, lot_id: str) -> Output:
        with self._up_to_date() as store:
            if not (lot := store.lot(lot_id)):
                raise EdgesortError(Cause("unknown_lot", "there is no such lot"))
            return self._of_lot(store, lot)

    def of_lots(self, most: int, before_id: str | None = None, named: str = "") -> list[Output]:
        """Newest first. An open one may be some seconds behind."""
        with self._journal.store() as store:
            return [self._of_lot(store, lot) for lot in store.latest_lots(most, before_id, named)]

    def of_span(self, start_s: int, end_s: int) -> Output:
        """Whole minutes. An item belongs to the minute in which the camera saw it."""
        with self._up_to_date() as store:
            periods, tables = (minute_of(start_s), minute_of(end_s)), store.production
            output = self._read(store, self._replay, periods, start_s, max(start_s, min(end_s, time.time())))
            output.lots = store.lots_between(self._replay, utc_text(start_s), utc_text(end_s))
            first_s = epoch_s(first) if (first := tables.first_minute(self._replay)) else math.inf
            if first_s >= start_s:  # the time before the first record is nobody's downtime
                opening = tables.spells(self._replay, (first, minute_of(first_s + 60))) if first else []
                output.recorded_from_s = min(first_s + 60 - sum(each.seconds for each in opening), output.end_s)
            _add_time_stopped(output, output.recorded_from_s or start_s)
            return output

    def minutes(self, start_s: int, end_s: int) -> list[dict[str, float]]:
        """Those in which the program ran."""
        with self._journal.store() as store:
            rows = store.production.minutes(self._replay, (minute_of(start_s), minute_of(end_s)))
        names = ("start_s", "seconds", "running_s", "items", "ejected")
        return [dict(zip(names, (epoch_s(minute), *figures), strict=True)) for minute, *figures in rows]

    def weigh(self, product: str, items: int, grams: float) -> Weighing:
        """So many items of the product, as it has lately come in, weigh so much."""
        with self._up_to_date() as store:
            if not (area_mm2 := store.production.mean_area_mm2(self._replay, product)):
                message = f"the line has measured no {product} yet; run some, and then enter the weight"
                raise EdgesortError(Cause("nothing_measured", message, product=product))
            each_g, (least, most) = grams / items, PLAUSIBLE_SHAPE
            if not least < 1000 * each_g / area_mm2**1.5 < most:
                message = f"{each_g:.3g} g each can't be right for items of this size; give the count, and grams"
                raise EdgesortError(Cause("implausible_weight", message, grams=f"{each_g:.3g}"))
            weighing = Weighing(utc_text(time.time()), product, items, grams, items * area_mm2)
            store.production.weigh(self._replay, weighing)
            return weighing

    @contextmanager
    def _up_to_date(self) -> Iterator[Store]:
        self._journal.flush_production()
        with self._journal.store() as store:
            yield store

    def _of_lot(self, store: Store, lot: Lot) -> Output:
        start_s, end_s = epoch_s(lot["started"]), epoch_s(lot["ended"]) if lot["ended"] else time.time()
        output = self._read(store, lot["replay"], lot_periods(lot["id"]), start_s, end_s)
        output.lot = lot
        lot["fully_inspected"] |= lot["id"] in store.marks.vouched
        if output.amount().items != lot["items"]:  # it is from journal format 1, or was saved from a damaged file
            output.counts, output.weighings = [_count_of(total) for total in lot["totals"]], {}
        elif output.spells:
            _add_time_stopped(output, start_s)
        return output

    def _read(self, store: Store, replay: bool, periods: Periods, start_s: float, end_s: float) -> Output:
        tables = store.production
        counts = tables.counts(replay, periods)
        found = (tables.weighing(replay, product, utc_text(end_s)) for product in {each.product for each in counts})
        weighings = {each.product: each for each in found if each}
        return Output(start_s, end_s, replay, counts, tables.spells(replay, periods), weighings)


def _add_time_stopped(output: Output, from_s: float) -> None:
    """A program that is not running records nothing."""
    stopped_s = output.end_s - from_s - sum(spell.seconds for spell in output.spells)
    if stopped_s >= MIN_STOPPED_S:
        others = [spell for spell in output.spells if spell.activity != "stopped"]
        unsorted_mm = sum(spell.uninspected_mm for spell in output.spells if spell.activity == "stopped")
        output.spells = sorted([*others, Spell("stopped", stopped_s, unsorted_mm)], key=lambda spell: -spell.seconds)


def _count_of(total: Any) -> ItemSum:
    way = total["ejector"] or "", total.get("outcome", ""), ""
    return ItemSum(total["product"] or "", total["label"], total["unsure"], None, *way, total["items"], 0)
