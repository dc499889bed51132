"""The camera and the belt that samples are filmed on."""

import math
from pathlib import Path

from edge.capture.settings import Camera
from edge.settings import BeltSettings
from edge.sorting.geometry import Geometry
from edge.sorting.sizes import ItemSize
from edge.strict import Table, read_toml, validated

# Until the items have been measured.
LEAST_PX, OVERLAP = 20, 0.5


class Rig(Table):
    camera: Camera
    belt: BeltSettings
    item: ItemSize | None = None

    def beside(self, settings: Path) -> "Rig":
        """With the path of a recording no longer relative to the settings file."""
        return self if self.camera.live else self.aimed_at(str(settings.parent / Path(self.camera.source).expanduser()))

    def aimed_at(self, source: str) -> "Rig":
        return self.model_copy(update={"camera": self.camera.model_copy(update={"source": source})})

    def geometry(self, shape: tuple[int, int], period_s: float) -> Geometry:
        """Views that overlap so far that any item which a line could sort is whole in one."""
        camera, scale = self.camera, self.camera.mm_per_px
        along_px, across_px = shape[::-1] if camera.travel in ("left", "right") else shape
        longest_px = 1.2 * self.item.max_length_mm / scale if self.item else 0
        if camera.kind == "area":
            overlap_px = min(max(OVERLAP * along_px, longest_px), 0.75 * along_px)
            step_px = math.ceil(max(along_px - overlap_px, min(self.belt.speed_mm_s * period_s / scale, along_px)))
        else:
            step_px = math.ceil(max(0.4 * across_px, longest_px))
            along_px = 2 * step_px
        least_mm, overlap_mm = LEAST_PX * scale, (along_px - step_px) * scale
        sizes_mm = least_mm / 5, least_mm, overlap_mm
        return Geometry(
            camera.travel or "up", scale, across_px, along_px, step_px, *sizes_mm, rolling=self.belt.rolling
        )


def read_rig(path: Path) -> Rig:
    """The rest of the file is not looked at, since it may name a pack and labels that are yet to be taught."""
    values = read_toml(path)
    product = values.get("product")
    item = {"item": product["item"]} if isinstance(product, dict) and "item" in product else {}
    return validated(Rig, {table: values[table] for table in ("camera", "belt") if table in values} | item, path)
