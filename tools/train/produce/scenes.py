"""Composite photos: things laid on drawn tables, so that a model learns the product and not its background."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from edge.images import Image
from edge.vision.boxes import Floats
from edge.vision.segment import find_in_photo

from ..scenes import drawing
from ..scenes.camera import filmed
from ..scenes.canvas import Canvas, Lighting
from ..scenes.drawing import as_bytes, draw_backdrop, pick
from ..scenes.foreign import draw_foreign
from ..scenes.things import Thing, fill
from .networks import INPUT

SIDE_PX = INPUT.width_px
SIZE = (SIDE_PX, SIDE_PX)
WARMER_BGR = (-0.12, 0, 0.05)  # how lamps differ, in logarithms
X, Y = drawing.grid(SIZE)
noise, slope = partial(drawing.noise, size=SIZE), partial(drawing.slope, size=SIZE)


def framing(outline: Floats, least_span: float, rng: Generator) -> Floats:
    """A random view of an outline, as a matrix: cropped as on a line, too near, or from further off."""
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1) * [[rng.choice([-1, 1])], [1]]
    points = outline @ matrix[:, :2].T
    extent, middle = np.ptp(points, axis=0) + 1, (points.min(0) + points.max(0)) / 2
    if (view := rng.random()) < 0.5:
        span, shift = rng.uniform(0.8, 0.94, 2), 0.03
    elif view < 0.65:
        span, shift = rng.uniform(0.92, 1.25, 2), 0.12
    else:
        span = rng.uniform(least_span, 0.8) * extent / extent.max() * rng.permutation([1, rng.uniform(0.6, 1)])
        shift = 0.4 * (1 - span.max())
    scale = SIDE_PX * span / extent
    matrix = matrix * scale[:, None]
    matrix[:, 2] = SIDE_PX * (0.5 + rng.uniform(-shift, shift, 2)) - scale * middle
    return matrix


def outline_of(mask: Image) -> Floats:
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return np.concatenate(outlines).reshape(-1, 2).astype(np.float32)


def stage(thing: Thing, backgrounds: Sequence[Image], rng: Generator) -> Image:
    canvas = Canvas(draw_backdrop(rng, SIZE, backgrounds), Lighting.drawn(rng, 0.8 * SIDE_PX))
    canvas.paste(thing, framing(thing.outline, 0.4, rng))
    return filmed(rng, canvas.pixels)


def retaken(photo: Image, rng: Generator) -> Image:
    """As another hand and phone might have taken it: turned, often much nearer, and under another lamp."""
    height, width = photo.shape[:2]
    zoom = np.exp(rng.uniform(-0.15, 0.9) if rng.random() < 0.6 else rng.uniform(-0.1, 0.15))
    angle_deg = rng.uniform(0, 360) if rng.random() < 0.6 else 90.0 * rng.integers(4)
    stretch = np.exp(rng.uniform(-0.2, 0.2, (2, 1))) * [[rng.choice([-1, 1])], [1]]
    matrix, middle = stretch * cv2.getRotationMatrix2D((0, 0), angle_deg, zoom)[:, :2], np.array([width, height]) / 2
    matrix = np.c_[matrix, middle * rng.uniform(0.78, 1.22, 2) - matrix @ middle]
    photo = cv2.warpAffine(photo, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
    vividness = np.exp(rng.normal(0, 0.2))
    photo = cv2.transform(photo, vividness * np.eye(3) + (1 - vividness) / 3)
    gains = np.exp(rng.normal(0, 0.22) + rng.normal() * np.array(WARMER_BGR) + rng.normal(0, 0.025, 3))
    photo = cv2.LUT(photo, as_bytes(255 * gains * np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.normal(0, 0.2))))
    return cv2.GaussianBlur(photo, (0, 0), rng.uniform(0.5, 2)) if rng.random() < 0.3 else photo


def subject(photo: Image, rng: Generator) -> Thing:
    """What lies in the middle of a plain background; or, if that is not how the photo is, a rounded piece of it."""
    for blob in find_in_photo(photo)[:1]:
        mask = fill(np.zeros(SIZE, np.uint8), blob.outline, 1)
        middle = mask[3 * SIDE_PX // 8 : 5 * SIDE_PX // 8, 3 * SIDE_PX // 8 : 5 * SIDE_PX // 8]
        if middle.mean() > 0.5 and 0.04 < mask.mean() < 0.6:
            return Thing(photo, blob.outline)
    return piece(photo, rng)


def piece(photo: Image, rng: Generator) -> Thing:
    power, angles = rng.uniform(2, 5), np.linspace(0, 2 * np.pi, 64, endpoint=False)
    rays = np.c_[np.cos(angles), np.sin(angles)]
    radii = 0.46 * (np.abs(rays) ** power).sum(1) ** (-1 / power) * (1 + 0.04 * np.sin(3 * angles + rng.uniform(0, 7)))
    return Thing(photo, (SIDE_PX * (0.5 + rays * radii[:, None])).astype(np.float32))


def not_product(others: Sequence[Image], backgrounds: Sequence[Image], rng: Generator) -> Image:
    """An empty table, a drawn thing, or one of `others`: as it is, nearer, or on a table."""
    kind = rng.uniform(0, 1 if len(others) else 0.45)
    if kind < 0.3:
        grain = rng.standard_normal((*SIZE, 3), np.float32) * (60 * rng.random() ** 6)
        return filmed(rng, as_bytes(draw_backdrop(rng, SIZE, backgrounds) + grain))
    if kind < 0.45:
        return stage(draw_foreign(rng), backgrounds, rng)
    other = pick(rng, others)
    if kind < 0.65:
        return other
    if kind < 0.82:
        width, height = rng.integers(SIDE_PX // 3, SIDE_PX, 2)
        x, y = rng.integers(SIDE_PX - width), rng.integers(SIDE_PX - height)
        return cv2.resize(other[y : y + height, x : x + width], SIZE)
    return stage(subject(other, rng), backgrounds, rng)
