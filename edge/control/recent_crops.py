"""A sample of a line's latest items, with their pictures. Each kind has its own room, so the rare ones stay."""

from dataclasses import dataclass

from ..capture.views import View
from ..journal.corrected_crops import ItemCrop
from ..journal.events import ItemRecord, Listener
from ..line.inspections import Look
from ..settings import LineSettings
from ..sorting.geometry import Geometry
from ..sorting.sides import OFFSET_ERROR_MM
from ..vision.crop import crop_round

OF_A_KIND = 24
GAP_S, COPIES_A_SECOND = 1.0, 20  # once a kind has filled its room: between its copies, and of all kinds together
AT_ONCE = 4  # copies, before the line's thread goes on
LONGEST_PX = 256
CROP_BYTES = 32 << 20
VIEW_BYTES = 48 << 20
SETTLES_S = 0.2  # after an item has passed the nozzles, its outcome is known


@dataclass(slots=True)
class KindOfItem:
    """A label, an outcome and a doubt."""

    crops: tuple[ItemCrop, ...] = ()  # replaced, not changed, so that other threads can read it
    copied: int = 0
    due_s: float = 0


class RecentCrops(Listener):
    """Views are held, not copied, until their items' outcomes are known. Only then are a few cut out."""

    def __init__(self, settings: LineSettings, geometries: list[Geometry]) -> None:
        self._geometries = geometries
        self._reach_mm = max((each.distance_mm for each in settings.ejector), default=0) + max(
            each.view_mm + abs(each.offset_mm) for each in geometries
        )
        self._reach_mm += SETTLES_S * settings.belt.speed_mm_s
        self._looks: list[Look] = []
        self._kinds: dict[tuple[str, str, str | bool], KindOfItem] = {}
        self._product, self._bytes, self._now_s = "", 0, 0.0

    @property
    def crops(self) -> list[ItemCrop]:
        """For any thread."""
        return [crop for kind in list(self._kinds.values()) for crop in kind.crops]

    def on_look(self, camera: int, look: Look) -> None:
        """With no room, it is the new view that is left out: were it the oldest, none might last to the nozzles."""
        view, self._now_s = look.view, look.view.capture_s
        self._looks = [each for each in self._looks if abs(view.start_mm - each.view.start_mm) < self._reach_mm]
        if look.items and len(self._looks) * view.picture.nbytes < VIEW_BYTES:
            # Without the other pictures that a view refers to.
            self._looks.append(Look(View(view.picture, view.start_mm, view.end_mm, view.capture_s), look.items, []))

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
        for look in self._looks:
            near = look.view.start_mm - OFFSET_ERROR_MM <= record["along_mm"] <= look.view.end_mm + OFFSET_ERROR_MM
            for item in look.items if near else ():
                if (
                    item.id == record["id"]
                    and item.blob
                    and (crop := crop_round(look.view.picture, item.blob)).pixels.size
                ):
                    scale = min(1, LONGEST_PX / max(crop.pixels.shape))
                    return ItemCrop(record, crop.scaled(scale), self._geometries[item.camera].mm_per_px / scale)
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
