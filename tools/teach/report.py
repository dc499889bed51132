"""What to expect of a taught pack: one page, with its pictures in it."""

import base64
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge.files import write_atomically
from edge.images import Image
from edge.packs.pack import Pack
from edge.sorting.sureness import is_sure
from edge.vision.blob import Blob

from ..evaluate.metrics import Results
from .samples import ITEMS, LOOKS_LIKE, Sampled

REPORT = "report.html"
SHOWN, SHOWN_RIGHT = 48, 12
ITEM_PX, BELT_PX = 96, 720
Z = 1.96
STYLE = (
    "body{font:16px/1.4 system-ui,sans-serif;max-width:60rem;margin:auto;padding:1rem}"
    "table{border-collapse:collapse;display:block;overflow:auto}td,th{padding:.3rem .7rem;border-bottom:1px solid #ccc;"
    "text-align:right}td:first-child,th:first-child{text-align:left}div{display:flex;flex-wrap:wrap;gap:.6rem}"
    "figure{margin:0;font-size:.8rem;overflow-wrap:anywhere;width:7rem}.belt figure{width:28rem;max-width:100%}"
    "img{display:block;max-width:100%}"
)
FATES = {"keep": "were trained on as they are", "drop": "were left out of training", "move": "were trained on as that"}


class Outcome(NamedTuple):
    pack: Pack
    items: list[Sampled]
    doubts: list[str | None]
    fate: str  # of those
    held: list[int]  # which of the items `results` are for
    results: Results
    outlined: Sequence[tuple[str, Image, list[Blob]]]  # a picture of each take


class Expected(NamedTuple):
    """Of one class."""

    label: str
    items: int
    held: int
    right: int  # and sure
    unsure: int
    mistaken: str  # the class that it is most often taken for


def expected(outcome: Outcome) -> Iterable[Expected]:
    results, counts = outcome.results, Counter(item.label for item in outcome.items)
    sure = is_sure(results.scores, results.min_score)
    for index, label in enumerate(results.labels):
        own = results.truth == index
        said = Counter(results.labels[each] for each in results.chosen[own & sure])
        right, unsure = said.pop(label, 0), int((own & ~sure).sum())
        mistaken = "".join(f"{other} ({count})" for other, count in said.most_common(1))
        yield Expected(label, counts[label], int(own.sum()), right, unsure, mistaken)


def with_outlines(picture: Image, blobs: list[Blob]) -> Image:
    outlines = [blob.outline.round().astype(np.int32) for blob in blobs]
    return cv2.polylines(picture.copy(), outlines, True, (0, 255, 0), 1 + max(picture.shape) // BELT_PX)


def write_report(path: Path, outcome: Outcome) -> None:
    name = escape(outcome.pack.name)
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{name}</title><style>{STYLE}</style><h1>{name}</h1>",
        *_expected(outcome),
        *_doubted(outcome, path.parent / ITEMS),
        *_found(outcome),
    ]
    write_atomically(path, "\n".join(parts).encode(errors="replace"))


def _expected(outcome: Outcome) -> Iterable[str]:
    results = outcome.results
    labels, sure = results.labels, is_sure(results.scores, results.min_score)
    right = (results.chosen == results.truth) & sure
    yield "<h2>What to expect</h2><p>The first items of each class were held out of training. They come from the same "
    yield "handful under the same light, so another day's lot may do worse. Unsure items go with the rejects.</p>"
    rows = [["Class", "Items", "Held out", "Right", "95% range", "Unsure", "Most often taken for"]]
    for label, items, held, hits, unsure, mistaken in expected(outcome):
        figures = [f"{hits / held:.0%}", _range(hits, held), f"{unsure / held:.0%}"] if held else ["-"] * 3
        rows.append([label, str(items), str(held), *figures, mistaken])
    cells = ("".join(f"<t{'dh'[not i]}>{escape(cell)}" for cell in row) for i, row in enumerate(rows))
    yield f"<table><tr>{'<tr>'.join(cells)}</table>"
    for index, label in enumerate(labels):
        own = results.truth == index
        yield f"<h3>Held-out {escape(label)}</h3><div>"
        for row in [*np.flatnonzero(own & ~right)[:SHOWN], *np.flatnonzero(own & right)[:SHOWN_RIGHT]]:
            said = f"{labels[results.scores[row].argmax()]} {results.scores[row].max():.2f}"
            caption = f"{'✓' if right[row] else '✗' if sure[row] else 'unsure:'} {said}"
            yield _figure(outcome.items[outcome.held[row]].crop.pixels, caption, ITEM_PX)
        yield "</div>"


def _doubted(outcome: Outcome, folder: Path) -> Iterable[str]:
    doubted = [(item, doubt) for item, doubt in zip(outcome.items, outcome.doubts, strict=True) if doubt]
    yield "<h2>Items that disagree with their class</h2>"
    if not doubted:
        yield "<p>None was found.</p>"
        return
    yield f"<p>{len(doubted)} look like another class, and {FATES[outcome.fate]}. Their pictures are in the "
    yield f"“{LOOKS_LIKE}…” folders under <code>{escape(str(folder))}</code>. Move one to another class's folder, "
    yield "or delete it, and teach again.</p>"
    for (label, doubt), count in Counter((item.label, doubt) for item, doubt in doubted).most_common():
        yield f"<h3>{count} of {escape(label)}, like {escape(doubt)}</h3><div>"
        alike = [item for item, other in doubted if (item.label, other) == (label, doubt)]
        yield from (_figure(item.crop.pixels, item.path.stem, ITEM_PX) for item in alike[:SHOWN])
        yield "</div>"


def _found(outcome: Outcome) -> Iterable[str]:
    manifest = outcome.pack.manifest
    assert manifest.item
    how = "The pack has learnt this belt, and runs on no other" if manifest.belt else "The belt is plain"
    yield f"<h2>What it finds</h2><p>{how}. Things from {manifest.item.min_length_mm:g} to "
    yield f"{manifest.item.max_length_mm:g} mm long are taken for one item. Each should have its own outline.</p>"
    yield '<div class="belt">'
    for label, picture, blobs in outcome.outlined:
        yield _figure(with_outlines(picture, blobs), label, BELT_PX)
    yield "</div>"


def _range(hits: int, count: int) -> str:
    """Wilson's, which holds for a handful too."""
    middle, reach = hits + Z**2 / 2, Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4)
    return f"{abs(middle - reach) / (count + Z**2):.0%} to {(middle + reach) / (count + Z**2):.0%}"


def _figure(picture: Image, caption: str, side_px: int) -> str:
    size = np.maximum(1, np.multiply(picture.shape[1::-1], side_px / max(picture.shape[:2]))).astype(int).tolist()
    data = base64.b64encode(cv2.imencode(".jpg", cv2.resize(picture, size, interpolation=cv2.INTER_AREA))[1]).decode()
    return f'<figure><img alt="" src="data:image/jpeg;base64,{data}">{escape(caption)}</figure>'
