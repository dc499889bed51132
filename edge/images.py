"""Reading pictures as users save them. Every picture in edgesort is 8-bit BGR."""

import io
import re
import warnings
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from .errors import EdgesortError

Image = NDArray[np.uint8]

MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 256 << 20
SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".pgm", ".tif", ".tiff", ".webp"}
REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}

warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)  # our own limit is lower


class ImageError(EdgesortError):
    """A picture that can't be read."""


def decode_image(data: bytes, *, short_side_px: int | None = None, upright: bool = True) -> Image:
    """Decode by content, whatever the file was called.

    `short_side_px` lets a large JPEG be decoded smaller, and much faster, but never below that size.
    `upright` applies the EXIF rotation.
    """
    too_large = f"more than the limit of {MAX_PIXELS // 1_000_000} megapixels"
    try:
        header = PIL.Image.open(io.BytesIO(data))
    except PIL.Image.DecompressionBombError as error:
        raise ImageError(too_large) from error
    except (OSError, ValueError) as error:
        raise ImageError("not a picture in a known format") from error
    if header.width * header.height > MAX_PIXELS:
        raise ImageError(too_large)
    flags = cv2.IMREAD_COLOR
    if short_side_px and header.format in ("JPEG", "MPO"):
        flags = next((flag for by, flag in REDUCED.items() if min(header.size) // by >= short_side_px), flags)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags if upright else flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise ImageError(f"a damaged or unsupported {header.format} picture")
    return image


def read_image(path: Path, *, short_side_px: int | None = None, upright: bool = True) -> Image:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ImageError(f"larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        return decode_image(path.read_bytes(), short_side_px=short_side_px, upright=upright)
    except OSError as error:
        raise ImageError(f"{path}: {error.strerror}") from error
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from error


def list_images(folder: Path, *, recursive: bool = False) -> list[Path]:
    """The folder's pictures in natural order (`strip_10` after `strip_9`), without hidden files and folders."""
    if not folder.is_dir():
        raise EdgesortError(f"{folder}: no such folder")
    found = []
    for path in sorted(folder.iterdir(), key=natural_key):
        if path.name.startswith((".", "__MACOSX", "@eaDir")):
            continue
        if path.is_dir():
            found += list_images(path, recursive=True) if recursive else []
        elif path.suffix.lower() in SUFFIXES:
            found.append(path)
    return found


def natural_key(path: Path) -> tuple[list[int | str], str]:
    return [int(part) if i % 2 else part.lower() for i, part in enumerate(re.split(r"(\d+)", path.name))], path.name
