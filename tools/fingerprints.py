"""Knowing a picture again under any name: in two classes, on both sides of a split, or in a pack's training."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

from edge.images import ImageError, read_image
from edge.packs.many import Each, in_turn
from edge.packs.pack import Pack
from edge.packs.store import read_graph, sha256
from edge.progress import track

log = logging.getLogger(__name__)

RECORD = "trained-on.txt"
FORMAT = 1
SHOWN = 5  # of each kind of copy
_known: dict[tuple[str, int, int], str | None] = {}  # by path, inode and time of change


class Labelled(Protocol):
    @property
    def path(self) -> Path: ...

    @property
    def truth(self) -> Hashable:
        """What its label says."""


L = TypeVar("L", bound=Labelled)


def fingerprints(paths: Iterable[Path], each: Each = in_turn) -> dict[Path, str]:
    """Of the pixels, so a copy with other metadata has the same. A picture that can't be read has none."""
    files = {}
    for path in paths:
        with suppress(OSError):  # it is named where it is used
            facts = path.stat()
            files[path] = str(path), facts.st_ino, facts.st_mtime_ns
    if new := [path for path, file in files.items() if file not in _known]:
        prints = track(each(_fingerprint, new), "Comparing the pictures", len(new))
        _known.update(zip(map(files.__getitem__, new), prints, strict=True))
    return {path: known for path, file in files.items() if (known := _known[file])}


def _fingerprint(path: Path) -> str | None:
    try:
        pixels = read_image(path, upright=False)
    except ImageError:
        return None
    return hashlib.sha256(b"%d" % len(pixels) + pixels.tobytes()).hexdigest()[:16]


def sifted(train: Sequence[L], val: Sequence[L]) -> tuple[list[L], list[L]]:
    """Without pictures whose copies are labelled otherwise, or any copy of a training picture. Each kind is named."""
    prints = fingerprints(each.path for each in (*train, *val))
    copies: defaultdict[str | Path, list[L]] = defaultdict(list)
    for each in (*train, *val):
        copies[prints.get(each.path, each.path)].append(each)
    training = {each.path for each in train}
    opposed, repeated, leaked, twice_held = [], [], [], []
    dropped: set[Path] = set()
    for first, *others in copies.values():
        if other := next((each for each in others if each.truth != first.truth), None):
            opposed.append((first.path, other.path))
            dropped.update(each.path for each in (first, *others))
        elif first.path in training:
            repeated += [(each.path, first.path) for each in others if each.path in training]
            leaked += [(each.path, first.path) for each in others if each.path not in training]
            dropped.update(each.path for each in others)
        else:
            twice_held += [(each.path, first.path) for each in others]
    _name(opposed, "Left out identical pictures with contradictory labels")
    _name(repeated, "Left out duplicates of other training pictures")
    _name(leaked, "Left out held-out pictures that are duplicates of training pictures")
    _name(twice_held, "Duplicates among the pictures to score, which count each time")
    return [each for each in train if each.path not in dropped], [each for each in val if each.path not in dropped]


def _name(pairs: list[tuple[Path, Path]], what: str) -> None:
    if pairs:
        shown = "".join(f"\n  {one} = {other}" for one, other in pairs[:SHOWN])
        log.warning("%s: %d%s%s", what, len(pairs), ", such as" * (len(pairs) > SHOWN), shown)


def record_of(pack: Pack, trained_on: Iterable[Path]) -> str:
    """The text of a pack's RECORD. It names its model, since another may be built into the same folder."""
    return "\n".join([_heading(pack), *sorted(set(fingerprints(trained_on).values()))]) + "\n"


def _heading(pack: Pack) -> str:
    return f"format {FORMAT}, model {sha256(read_graph(pack, pack.manifest.graphs.reference))}"


def trained_among(pack: Pack, paths: Sequence[Path], usual_training: Sequence[Path]) -> set[Path] | None:
    """Those of `paths` that the pack was trained on, or None if it does not say.

    `usual_training` is the part of them that `train` would take. The first release's packs have no record, but their
    card counts that part.
    """
    heading, *known = _text(pack.folder / RECORD).splitlines() or [""]
    if heading and heading == _heading(pack):
        trained = set(known)
        return {path for path, print_ in fingerprints(paths).items() if print_ in trained}
    counted = re.search(r"(?:`|scenes made) from (\d+) photos", _text(pack.folder / "README.md"))
    return set(usual_training) if not heading and counted and int(counted[1]) == len(usual_training) else None


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
