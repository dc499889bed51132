"""Patches of the real belt with things laid on it, and with what the finder should make of each cell."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from edge.images import Image
from edge.vision.boxes import Floats

from ..train.scenes.canvas import Canvas, Lighting, placement
from ..train.scenes.drawing import as_bytes, lit, noise, pick, slope
from ..train.scenes.foreign import SIDE_PX, draw_foreign
from ..train.scenes.things import Thing, fill
from .shadows import Cast
from .survey import Size

PATCH_CELLS = 64
FINE = 2  # pixels in a cell, while things are laid
SIDE = FINE * PATCH_CELLS
CORE_GAP, CORE_GAP_CELLS = 0.16, (1.2, 3.5)  # from a thing's edge to its core: of its width, and the least and most
COVER = 0.35  # the most that the things of a patch cover
TOUCHING = 0.6
CAST_SHARE = 0.7  # of the scenes have shadows like the real ones, if there are any
REAL_SHARE, AT_PARTS = 0.7, 0.3


class Ground(NamedTuple):
    """A picture of the belt, `FINE` pixels to a cell."""

    pixels: Image
    known: Image  # 255 where it is sure to show only belt
    parts: Sequence[tuple[float, float]] = ()  # the middles of fixed parts, which look like things


def draw_things(rng: Generator, count: int, size: Size, colours: Sequence[Floats]) -> list[Thing]:
    """Things of any look, and more of them in the shape and the `colours` of the product."""
    things = []
    for _ in range(count):
        colour, outline, length = None, None, size.length_px * np.exp(rng.normal(0, 0.35))
        if len(colours) and rng.random() < 0.5:
            colour = pick(rng, colours) * np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.03, 3)).astype(np.float32)
        if rng.random() < 0.5:
            turns = np.linspace(0, 2 * np.pi, 40, endpoint=False)
            narrow = min(1, size.width_px / size.length_px * np.exp(rng.normal(0, 0.15)))
            outline = np.c_[np.cos(turns), narrow * np.sin(turns) * (1 + rng.normal(0, 0.1) * np.cos(turns))]
        elif rng.random() < 0.1:
            length *= 2.5
        things.append(draw_foreign(rng, outline, colour).scaled(length / SIDE_PX))
    return things


def compose(
    rng: Generator,
    grounds: Sequence[Ground],
    real: Sequence[Thing],
    drawn: Sequence[Thing],
    size: Size,
    casts: Sequence[Cast],
) -> tuple[Image, Image]:
    """A patch, and for each cell in 0..255: its share in a thing, its share in a core, and how sure those are."""
    pixels, known = _ground(rng, pick(rng, grounds))
    canvas = Canvas(pixels, _lighting(rng, size.width_px, casts))
    count = min(16, round(COVER * SIDE**2 / size.area_px))
    for _ in range(rng.integers(count + 1) if rng.random() < 0.9 else 0):
        thing = _varied(rng, pick(rng, real)) if real and rng.random() < REAL_SHARE else pick(rng, drawn)
        _lay(rng, canvas, thing)
    things, cores = np.zeros((2, SIDE, SIDE), np.uint8)
    for each in canvas.placed:
        width = min(cv2.minAreaRect(each.outline)[1])
        gap = min(np.clip(CORE_GAP * width, *np.multiply(CORE_GAP_CELLS, FINE)), 0.28 * width)
        fill(things, each.outline, 255)
        edge = ((each.outline - 0.5) * 16).round().astype(np.int32)
        cv2.polylines(fill(cores, each.outline, 255), [edge], True, 0, max(1, round(2 * gap - 1)), shift=4)
    truth = cv2.merge([things, cores, known | things])
    picture = cv2.GaussianBlur(canvas.pixels, (0, 0), rng.uniform(0.5, 1.6)) if rng.random() < 0.25 else canvas.pixels
    patch, cells = (cv2.resize(each, (PATCH_CELLS,) * 2, interpolation=cv2.INTER_AREA) for each in (picture, truth))
    return patch, cells


def _ground(rng: Generator, ground: Ground) -> tuple[Image, Image]:
    """A little turned and scaled, as by a camera that has been knocked. The rails get their fair share."""
    middle = rng.uniform(0.25 * SIDE, np.maximum(np.subtract(ground.known.shape[::-1], 0.25 * SIDE), 0.25 * SIDE))
    if ground.parts and rng.random() < AT_PARTS:
        middle = np.maximum(pick(rng, ground.parts) + rng.uniform(-0.4, 0.4, 2) * SIDE, 0)
    turn_deg = rng.normal(0, 1.5) + 180 * rng.integers(2)
    matrix = placement(middle, np.full(2, SIDE / 2), np.exp(rng.normal(0, 0.05)), turn_deg, rng.random() < 0.5)
    pixels, known = (cv2.warpAffine(each, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT) for each in ground[:2])
    if rng.random() < 0.3:  # a damp or a dusty patch, or the shadow of something beside the belt
        patches = noise(rng, rng.integers(2, 6), size=(SIDE, SIDE)) * rng.uniform(0, 0.1)
        shade = (slope(rng, (SIDE, SIDE)) * rng.uniform(2, 12) + rng.normal()).clip(0, 1) * rng.uniform(0, 0.4)
        pixels = as_bytes(lit(pixels, 1 + patches - shade))
    return pixels, known


def _lighting(rng: Generator, width_px: float, casts: Sequence[Cast]) -> Lighting:
    edge_px = rng.uniform(0.3, 0.7)
    if casts and rng.random() < CAST_SHARE:
        (depth, length_px), angle = (
            np.multiply(pick(rng, casts), np.exp(rng.normal(0, (0.08, 0.25)))),
            rng.uniform(0, 7),
        )
        shift_px = round(length_px * np.cos(angle)), round(length_px * np.sin(angle))
        return Lighting(min(depth, 0.9), shift_px, 1 + int(rng.uniform(0, 0.2) * width_px), edge_px)
    if rng.random() < 0.45:
        return Lighting(edge_px=edge_px)
    x, y = rng.normal(0, rng.uniform(0.05, 0.6) * width_px, 2).round().astype(int).tolist()
    return Lighting(rng.uniform(0.1, 0.65), (x, y), 1 + int(rng.uniform(0.03, 0.3) * width_px), edge_px)


def _varied(rng: Generator, thing: Thing) -> Thing:
    """Paler or darker, and trimmed so that no fringe of the belt is learnt as part of it."""
    grey = rng.uniform(-0.2, 0.7) * (rng.random() < 0.4)
    gains = np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.02, 3))
    pixels = cv2.transform(thing.pixels, gains[:, None] * ((1 - grey) * np.eye(3) + grey / 3))
    middle = thing.outline.mean(0)
    return Thing(pixels, (middle + (thing.outline - middle) * rng.uniform(0.92, 1)).astype(np.float32))


def _lay(rng: Generator, canvas: Canvas, thing: Thing) -> None:
    """Anywhere, or up against another."""
    middle, scale, turn_deg = thing.outline.mean(0), np.exp(rng.normal(0.03, 0.12)), rng.uniform(0, 360)
    matrix, max_cover = placement(middle, np.zeros(2), scale, turn_deg, rng.random() < 0.5), rng.uniform(0.01, 0.12)
    for _ in range(4):
        target = rng.uniform(0, SIDE, 2)
        if canvas.placed and rng.random() < TOUCHING:
            other, angle = pick(rng, canvas.placed).outline, rng.uniform(0, 2 * np.pi)
            way, own = np.array([np.cos(angle), np.sin(angle)]), thing.outline @ matrix[:, :2].T + matrix[:, 2]
            near = own[(own @ way).argmin()]
            target = other[(other @ way).argmax()] - near * rng.uniform(0.65, 1.03)
        if canvas.paste(thing, matrix + np.c_[np.zeros((2, 2)), target].astype(np.float32), max_cover):
            return
