"""The table that a build prints and keeps."""

from dataclasses import dataclass, field
from pathlib import Path

from ..markdown import markdown_table
from .contest import Candidate

REPORT = "build.md"
HEADS = ["Graph", "Back end", "Precision", "MB", "ms an image", "Agreement", "Accuracy", "Result"]


@dataclass
class BuildReport:
    candidates: list[Candidate] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # where the results went

    def __str__(self) -> str:
        rows = [HEADS, *map(_row, self.candidates)]
        if len({each.graph.name for each in self.candidates}) == 1:
            rows = [row[1:] for row in rows]
        columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
        return "\n".join([markdown_table(zip(*columns, strict=True)), "", *(f"- {note}" for note in self.notes)])


def _row(candidate: Candidate) -> list[str]:
    verdict = candidate.verdict
    ties = f" (+{verdict.ties} near-ties)" if verdict and verdict.ties else ""
    result = "kept" if candidate.kept else "refused" if candidate.failure else "passes"
    is_shown = (candidate.failure or "").endswith("required")  # low agreement has a column of its own
    return [
        candidate.graph.name,
        candidate.target.name,
        candidate.precision.upper(),
        f"{len(candidate.stored) / 1e6:.2f}" if candidate.stored else "",
        f"{candidate.ms_per_image:.3g}" if candidate.ms_per_image else "",
        f"{verdict.agreement:.1%} of {verdict.decisions}{ties}" if verdict else "",
        "" if candidate.accuracy is None else f"{candidate.accuracy:.1%}",
        "; ".join(filter(None, [result, None if is_shown else candidate.failure, candidate.note])),
    ]
