"""Reading pictures as users save them. Every picture in edgesort is 8-bit BGR."""

import io
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.ExifTags
import PIL.Image
import simplejpeg
from numpy.typing import NDArray

from .errors import Cause, EdgesortError, naming
from .files import read_bytes

Image = NDArray[np.uint8]
Stored = NDArray[np.uint8] | NDArray[np.uint16]  # a picture at the depth of its file or its camera

MAX_PIXELS = 64_000_000
MAX_FILE_MB = 256
SUFFIXES = {
    ".avif",
    ".bmp",
    ".heic",
    ".heif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".png",
    ".ppm",
    ".pgm",
    ".tif",
    ".tiff",
    ".webp",
}
DEPTHS = (8, 10, 12, 14, 16)  # bits that cameras put in a 16-bit sample
SAVE_AS = "save it with 8 or 16 unsigned bits"
JPEG_END = b"\xff\xd9"
EXIF_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # orientation -> cv2.flip code, after any transposing

warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)  # our own limit is lower


class ImageError(EdgesortError):
    """A picture that can't be read."""


def decode_image(data: bytes, *, short_side_px: int | None = None, upright: bool = True) -> Image:
    """Decode by content, whatever the file was called.

    `short_side_px` lets a large JPEG be decoded smaller, and much faster, but never below that size.
    `upright` applies the EXIF rotation.
    """
    return to_8_bits(_decode(data, short_side_px, upright))


def depth_of(pictures: Iterable[Stored]) -> int:
    """How many bits one camera's pictures hold. 16-bit files seldom say, so the brightest sample decides."""
    used, doubled = 0, True
    for picture in pictures:
        if picture.dtype == np.uint16:
            used |= int(np.bitwise_or.reduce(picture, axis=None))
            # One row settles it for most pictures, and is quick.
            doubled = doubled and not any((part % 257).any() for part in (picture[len(picture) // 2], picture))
    if used and (doubled or not used & 0xFF):  # 8 bits that an editor has widened, however dark they are
        return 16
    return next(bits for bits in DEPTHS if not used >> bits)


def to_8_bits(picture: NDArray[Any], bits: int | None = None) -> Image:
    """With no `bits`, the depth is judged from this picture alone."""
    if picture.dtype == np.uint8:
        return picture
    if not bits:
        bits = depth_of([picture])
    elif bits < 16 and int(picture.max()) >> bits:
        raise ImageError(f"holds more than {bits} bits; set the camera's bit_depth, to {depth_of([picture])} or more")
    return np.right_shift(picture, bits - 8, out=np.empty(picture.shape, np.uint8), casting="unsafe")


def _decode(data: bytes, short_side_px: int | None, upright: bool) -> Stored:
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
        return _decode_jpeg(data, header, short_side_px, upright)
    if header.format == "HEIF":
        try:  # its rotation is part of the picture, so it is always applied
            return cv2.cvtColor(np.asarray(header.convert("RGB")), cv2.COLOR_RGB2BGR)
        except (OSError, ValueError, EOFError, SyntaxError, RuntimeError) as error:
            raise ImageError(Cause("damaged_picture", "a damaged or unsupported HEIC picture")) from error
    if header.mode == "F":
        raise ImageError(Cause("not_a_picture", f"its samples are float32; {SAVE_AS}"))
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise ImageError(Cause("damaged_picture", f"a damaged or unsupported {header.format} picture"))
    if image.dtype not in (np.uint8, np.uint16):
        raise ImageError(Cause("not_a_picture", f"its samples are {image.dtype}; {SAVE_AS}"))
    return image


def _decode_jpeg(data: bytes, header: PIL.Image.Image, short_side_px: int | None, upright: bool) -> Image:
    by = next((by for by in (8, 4, 2) if short_side_px and min(header.size) // by >= short_side_px), 1)
    width, height = -(-header.width // by), -(-header.height // by)
    damaged = ImageError(Cause("damaged_picture", "a damaged or unsupported JPEG picture"))
    try:
        ended = data if data.endswith(JPEG_END) else data + JPEG_END  # some webcams leave it off
        image = simplejpeg.decode_jpeg(ended, "BGR", min_width=width, min_height=height)
    except ValueError as flaw:
        if re.search("premature end|bad Huffman code|instead of RST", str(flaw), re.IGNORECASE):
            raise damaged from flaw  # bytes were lost, and all that follows them would be shifted or grey
        # The fast decoder stops at harmless flaws, such as the stray bytes in each frame of some webcams. OpenCV would
        # print a warning each time; Pillow does not.
        try:
            image = cv2.cvtColor(np.asarray(header.convert("RGB")), cv2.COLOR_RGB2BGR)
        except (OSError, ValueError, SyntaxError) as error:
            raise damaged from error
    orientation = header.getexif().get(PIL.ExifTags.Base.Orientation) if upright else 1
    if orientation in (5, 6, 7, 8):
        image = cv2.transpose(image)
    return cv2.flip(image, EXIF_FLIPS[orientation]) if orientation in EXIF_FLIPS else image


def read_image(path: Path, *, short_side_px: int | None = None, upright: bool = True, bits: int | None = None) -> Image:
    """`bits` is the depth of what a 16-bit file holds."""
    data = read_bytes(path, MAX_FILE_MB, ImageError)
    with naming(path, ImageError):
        return to_8_bits(_decode(data, short_side_px, upright), bits)


def read_stored(path: Path) -> Stored:
    data = read_bytes(path, MAX_FILE_MB, ImageError)
    with naming(path, ImageError):
        return _decode(data, None, True)


def size_within(picture: Image, longest_px: int) -> tuple[int, int]:
    """Its width and height, shrunk if need be."""
    scale = min(1, longest_px / max(picture.shape[:2]))
    return max(1, round(picture.shape[1] * scale)), max(1, round(picture.shape[0] * scale))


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
