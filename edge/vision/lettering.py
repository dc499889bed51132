"""Writing on pictures in any script that a font on this machine has. OpenCV 4 draws only ASCII."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from ..images import Image

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
Colour = tuple[int, int, int]

# Tried in turn when Pillow's own font, which is plain Latin, lacks a character. Then come Noto's, one for each script.
FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "wqy-zenhei.ttc", "wqy-microhei.ttc", "msyh.ttc", "PingFang.ttc")
NOTO = Path("/usr/share/fonts"), "NotoSans*-Regular.ttf"


@lru_cache(256)
def font_for(text: str, size_px: int) -> Font | None:
    for font in _fonts(size_px):
        missing = bytes(font.getmask("\U0010ffff"))  # the box that stands for any character it lacks
        if all(each == " " or bytes(font.getmask(each)) != missing for each in set(text)):
            return font
    return None


def write_text(picture: Image, text: str, x: int, y: int, size_px: int, behind_bgr: Colour = (0, 0, 0)) -> int:
    """White on a patch of colour, whose top left corner is at `x`, `y`. Returns the `x` of its right side."""
    patch = _patch(text, size_px, behind_bgr)
    shown = patch[max(0, -y) : max(0, len(picture) - y), max(0, -x) : max(0, picture.shape[1] - x)]
    picture[max(0, y) :, max(0, x) :][: len(shown), : shown.shape[1]] = shown
    return x + int(patch.shape[1])


def _fonts(size_px: int) -> Iterator[Font]:
    yield ImageFont.load_default(size_px)
    for name in (*FONTS, *sorted(NOTO[0].rglob(NOTO[1]))):
        with suppress(OSError):
            yield ImageFont.truetype(str(name), size_px)


@lru_cache(1024)
def _patch(text: str, size_px: int, behind_bgr: Colour) -> Image:
    font = font_for("" if text.isascii() else text, size_px) or ImageFont.load_default(size_px)
    patch = PIL.Image.new("RGB", (round(font.getlength(text) + size_px / 2), round(1.3 * size_px)), behind_bgr)
    ImageDraw.Draw(patch).text((size_px / 4, size_px), text, "white", font, "ls")
    return np.asarray(patch)
