"""A user's folder of photos and label files, in any layout: labels find their photos by name."""

import functools
import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from edge.errors import EdgesortError
from edge.images import list_images

from ..datasets import TRAIN_NAMES, VAL_NAMES, hold_out
from .formats import blaming, read_json, read_xml, read_yolo, yolo_names
from .photo import Annotations, LabelledPhoto
from .placing import Claim, place_labels, sizes_of
from .table import Sizes, read_table

log = logging.getLogger(__name__)

SUFFIXES = (".json", ".xml", ".txt", ".csv", ".tsv")  # the richest format first


@dataclass(frozen=True)
class LabelledSet:
    train: list[LabelledPhoto]
    val: list[LabelledPhoto]  # empty unless the user has set some aside

    def split(self) -> "LabelledSet":
        """With a val part: the user's, or else the first few photos of each mix of classes."""
        if self.val:
            return self
        return LabelledSet(*hold_out(self.train, lambda photo: frozenset(shape.label for shape in photo.shapes)))


def labels_of(photos: list[LabelledPhoto]) -> list[str]:
    return sorted({shape.label for photo in photos for shape in photo.shapes})


def read_labelled(data: Path) -> LabelledSet:
    pictures = list_images(data, recursive=True)
    if not pictures:
        raise EdgesortError(f"{data}: no pictures; name the folder that holds both the photos and their labels")
    claims: dict[Path, Claim] = {}
    doubled = []
    for claim in _claims(data, pictures):
        if claims.setdefault(claim.picture, claim) is not claim:
            doubled.append(claim.source)
    if not claims:
        raise EdgesortError(f"{data}: no photo has a label in a Pascal VOC, YOLO, COCO, LabelMe, CVAT XML or CSV file")
    _warn(doubled, "label files whose photo has labels in another file")
    _warn([path for path in pictures if path not in claims], "photos with no label file (an empty one means no item)")

    photos = place_labels([claims[path] for path in pictures if path in claims])
    _check_spelling(photos, claims)
    sides = defaultdict(list)
    for photo in photos:
        sides[_side(photo.path.relative_to(data), claims[photo.path])].append(photo)
    val = next((sides[name] for name in VAL_NAMES if name in sides), [])
    return LabelledSet([photo for name, part in sides.items() if name not in VAL_NAMES for photo in part], val)


def _claims(data: Path, pictures: list[Path]) -> Iterator[Claim]:
    namesakes = defaultdict(list)
    for path in pictures:
        namesakes[_key(path)].append(path)
    names_in = functools.cache(yolo_names)
    sizes = functools.cache(lambda key: [size for path in namesakes.get(key, []) for size in sizes_of(path)])
    orphans, has_own_files = [], False
    for source in _label_files(data):
        suffix = source.suffix.lower()
        with blaming(source):
            if suffix == ".txt":
                is_labels = _key(source) in namesakes and source.name != "classes.txt"
                sheets = read_yolo(source, names_in(source.parent)) if is_labels else []
            elif suffix in (".xml", ".json"):
                sheets = read_xml(source) if suffix == ".xml" else read_json(source)
            else:
                sheets = _from_table(source, lambda picture: sizes(_key(picture)), has_own_files)
            has_own_files |= bool(sheets) and suffix in SUFFIXES[:3]
            for sheet in sheets:
                if candidates := namesakes.get(_key(sheet.picture)):
                    yield Claim(_nearest(sheet, candidates, data), source, sheet)
                else:
                    orphans.append(sheet.picture)
    _warn(orphans, "labels whose photo is missing")


def _from_table(source: Path, sizes: Sizes, is_spare: bool) -> list[Annotations]:
    """Beside label files of other kinds, a table that makes no sense as boxes is likely about something else."""
    try:
        return read_table(source, sizes)
    except EdgesortError as error:
        if not is_spare:
            raise
        log.warning("Left out %s", error)
        return []


def _label_files(data: Path) -> list[Path]:
    found = [
        path
        for top in data.iterdir()  # a linked `train` or `labels` folder is followed, which rglob alone would not do
        for path in (top.rglob("*") if top.is_dir() else [top])
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(data).parts)
    ]
    return sorted(found, key=lambda path: (SUFFIXES.index(path.suffix.lower()), path))


def _key(path: Path) -> str:
    return unicodedata.normalize("NFC", path.stem).casefold()


def _words(path: Path) -> set[str]:
    return set(re.findall(r"[^\W_]+", str(path).casefold()))


def _nearest(sheet: Annotations, candidates: list[Path], data: Path) -> Path:
    """Of photos with one name, the one beside the label file, or whose path is most like its path."""
    hint, words = sheet.picture, _words(sheet.picture.relative_to(data))
    likeness = {path: (path.parent == hint.parent, len(_words(path.relative_to(data)) & words)) for path in candidates}
    best, *tied = (path for path in candidates if likeness[path] == max(likeness.values()))
    if tied:
        raise ValueError(f"fits both {best} and {tied[0]}; rename or remove one of them")
    return best


def _side(picture: Path, claim: Claim) -> str:
    """As in train/, images/val/ and val2017/ or, where one file labels many photos, instances_val.json."""
    in_name = _words(Path(claim.source.stem)) if claim.source != claim.sheet.picture else ()
    names = [*picture.parts[:-1], claim.sheet.subset, *in_name]
    bare = (re.sub(r"\d{4}$", "", name.lower()) for name in names)
    return next((name for name in bare if name in TRAIN_NAMES + VAL_NAMES), "")


def _check_spelling(photos: list[LabelledPhoto], claims: dict[Path, Claim]) -> None:
    first_seen: dict[str, tuple[str, Path]] = {}
    for photo in photos:
        source = claims[photo.path].source
        for shape in photo.shapes:
            plain = unicodedata.normalize("NFKC", shape.label).casefold().rstrip(".,。")
            label, other = first_seen.setdefault(plain, (shape.label, source))
            if label != shape.label:
                raise EdgesortError(f"{source}: has {shape.label!r} where {other} has {label!r}; spell them alike")


def _warn(paths: list[Path], what: str) -> None:
    if paths:
        log.warning("Left out %s: %d, such as %s", what, len(paths), paths[0])
