"""The trade as a picture. Drawn with Pillow, so that `tune` needs no extra."""

import io
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edge.sorting.tradeoff import Outlook
from edge.vision.lettering import font_for

from ..evaluate.picture import FULL_RGB, TEXT_PX

WIDTH_PX, HEIGHT_PX = 520, 320  # of the axes
LEFT_PX, TOP_PX, BELOW_PX, RIGHT_PX = 70, 76, 64, 30
BAND_RGB, LIMIT_RGB = (198, 219, 239), (200, 40, 40)
COLUMNS = 2


def tradeoff_png(curves: dict[str, list[Outlook]], tolerance_pct: dict[str, float], chosen: Outlook | None) -> bytes:
    """A panel for each group of defects. Its curve moves that group's threshold, with the others' as chosen."""
    size = LEFT_PX + WIDTH_PX + RIGHT_PX, TOP_PX + HEIGHT_PX + BELOW_PX
    picture = Image.new(
        "RGB", (size[0] * min(COLUMNS, len(curves)), size[1] * math.ceil(len(curves) / COLUMNS)), "white"
    )
    font = font_for("".join(curves), TEXT_PX)
    for index, (name, curve) in enumerate(curves.items()):
        points = 100 * np.array([(each.good_lost, each.left[index], each.at_most[index]) for each in curve])
        mark = chosen and (100 * chosen.good_lost, 100 * chosen.left[index])
        panel = Image.new("RGB", size, "white")
        draw = ImageDraw.Draw(panel)
        draw.font = font or ImageFont.load_default(TEXT_PX)
        _panel(draw, name if font else f"Defect {index + 1}", points, tolerance_pct.get(name), mark)
        picture.paste(panel, (index % COLUMNS * size[0], index // COLUMNS * size[1]))
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _panel(
    draw: ImageDraw.ImageDraw, name: str, points: np.ndarray, tolerance: float | None, mark: tuple[float, float] | None
) -> None:
    across = _ticks(max(25, 1.2 * mark[0] if mark else 0))
    up = _ticks(max(points[points[:, 0] <= across[-1], 2].max(initial=0.1), 1.15 * (tolerance or 0)))
    end = np.array([across[-1], up[-1]])

    def at(lost: float, left: float) -> tuple[float, float]:
        x, y = np.clip((lost, left) / end, 0, 1)
        return LEFT_PX + x * WIDTH_PX, TOP_PX + (1 - y) * HEIGHT_PX

    shown = points[np.argmax(points[:, 0] <= across[-1]) :]
    line = [at(lost, left) for lost, left, _ in shown]
    draw.polygon([*line, *(at(lost, most) for lost, _, most in shown[::-1])], BAND_RGB)
    for tick in across:
        draw.line((at(tick, 0), at(tick, up[-1])), "gainsboro")
        draw.text((at(tick, 0)[0], TOP_PX + HEIGHT_PX + 8), f"{tick:g}%", "black", anchor="mt")
    for tick in up:
        draw.line((at(0, tick), at(across[-1], tick)), "gainsboro")
        draw.text((LEFT_PX - 8, at(0, tick)[1]), f"{tick:g}%", "black", anchor="rm")
    draw.line(line, FULL_RGB, 3, "curve")
    if tolerance is not None:
        draw.line((at(0, tolerance), (right := at(across[-1], tolerance))), LIMIT_RGB, 2)
        draw.text((right[0] - 4, right[1] - 5), "tolerance", LIMIT_RGB, anchor="rs")
    if mark:
        x, y = at(*mark)
        draw.ellipse((x - 6, y - 6, x + 6, y + 6), "black")
    draw.text((LEFT_PX, 14), f"{name}: its share of what is kept", "black")
    draw.text((LEFT_PX, 40), "The band is how much more it may be." + " The dot is chosen." * bool(mark), "dimgrey")
    draw.text((LEFT_PX + WIDTH_PX / 2, TOP_PX + HEIGHT_PX + 36), "Good product lost", "dimgrey", anchor="mt")


def _ticks(most: float) -> list[float]:
    power = 10 ** math.floor(math.log10(most / 5))
    step = next(power * each for each in (1, 2, 5, 10) if 6 * power * each >= most)
    return [round(step * index, 6) for index in range(math.ceil(most / step) + 1)]
