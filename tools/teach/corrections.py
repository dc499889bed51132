"""Taking in what operators have corrected in a line's gallery."""

import logging
import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.journal.corrected_crops import CORRECTED, crop_paths, label_of, read_crop
from edge.journal.home import unit_folder
from edge.strict import read_toml, validated
from edge.unit_settings import UnitSettings
from edge.vision.crop import Crop

log = logging.getLogger(__name__)


def find_corrections(line: Path, out: Path, named: str | None) -> Path | None:
    """Those of the pack `named`, or else of `out`. Another pack's may be of another product, with the same labels."""
    names = {key: value for key, value in read_toml(line).items() if key in ("site", "unit")}
    kept = unit_folder(validated(UnitSettings, names, line), "line") / CORRECTED if "unit" in names else None
    packs = {each.name: each for each in sorted(kept.glob("*")) if each.is_dir()} if kept else {}
    if not named:
        others = [name for name, each in packs.items() if any(crop_paths(each))]
        if others and out.resolve().name not in others:
            log.info("The line has corrections of %s; to learn from them, add --corrected PACK", ", ".join(others))
        return packs.get(out.resolve().name)
    if not any(crop_paths(folder := packs.get(named, Path(named)))):
        raise EdgesortError(f"--corrected: {named!r} is no folder of corrections, and no pack that has some in {kept}")
    return folder


def copy_corrections(folder: Path, samples: Path) -> None:
    """In place of that pack's of before, so that one which was changed or taken back is so here too."""
    copies = samples / CORRECTED / folder.resolve().name
    if folder.resolve().is_relative_to(copies.resolve()):
        return
    shutil.rmtree(copies, ignore_errors=True)
    for path in crop_paths(folder):
        (copies / path.parent.name).mkdir(parents=True, exist_ok=True)
        write_atomically(copies / path.parent.name / path.name, path.read_bytes())


def read_corrections(samples: Path, labels: Collection[str], mm_per_px: float) -> Iterator[tuple[str, Crop]]:
    """Those of these classes, at this scale."""
    counts = Counter[str]()
    for path in sorted(path for pack in (samples / CORRECTED).glob("*") for path in crop_paths(pack)):
        try:
            item = read_crop(path)
        except EdgesortError as error:
            log.warning("left out %s", error)
            continue
        counts[label := label_of(path)] += 1
        if label in labels:
            yield label, item.crop.scaled(item.mm_per_px / mm_per_px)
    for label, count in counts.items():
        if label in labels:
            log.info("Corrected on the line to %s: %d", label, count)
        else:
            log.warning("left out %d corrected to %s, since that class was not filmed", count, label)
