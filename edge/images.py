"""Reading pictures as users save them. Every picture in edgesort is 8-bit BGR."""

import contextlib
import io
import re
import warnings
from pathlib import Path

import cv2
import numpy as np
import PIL.ExifTags
import PIL.Image
import simplejpeg
from numpy.typing import NDArray

from .errors import Cause, EdgesortError

Image = NDArray[np.uint8]

MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 256 << 20
SUFFIXES = {".bmp", ".heic", ".heif", ".jpeg", ".jpg", ".png", ".ppm", ".pgm", ".tif", ".tiff", ".webp"}
EXIF_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # orientation -> cv2.flip code, after any transposing

warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)  # our own limit is lower


class ImageError(EdgesortError):
    """A picture that can't be read."""


def decode_image(data: bytes, *, short_side_px: int | None = None, upright: bool = True) -> Image:
    """Decode by content, whatever the file was called.

    `short_side_px` lets a large JPEG be decoded smaller, and much faster, but never below that size.
    `upright` applies the EXIF rotation.
    """
    if data[4:8] == b"ftyp":  # perhaps HEIC, whose decoder is loaded only when it is needed
        import pi_heif

        pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    most = MAX_PIXELS // 1_000_000
    too_large = Cause("too_many_pixels", f"more than the limit of {most} megapixels", most=most)
    try:
        header = PIL.Image.open(io.BytesIO(data))
    except PIL.Image.DecompressionBombError as error:
        raise ImageError(too_large) from error
    except (OSError, ValueError, RuntimeError) as error:
        raise ImageError(Cause("not_a_picture", "not a picture in a known format")) from error
    if header.width * header.height > MAX_PIXELS:
        raise ImageError(too_large)
    if header.format in ("JPEG", "MPO") and header.mode != "CMYK":
        # Twice as fast as OpenCV, but it stops at harmless flaws that many cameras' files have.
        with contextlib.suppress(ValueError):
            return _decode_jpeg(data, header, short_side_px, upright)
    if header.format == "HEIF":
        try:  # its rotation is part of the picture, so it is always applied
            return cv2.cvtColor(np.asarray(header.convert("RGB")), cv2.COLOR_RGB2BGR)
        except (OSError, ValueError, EOFError, SyntaxError, RuntimeError) as error:
            raise ImageError(Cause("damaged_picture", "a damaged or unsupported HEIC picture")) from error
    flags = cv2.IMREAD_COLOR if upright else cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise ImageError(Cause("damaged_picture", f"a damaged or unsupported {header.format} picture"))
    return image


def _decode_jpeg(data: bytes, header: PIL.Image.Image, short_side_px: int | None, upright: bool) -> Image:
    by = next((by for by in (8, 4, 2) if short_side_px and min(header.size) // by >= short_side_px), 1)
    image = simplejpeg.decode_jpeg(data, "BGR", min_width=-(-header.width // by), min_height=-(-header.height // by))
    orientation = header.getexif().get(PIL.ExifTags.Base.Orientation) if upright else 1
    if orientation in (5, 6, 7, 8):
        image = cv2.transpose(image)
    return cv2.flip(image, EXIF_FLIPS[orientation]) if orientation in EXIF_FLIPS else image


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
