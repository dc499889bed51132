"""The table of a settings file that says what a line sorts."""

from pydantic import Field

from .inference.runner import Backend
from .packs.pack import ItemSize
from .strict import Table


class Product(Table):
    pack: str = Field(min_length=1)
    backend: Backend = "auto"
    min_score: float | None = Field(default=None, ge=0, le=1)
    reject: str | None = None
    unsure: str | None = None
    item: ItemSize | None = None
    optional_labels: list[str] = []
