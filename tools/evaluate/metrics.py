"""A classifier's figures, from its scores and the true classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.sorting.sureness import is_sure

from ..markdown import markdown_table, percent

HEADS = ["Class", "Photos", "Precision", "Recall", "Specificity", "F1"]


@dataclass(frozen=True)
class Results:
    """One row for each photo. The scores of a photo in which no item was found are all zero."""

    labels: list[str]
    truth: NDArray[np.intp]
    scores: NDArray[np.float32]
    min_score: float

    @cached_property
    def chosen(self) -> NDArray[np.intp]:
        """`len(labels)` stands for no answer."""
        return np.where(self.scores.any(1), self.scores.argmax(1), len(self.labels))

    @cached_property
    def confusion(self) -> NDArray[np.intp]:
        """True classes down, answers across, and a last column for no answer."""
        counts = np.zeros((len(self.labels), len(self.labels) + 1), np.intp)
        np.add.at(counts, (self.truth, self.chosen), 1)
        return counts

    def summary(self, keep: tuple[str, ...] = ()) -> dict[str, Any]:
        """A share of nothing is None. `keep` names the labels that ride on, and adds how a line would sort."""
        figures = {
            "photos": len(self.truth),
            "accuracy": _share(self.chosen == self.truth),
            "unsure": _share(~is_sure(self.scores, self.min_score)),
            "no_item": int(self.confusion[:, -1].sum()),
            "calibration": self._calibration(),
            "classes": {label: self._of_class(index) for index, label in enumerate(self.labels)},
            "confusion": self.confusion[:, :-1].tolist(),
        }
        if keep:
            indices = sorted({self.labels.index(label) for label in keep})
            good, ways = np.isin(self.truth, indices), np.isin(range(len(self.labels)), indices)
            kept = np.isin(self.chosen, indices) & is_sure(self.scores, self.min_score, ways[:, None] == ways)
            figures |= {"kept": _share(kept[good]), "caught": _share(~kept[~good]), "sorted": _share(kept == good)}
        return figures

    def _calibration(self) -> dict[str, float | None]:
        """`error` is the mean gap between the top score and the share right, in bands of 0.1."""
        best, right = self.scores.max(1), self.chosen == self.truth
        gaps = np.bincount(np.nan_to_num(10 * best).clip(0, 9).astype(int), np.nan_to_num(best) - right)
        near = np.abs(best - 0.9) <= 0.05
        return {"error": float(np.abs(gaps).sum() / max(1, len(best))), "right_near_0.9": _share(right[near])}

    def _of_class(self, index: int) -> dict[str, float | None]:
        true, said = self.truth == index, self.chosen == index
        either = int(true.sum() + said.sum())
        return {
            "photos": int(true.sum()),
            "precision": _share(true[said]),
            "recall": _share(said[true]),
            "specificity": _share(~said[~true]),
            "f1": 2 * int((true & said).sum()) / either if either else None,
        }


def as_markdown(summary: dict[str, Any]) -> str:
    rows = [HEADS]
    for number, (label, figures) in enumerate(summary["classes"].items(), 1):
        photos, *shares = figures.values()
        rows.append([f"{number} {label}", str(photos), *map(percent, shares)])
    lines = [markdown_table(rows), "", f"Accuracy {percent(summary['accuracy'])} on {summary['photos']} photos; "]
    lines[-1] += f"{percent(summary['unsure'])} unsure."
    error, right = map(percent, summary["calibration"].values())
    near = f"; of those near 0.9, {right} are right" if right != percent(None) else ""
    lines.append(f"Scores are off by {error} on average{near}.")
    if summary["no_item"]:
        lines.append(f"No item was found in {summary['no_item']} of the photos, which count as wrong.")
    if "kept" in summary:
        kept, caught, right = (percent(summary[key]) for key in ("kept", "caught", "sorted"))
        lines.append(f"Good product kept {kept}, the rest caught {caught}, keep-or-reject right {right}.")
    return "\n".join(lines)


def _share(flags: NDArray[np.bool_]) -> float | None:
    return float(flags.mean()) if len(flags) else None
