"""One photo's result, as the history stores it and the page shows it."""

from typing_extensions import TypedDict


class EntryItem(TypedDict):
    id: str  # as in the journal
    label: str
    score: float
    unsure: bool
    box: list[float]
    measures: dict[str, float]
    outlines: list[list[list[float]]]


class Entry(TypedDict):
    id: str  # its files' name
    time: str
    product: str
    task: str
    lot: str | None
    lot_id: str | None
    size_px: list[int]  # width and height of the stored photo, to which boxes and outlines refer
    sides: int
    items: list[EntryItem]
    reason: str | None
    reason_code: str | None


class Correction(TypedDict):
    """It repeats what lot totals need, so that they can be corrected without reading the entry."""

    item: int
    label: str
    was: str
    was_unsure: bool
    product: str
    lot_id: str | None
