"""The tables of a settings file that say where items go."""

from typing import Literal

from pydantic import Field, model_validator

from ..inference.runner import Backend
from ..packs.pack import ItemSize
from ..strict import Table

Measure = Literal["length_mm", "width_mm", "area_mm2", "aspect"]
RIDE_ON = "none"


class Product(Table):
    pack: str = Field(min_length=1)
    backend: Backend = "auto"
    min_score: float | None = Field(default=None, ge=0, le=1)
    reject: str | None = None
    unsure: str | None = None
    item: ItemSize | None = None
    optional_labels: list[str] = []


class Rule(Table):
    name: str = Field(min_length=1, max_length=64)
    ejector: str
    labels: list[str] | None = None
    below: dict[Measure, float] = {}
    above: dict[Measure, float] = {}

    @model_validator(mode="after")
    def _has_limit(self) -> "Rule":
        if not self.below and not self.above:
            raise ValueError("a rule needs a limit, such as below = { length_mm = 10 }")
        return self


class Robot(Table):
    distance_mm: float = Field(ge=0, le=100_000)
    takes: list[str] | None = None
