"""A sample of a line's latest items, with their pictures. Each kind has its own room, so the rare ones stay."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from ..journal.corrected_crops import ItemCrop
from ..journal.events import ItemRecord, Listener
from ..line.inspections import Look
from ..settings import LineSettings
from ..sorting.geometry import Geometry
from ..sorting.item import Item
from ..sorting.sides import OFFSET_ERROR_MM
from ..vision.crop import Patch, patch_round

OF_A_KIND = 24
GAP_S, COPIES_A_SECOND = 1.0, 20  # once a kind has filled its room: between its copies, and of all kinds together
AT_ONCE = 4  # copies, before the line's thread goes on
LONGEST_PX = 256
CROP_BYTES = 32 << 20
WAITING_BYTES = 24 << 20
SETTLES_S = 0.2  # after an item has passed the nozzles, its outcome is known


@dataclass(slots=True)
class KindOfItem:
    """A label, an outcome and a doubt."""

    crops: tuple[ItemCrop, ...] = ()  # replaced, not changed, so that other threads can read it
    copied: int = 0
    due_s: float = 0


class OnTheWay(NamedTuple):
    """One view's items, until they have passed the nozzles."""

    start_mm: float
    end_mm: float
    patches: list[tuple[Item, Patch]]
    size_bytes: int


class RecentCrops(Listener):
    """Each item's pixels are held until its outcome is known, which takes far less memory than holding its view."""

    def __init__(self, settings: LineSettings, geometries: list[Geometry]) -> None:
        self._geometries = geometries
        self._reach_mm = max((each.distance_mm for each in settings.ejector), default=0) + max(
            each.view_mm + abs(each.offset_mm) for each in geometries
        )
        self._reach_mm += SETTLES_S * settings.belt.speed_mm_s
        self._waiting: deque[OnTheWay] = deque()
        self._kinds: dict[tuple[str, str, str | bool], KindOfItem] = {}
        self._product, self._bytes, self._now_s = "", 0, 0.0

    @property
    def crops(self) -> list[ItemCrop]:
        """For any thread."""
        return [crop for kind in list(self._kinds.values()) for crop in kind.crops]

    def cut_out(self, look: Look) -> None:
        """On the vision thread. With no room it is the new view that is left out, or none might last to the nozzles."""
        view = look.view
        if look.items and sum(each.size_bytes for each in self._waiting.copy()) < WAITING_BYTES:
            patches = [(item, patch_round(view.picture, item.blob)) for item in look.items if item.blob]
            size_bytes = sum(patch.pixels.nbytes for _, patch in patches)
            self._waiting.append(OnTheWay(view.start_mm, view.end_mm, patches, size_bytes))

    def on_look(self, camera: int, look: Look) -> None:
        self._now_s = look.view.capture_s
        while self._waiting and self._waiting[0].start_mm < look.view.start_mm - self._reach_mm:
            self._waiting.popleft()

    def on_items(self, records: list[ItemRecord]) -> None:
        if (product := records[-1]["product"]) != self._product:
            self._product, self._kinds, self._bytes = product, {}, 0
        kinds, now_s, copies = self._kinds, self._now_s, 0
        for record in records:
            key = record["label"], record["outcome"], record["unsure"] and record["reason"]
            kind = kinds.get(key) or kinds.setdefault(key, KindOfItem())
            # A common kind is soon full, and then waits its turn; a rare one is never passed over for it.
            is_due = kind.due_s <= now_s and (copies < AT_ONCE or not kind.crops)
            if is_due and record["product"] == product and (crop := self._cut(record)):
                self._keep(kind, crop)
                copies += 1

    def _cut(self, record: ItemRecord) -> ItemCrop | None:
        for start_mm, end_mm, patches, _ in self._waiting.copy():
            near = start_mm - OFFSET_ERROR_MM <= record["along_mm"] <= end_mm + OFFSET_ERROR_MM
            for item, patch in patches if near else ():
                if item.id == record["id"] and patch.pixels.size:
                    scale = min(1, LONGEST_PX / max(patch.pixels.shape))
                    crop = patch.crop_of(item.blob).scaled(scale)
                    return ItemCrop(record, crop, self._geometries[item.camera].mm_per_px / scale)
        return None

    def _keep(self, kind: KindOfItem, item: ItemCrop) -> None:
        kind.crops, kind.copied = (*kind.crops, item), kind.copied + 1
        self._bytes += item.crop.pixels.nbytes
        if kind.copied >= OF_A_KIND:
            kind.due_s = self._now_s + max(GAP_S, len(self._kinds) / COPIES_A_SECOND)
        if len(kind.crops) > OF_A_KIND:
            self._drop_oldest(kind)
        while self._bytes > CROP_BYTES:
            self._drop_oldest(max(self._kinds.values(), key=lambda each: len(each.crops)))

    def _drop_oldest(self, kind: KindOfItem) -> None:
        self._bytes -= kind.crops[0].crop.pixels.nbytes
        kind.crops = kind.crops[1:]
