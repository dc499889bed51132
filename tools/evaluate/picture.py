"""The confusion matrix as a picture. Drawn with Pillow, so that `eval` needs no extra."""

import io
import logging

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edge.vision.lettering import font_for

from .metrics import Results

log = logging.getLogger(__name__)

CELL_PX, TEXT_PX = 56, 17
FULL_RGB = (8, 69, 148)


def confusion_png(results: Results) -> bytes:
    """Each cell has its count, and is shaded by its share of the row."""
    counts = results.confusion if results.confusion[:, -1].any() else results.confusion[:, :-1]
    numbers = [str(number) for number in range(1, len(counts) + 1)]
    names = [f"{label}  {number}" for label, number in zip(results.labels, numbers, strict=True)]
    if not (font := font_for("".join(names), TEXT_PX)):
        log.warning("No font here shows these class names, so the picture numbers them; install fonts-noto-cjk")
        font, names = ImageFont.load_default(TEXT_PX), numbers
    left, top = round(max(map(font.getlength, [*names, "True class"]))) + TEXT_PX * 2, CELL_PX + TEXT_PX
    width, height = counts.shape[1] * CELL_PX, len(counts) * CELL_PX
    picture = Image.new("RGB", (left + width + TEXT_PX, top + height + TEXT_PX), "white")
    draw = ImageDraw.Draw(picture)
    draw.font = font
    draw.text((left + width / 2, TEXT_PX + 4), "Graded as", "dimgrey", anchor="mm")
    draw.text((left - TEXT_PX, top - TEXT_PX), "True class", "dimgrey", anchor="rm")
    for column, head in enumerate([*numbers, "none"][: counts.shape[1]]):
        draw.text((left + (column + 0.5) * CELL_PX, top - TEXT_PX), head, "black", anchor="mm")
    for row, name in enumerate(names):
        draw.text((left - TEXT_PX, top + (row + 0.5) * CELL_PX), name, "black", anchor="rm")
    for (row, column), count in np.ndenumerate(counts):
        share = count / max(1, counts[row].sum())
        x, y = left + column * CELL_PX, top + row * CELL_PX
        shade = tuple(round(255 + (full - 255) * share**0.7) for full in FULL_RGB)
        draw.rectangle((x, y, x + CELL_PX, y + CELL_PX), shade, "lightgrey")
        draw.text((x + CELL_PX / 2, y + CELL_PX / 2), str(count), "white" if share > 0.5 else "black", anchor="mm")
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()
