"""How one camera's pixels map to the belt, and how often it must be looked through."""

from dataclasses import dataclass
from typing import Literal

from .item import Item

Travel = Literal["down", "up", "left", "right"]


@dataclass(frozen=True)
class Geometry:
    """A view is a picture of a stretch of belt: an area camera's frame, or a run of line-scan rows."""

    travel: Travel
    mm_per_px: float
    across_px: int
    view_px: int  # along the belt
    step_px: int  # the most that one view may start after the last, if every item is to be whole in one
    edge_mm: float  # an item this near to an end of a view may be cut by it
    min_length_mm: float
    max_length_mm: float
    offset_mm: float = 0  # from the first camera's downstream edge to this one's
    mirrored: bool = False
    eager: bool = False  # line-scan rows can't wait for a whole step: the nozzles are too near
    rolling: bool = False  # items move on the belt, so each is followed through many views

    @property
    def sideways(self) -> bool:
        return self.travel in ("left", "right")

    @property
    def width_mm(self) -> float:
        return self.across_px * self.mm_per_px

    @property
    def view_mm(self) -> float:
        return self.view_px * self.mm_per_px

    @property
    def step_mm(self) -> float:
        return self.step_px * self.mm_per_px

    @property
    def overlap_mm(self) -> float:
        return (self.view_px - self.step_px) * self.mm_per_px

    @property
    def undecided_mm(self) -> float:
        """The end of a view that may hold the centres of items left for the next one."""
        if self.rolling:  # an item is decided only as it leaves
            return self.view_mm - 2 * self.step_mm
        return 0 if self.eager else min(self.max_length_mm, self.overlap_mm) / 2

    def place(self, box: tuple[float, float, float, float], start_mm: float, end_mm: float) -> Item:
        """The item that fills `box` in a view of the belt from `start_mm`, its downstream end, to `end_mm`."""
        x1, y1, x2, y2 = box
        if self.sideways:
            x1, y1, x2, y2 = y1, x1, y2, x2
        scale = self.mm_per_px
        along_mm, across_mm = (y1 + y2) / 2 * scale, (x1 + x2) / 2 * scale
        return Item(
            end_mm - along_mm if self.travel in ("down", "right") else start_mm + along_mm,
            self.width_mm - across_mm if self.mirrored else across_mm,
            (y2 - y1) * scale,
            (x2 - x1) * scale,
            box,
        )

    def belt_angle(self, picture_deg: float) -> float:
        """Turn an angle from the picture's +x towards +y into one from the belt's along towards across."""
        angle = picture_deg if self.sideways else 90 - picture_deg
        if (self.travel in ("down", "right")) != self.mirrored:
            angle = -angle
        return (angle + 90) % 180 - 90
