"""What people may do to the record: lots, the buyer's limits, and changes to a photo."""

import time
from collections.abc import Mapping

from ..clock import utc_text
from ..errors import Cause, Conflict, EdgesortError
from ..journal.lots import Lot, OpenLot
from ..packs.defects import DefectTask
from ..packs.task import Task
from ..strict import suggest
from .entry import Entry, EntryChange, PhotoResult, Wish, granted, noted, overtaken_by, standing
from .history import NO_LOT, History, folded

CAMERA_LOT = "camera_lot"


class Books:
    """Any thread may call anything. Asking again for what is already so succeeds, and changes nothing."""

    def __init__(self, history: History, tasks: Mapping[str, Task], size_step_mm: float) -> None:
        self._history, self._tasks, self._size_step_mm = history, tasks, size_step_mm
        self._limited = {product: task for product, task in tasks.items() if isinstance(task, DefectTask)}
        if CAMERA_LOT not in history.choices and len(history.open_lots) == 1:  # left open by format 1
            history.choose(CAMERA_LOT, next(iter(history.open_lots)))

    def start_lot(self, name: str, lot_id: str | None = None) -> Lot:
        """The unit's own camera takes up a lot that starts when no other is open."""
        history = self._history
        with history.writing():
            if lot_id and (started := history.find_lot(lot_id)):
                return started
            lot = history.open_lot(OpenLot.named(name, self._size_step_mm, False, lot_id).snapshot())
            if not history.open_lots:  # as it was before this transaction
                history.choose(CAMERA_LOT, lot["id"])
        return lot

    def end_lot(self, which: str | None = None) -> Lot:
        """By its id or name, or else the only one that is open."""
        with self._history.lock:
            if which and self._history.find_lot(which):
                return self._history.end_lot(which)
            if not (lot := self.open_lot(which)):
                raise Conflict(Cause("no_lot", "no lot is open"))
            return self._history.end_lot(lot["id"])

    def reopen_lot(self, lot_id: str) -> Lot:
        with self._history.lock:
            lot = self._history.lot(lot_id)
            return self._history.open_lot(lot) if lot["ended"] else lot

    def open_lot(self, which: str | None) -> Lot | None:
        """By its id or name. NO_LOT is none, and None is the only one that is open, if any: it is never a guess."""
        lots = list(self._history.open_lots.values())
        if which is None and len(lots) > 1:
            names = ", ".join(repr(lot["name"]) for lot in lots)
            raise Conflict(Cause("which_lot", f"several lots are open; give `lot` as one of {names}"))
        if not which:
            return lots[0] if lots and which is None else None
        for lot in lots:
            if which == lot["id"] or folded(which) == folded(lot["name"]):
                return lot
        if ended := self._history.find_lot(which):
            raise Conflict(Cause("lot_ended", f"lot {ended['name']!r} has ended; choose another", name=ended["name"]))
        raise Conflict(Cause("no_such_lot", f"no lot {which!r} is open"))

    @property
    def camera_lot(self) -> str:
        """When its lot ends, the camera counts into none: the next that is open may be another supplier's."""
        chosen: str = self._history.choices.get(CAMERA_LOT, NO_LOT)
        return chosen if chosen in self._history.open_lots else NO_LOT

    def aim_camera(self, which: str | None) -> None:
        lot = self.open_lot(which)
        self._history.choose(CAMERA_LOT, lot["id"] if lot else NO_LOT)

    def limits(self, product: str, chosen: Mapping[str, list[float]]) -> list[float] | None:
        """The pack's, unless some were `chosen` that still fit it."""
        if not (task := self._limited.get(product)):
            return None
        return chosen[product] if len(chosen.get(product, ())) == len(task.limits) else list(task.limits)

    def by_limits(self, result: PhotoResult) -> PhotoResult:
        """Graded by the limits of its lot."""
        limits = self.limits(result["product"], self._history.limits_of(result["lot_id"]))
        if not limits or not result["items"] or limits == result.get("limits"):
            return result
        task, items = self._limited[result["product"]], [item.copy() for item in result["items"]]
        if not all(task.limited in item["measures"] for item in items):  # graded by an earlier pack of that name
            return result
        for item in items:
            item["label"], item["score"], item["unsure"] = task.regrade(item["measures"], limits)
        return {**result, "items": items, "limits": limits}

    def set_limits(
        self, which: str, product: str, limits: list[float], was: list[float] | None, by: str | None
    ) -> None:
        """A lot has one set of limits, so what it holds is graded again. `was` are those that the asker saw."""
        history = self._history
        with history.writing():
            lot_id = lot["id"] if (lot := self.open_lot(which)) else None
            if not (now := self.limits(product, history.limits_of(lot_id))):
                raise EdgesortError(f"{product!r} is not graded by limits")
            self._limited[product].check_limits(limits)
            if was is not None and now not in (was, limits):
                raise Conflict(Cause("limits_overtaken", "someone else has changed the limits; look at them again"))
            history.keep_limits(lot_id, product, limits)
            change = EntryChange(
                time=utc_text(time.time()), by=by, action="regrade", item=None, was=None, now=None, from_lot=lot_id
            )
            for old in history.entries(lot_id) if lot_id else ():
                if old["product"] == product and (new := self._regraded(old)) != old:
                    history.replace(old, new if standing(new) == standing(old) else noted(new, change))

    def change(self, entry_id: str, wish: Wish, seen: int, by: str | None) -> Entry:
        """`seen` is the number of the entry's changes that the asker knows of."""
        history = self._history
        with history.writing():
            old = history.entry(entry_id)
            self._check(old, wish)
            lot = self.open_lot(wish.lot_id) if wish.lot_id and wish.lot_id != old["lot_id"] else None
            if lot:
                wish = wish._replace(lot_id=lot["id"])
            elif wish.lot_id == old["lot_id"] and wish.action == "move":
                return old
            if (new := granted(old, wish, lot["name"] if lot else None, utc_text(time.time()), by)) is old:
                return old
            if other := overtaken_by(old, wish, seen):
                message = f"{other['by'] or 'someone'} changed this at {other['time']}; look at it again"
                raise Conflict(Cause("overtaken", message, name=other["by"] or "?"))
            history.replace(old, new := self._regraded(new) if lot else new)
        return new

    def _regraded(self, entry: Entry) -> Entry:
        return {**entry, **self.by_limits(entry)}

    def _check(self, entry: Entry, wish: Wish) -> None:
        if wish.item is None and wish.action == "correct":
            raise EdgesortError("item: missing; give the item's number in the photo, from 0")
        if wish.item is not None and not 0 <= wish.item < len(entry["items"]):
            raise EdgesortError(f"that photo has no item {wish.item}")
        labels = task.pack.labels if (task := self._tasks.get(entry["product"])) else []
        if wish.label is not None and wish.label not in labels:
            raise EdgesortError(f"{entry['product']} has no grade {wish.label!r}; {suggest(wish.label, labels)}")
