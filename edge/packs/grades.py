"""What grading a photo gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

Polygon = list[list[float]]  # x, y of each corner
ReasonCode = Literal["no_item", "dark", "glare", "blurred", "wrong_product", "unreadable"]

REASONS: dict[ReasonCode, str] = {
    "no_item": "no item found",
    "dark": "the picture is too dark",
    "glare": "the picture is washed out",
    "blurred": "the picture is blurred",
    "wrong_product": "this does not look like {product}",
}


@dataclass
class Graded:
    """`outlines` go round the fat or the defects that were measured, in the photo's pixels."""

    label: str
    score: float
    box: list[float]
    unsure: bool
    measures: dict[str, float] = field(default_factory=dict)
    outlines: list[Polygon] = field(default_factory=list)

    def moved(self, scale: float | Sequence[float], shift: Sequence[float] = (0, 0)) -> "Graded":
        """The same item in another picture's pixels: scaled, in x and y alike or each by its own, then shifted."""

        def move(points: Sequence[object]) -> Polygon:
            return (np.reshape(np.array(points), (-1, 2)) * np.array(scale, float) + shift).round(1).tolist()

        (x1, y1), (x2, y2) = move(self.box)
        return replace(self, box=[x1, y1, x2, y2], outlines=[move(outline) for outline in self.outlines])


@dataclass
class Grade:
    """The items in a photo or, if there are none, the reason: in English, and as a key that stays as it is."""

    items: list[Graded]
    reason: str | None = None
    reason_code: ReasonCode | None = None
    side: int = 0  # the photo that was refused: 1 is the other side

    @classmethod
    def refused(cls, code: ReasonCode, product: str = "") -> "Grade":
        return cls([], REASONS[code].format(product=product), code)

    def moved(self, scale: float | Sequence[float], shift: Sequence[float] = (0, 0)) -> "Grade":
        return replace(self, items=[item.moved(scale, shift) for item in self.items])
