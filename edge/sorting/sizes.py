"""How long a product's items are."""

from pydantic import Field, model_validator

from ..strict import Table


class ItemSize(Table):
    """The range of an item's longer side. Anything shorter is a crumb."""

    min_length_mm: float = Field(gt=0)
    max_length_mm: float = Field(gt=0)

    @model_validator(mode="after")
    def _ordered(self) -> "ItemSize":
        if self.min_length_mm >= self.max_length_mm:
            raise ValueError("min_length_mm must be less than max_length_mm")
        return self
