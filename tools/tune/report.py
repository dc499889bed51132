"""What `tune` prints."""

from itertools import compress
from pathlib import Path

import numpy as np
import tomlkit

from edge.sorting.to_grade import ToleranceState, shortfall
from edge.sorting.tradeoff import CHECKED_ITEMS, CONFIDENCE, Outlook

from ..markdown import markdown_table, percent

LOSSES = (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3)  # of good product, at which the table gives the trade


def curve_table(name: str, index: int, curve: list[Outlook], labelled: bool) -> str:
    """From rejecting nothing to rejecting much. `curve` rises in threshold."""
    lost = np.array([each.good_lost for each in curve])
    steps = sorted({len(curve) - 1, *(int(np.argmax(lost <= max(loss, lost[-1]))) for loss in LOSSES)}, reverse=True)
    rows = [["Threshold", f"{name} left", "At most", "Good lost", "All rejected"]]
    for each in map(curve.__getitem__, steps):
        left = (f"{share:.2%}" for share in (each.left[index], each.at_most[index]))
        rows.append([f"{each.thresholds[index]:g}", *left, percent(each.good_lost), percent(each.rejected)])
    shown = [labelled or head != "At most" for head in rows[0]]  # only labelled items can vouch for a figure
    return markdown_table(compress(row, shown) for row in rows)


def chosen_table(states: dict[str, ToleranceState]) -> str:
    rows = [["Defect", "Tolerance", "Threshold", "Left", "At most", "Held"]]
    for name, state in states.items():
        left = (f"{each:.2f}%" for each in (state["left_pct"], state["at_most_pct"]))
        rows.append(
            [name, f"{state['tolerance_pct']:g}%", f"{state['threshold']:g}", *left, "yes" if state["held"] else "no"]
        )
    lines = [
        markdown_table(rows),
        "",
        f"{next(iter(states.values()))['good_lost_pct']:.1f}% of the good product is lost.",
    ]
    unmet = [shortfall(name, state, "--max-good-lost") for name, state in states.items() if not state["held"]]
    return "\n".join([*lines, *(f"NOT HELD: {cause}" for cause in unmet)])


def doubt(sizes: dict[str, int]) -> str:
    counts = ", ".join(f"{size} {label}" for label, size in sizes.items() if size)
    return (
        f'"At most" holds for {10 * CONFIDENCE:g} in 10 checks of {CHECKED_ITEMS:,} kept items. The sample: {counts}.'
    )


def settings_text(states: dict[str, ToleranceState], sample: Path, max_lost_pct: float | None) -> str:
    """What to add to the line's settings."""
    thresholds = _toml(thresholds={name: state["threshold"] for name, state in states.items()})
    text = f"For product of this quality, add to [product]:\n\n{thresholds}"
    percents = {name: state["tolerance_pct"] for name, state in states.items()}
    moving = _toml(tolerance_pct=percents, sample=str(sample), max_good_lost_pct=max_lost_pct)
    return f"{text}\nOr, to follow the quality as it changes:\n\n{moving}"


def _toml(**values: object) -> str:
    document = tomlkit.document()
    for key, value in values.items():
        if isinstance(value, dict):
            document[key] = table = tomlkit.inline_table()
            table.update(value)
        elif value is not None:
            document[key] = value
    return document.as_string()
