"""The crops to which an operator has given a class, kept for `edgesort teach`.

Each is one file, PACK/LABEL/ID.png, with its outline and its record in a text chunk. So a change of class is one
rename, and the folder may be copied, pruned or re-sorted by hand.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo
from pydantic import BaseModel, Field

from ..errors import EdgesortError
from ..files import write_atomically
from ..images import read_image
from ..vision.blob import Blob
from ..vision.crop import Crop
from .events import ItemRecord

CORRECTED = "corrected"  # in a line's own folder
CHUNK = "edgesort"


class ItemCrop(NamedTuple):
    record: ItemRecord
    crop: Crop
    mm_per_px: float


class CropNotes(BaseModel):
    format: Literal[1] = 1
    record: ItemRecord
    mm_per_px: float = Field(gt=0, allow_inf_nan=False)
    outline: list[tuple[float, float]] = Field(min_length=1)
    rim_px: float


def crop_path(folder: Path, label: str, item_id: str) -> Path:
    """`folder` is a pack's. What can't be in a folder's name is escaped, as in an address."""
    return folder / re.sub(r"^\.|[%/\\\x00]", lambda bad: f"%{ord(bad[0]):02X}", label) / f"{item_id}.png"


def label_of(path: Path) -> str:
    return unquote(path.parent.name)


def crop_paths(folder: Path) -> Iterator[Path]:
    return folder.glob("[!.]*/[!.]*.png")


def write_crop(path: Path, item: ItemCrop) -> None:
    pixels, blob = item.crop
    outline = blob.outline.astype(float).round(1).tolist()
    notes = CropNotes(record=item.record, mm_per_px=item.mm_per_px, outline=outline, rim_px=item.crop.rim_px)
    info, file = PngInfo(), io.BytesIO()
    info.add_itxt(CHUNK, notes.model_dump_json())
    PIL.Image.fromarray(pixels[..., ::-1]).save(file, "PNG", pnginfo=info)
    write_atomically(path, file.getvalue())


def read_crop(path: Path) -> ItemCrop:
    pixels = read_image(path)
    try:
        with PIL.Image.open(path) as header:
            notes = CropNotes.model_validate_json(header.info[CHUNK])
    except (OSError, KeyError, ValueError) as error:
        raise EdgesortError(f"{path}: not a crop from a line's gallery, or one from a later release") from error
    blob = Blob.around(np.array(notes.outline, np.float32), notes.rim_px)
    return ItemCrop(notes.record, Crop(pixels, blob), notes.mm_per_px)
