"""One photo's result, what people have changed in it, and how its items now count."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from typing_extensions import NotRequired, TypedDict

from ..journal.corrections import CorrectionAction
from ..journal.lots import Lot, Total


class EntryItem(TypedDict):
    id: str  # as in the journal
    label: str
    score: float
    unsure: bool
    box: list[float]
    measures: dict[str, float]
    outlines: list[list[list[float]]]  # they go with the photo, so are empty in the history's rows


class PhotoResult(TypedDict):
    """As it was graded. It is also the file beside the photo."""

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
    refused_side: NotRequired[int]
    limits: NotRequired[list[float]]  # those by which its measure became a grade
    by: NotRequired[str | None]


class EntryChange(TypedDict):
    time: str
    by: str | None
    action: CorrectionAction
    item: int | None  # None for the whole photo
    was: str | None  # a grade, or for a move a lot's name
    now: str | None
    from_lot: str | None  # the id of the lot that the photo was in


class Entry(PhotoResult):
    """As it stands."""

    corrected: dict[int, str]  # by the item's index
    void: bool
    void_items: list[int]
    changes: list[EntryChange]  # their number is the entry's revision


class Standing(NamedTuple):
    label: str
    unsure: bool
    void: bool


class Wish(NamedTuple):
    """A change that someone asks for."""

    action: Literal["correct", "void", "restore", "move"]
    item: int | None = None
    label: str | None = None  # None withdraws a correction
    lot_id: str | None = None


def unchanged(result: PhotoResult) -> Entry:
    return {**result, "corrected": {}, "void": False, "void_items": [], "changes": []}


def number_of(entry_id: str) -> int:
    return int(entry_id.rpartition("-")[2])


def standing(entry: Entry) -> list[Standing]:
    """Every total, sheet and export counts from this."""
    corrected, void = entry["corrected"], set(entry["void_items"])
    return [
        Standing(corrected.get(i, item["label"]), item["unsure"] and i not in corrected, entry["void"] or i in void)
        for i, item in enumerate(entry["items"])
    ]


def counted(entry: Entry) -> Counter[tuple[str | None, str, bool]]:
    """By product, label and doubt."""
    if not entry["changes"]:  # nearly all, and several times as quick
        return Counter([(entry["product"], item["label"], item["unsure"]) for item in entry["items"]])
    return Counter((entry["product"], each.label, each.unsure) for each in standing(entry) if not each.void)


def recounted(lot: Lot, added: Iterable[Entry] = (), removed: Iterable[Entry] = ()) -> Lot:
    """The lot's next revision."""
    counts = Counter({(total["product"], total["label"], total["unsure"]): total["items"] for total in lot["totals"]})
    for entry in added:
        counts.update(counted(entry))
    for entry in removed:
        counts.subtract(counted(entry))
    totals = [
        Total(product=product, label=label, unsure=unsure, ejector=None, size_mm=None, items=items)
        for (product, label, unsure), items in sorted((+counts).items())
    ]
    return {**lot, "totals": totals, "items": (+counts).total(), "revision": lot["revision"] + 1}


def granted(entry: Entry, wish: Wish, lot_name: str | None, time: str, by: str | None) -> Entry:
    """`entry` itself if it is so already. `lot_name` is that of the lot to move to."""
    new, index, was, now = entry.copy(), wish.item, None, None
    if wish.action == "move":
        new["lot_id"], new["lot"], was, now = wish.lot_id, lot_name, entry["lot"], lot_name
    elif index is None:
        new["void"] = wish.action == "void"
    elif wish.action == "correct":
        others = {i: label for i, label in entry["corrected"].items() if i != index}
        new["corrected"] = others if wish.label is None else others | {index: wish.label}
        was, now = standing(entry)[index].label, wish.label
    else:
        new["void_items"] = sorted({*entry["void_items"]} - {index} | ({index} if wish.action == "void" else set()))
    if new == entry:
        return entry
    action: CorrectionAction = "withdraw" if wish.action == "correct" and wish.label is None else wish.action
    return noted(
        new, EntryChange(time=time, by=by, action=action, item=index, was=was, now=now, from_lot=entry["lot_id"])
    )


def noted(entry: Entry, change: EntryChange) -> Entry:
    return {**entry, "changes": [*entry["changes"], change]}


def overtaken_by(entry: Entry, wish: Wish, seen: int) -> EntryChange | None:
    """The latest change to the same thing that its asker, who had seen `seen` changes, knew nothing of."""
    unseen = reversed(entry["changes"][seen:])
    return next((each for each in unseen if wish.item is None or each["item"] in (None, wish.item)), None)
