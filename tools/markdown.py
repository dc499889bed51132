"""The tables that commands print and cards keep."""

from collections.abc import Iterable

from rich.cells import cell_len

MAX_PADDED = 60  # a longer cell, such as a sentence, does not widen its column


def markdown_table(rows: Iterable[Iterable[object]]) -> str:
    """The first row is the heading. Padded, so that it also reads well in a terminal."""
    cells = [[" ".join(str(cell).split()).replace("|", r"\|") for cell in row] for row in rows]
    lengths = [[cell_len(cell) for cell in column] for column in zip(*cells, strict=True)]
    widths = [max(length for length in (1, *column) if length <= MAX_PADDED) for column in lengths]
    cells.insert(1, ["-" * width for width in widths])
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
