"""What is journalled when someone changes how an item that was graded by hand counts."""

from typing import Literal

from typing_extensions import TypedDict

CorrectionAction = Literal["correct", "withdraw", "void", "restore", "move", "regrade"]


class Correction(TypedDict):
    """How the item stands from now on. Of two for one item, the higher `revision` is the later."""

    id: str  # the item's
    revision: int
    time: str
    by: str | None
    action: CorrectionAction
    product: str
    label: str
    unsure: bool
    void: bool  # it counts nowhere
    lot: str | None
