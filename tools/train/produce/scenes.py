"""Composite photos: things laid on drawn tables, so that a model learns the product and not its background."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from edge.images import Image
from edge.progress import track
from edge.vision.fit import resized
from edge.vision.segment import find_in_photo

from ..foreign import draw_foreign
from ..sprites import Sprite
from .tables import SIDE_PX, SIZE, Floats, X, Y, blend, draw_table, lit, noise, pick

T = TypeVar("T")


def draw_many(draw: Callable[[Generator], T], count: int, seed: int) -> list[T]:
    """The same for a seed, however many threads draw them."""
    with ThreadPoolExecutor() as pool:
        drawn = pool.map(lambda index: draw(np.random.default_rng([seed, index])), range(count))
        return list(track(drawn, "Drawing scenes", count))


def framing(mask: Image, least_span: float, rng: Generator) -> Floats:
    """A random view of the thing under `mask`, as a matrix: cropped as on a line, too near, or from further off."""
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1) * [[rng.choice([-1, 1])], [1]]
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    points = np.concatenate(outlines).reshape(-1, 2) @ matrix[:, :2].T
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


def moved(picture: np.ndarray, matrix: Floats) -> Floats:
    return cv2.warpAffine(picture.astype(np.float32), matrix, SIZE)


def lay(table: Floats, thing: Floats, cover: Floats, rng: Generator) -> Floats:
    """With, mostly, a shadow beside it."""
    if rng.random() < 0.7:
        shadow = moved(cover, np.c_[np.eye(2), rng.normal(0, 0.07 * np.sqrt(cover.sum()), 2)])
        table = lit(table, 1 - rng.uniform(0.1, 0.75) * cv2.blur(shadow, (int(rng.integers(2, 30)),) * 2))
    return blend(table, thing, cover)


def photograph(scene: Floats, rng: Generator) -> Image:
    picture = cv2.convertScaleAbs(np.maximum(scene, 0))
    if rng.random() < 0.3:
        picture = cv2.resize(resized(picture, *rng.integers(SIDE_PX // 2, SIDE_PX, 2).tolist()), SIZE)
    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 100))])[1]
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)


def stage(sprite: Sprite, backgrounds: Sequence[Image], rng: Generator) -> Image:
    matrix = framing(sprite.mask, 0.4, rng)
    table = draw_table(rng, backgrounds)
    return photograph(lay(table, moved(sprite.pixels, matrix), moved(sprite.mask / 255, matrix), rng), rng)


def subject(photo: Image, rng: Generator) -> Sprite:
    """What lies in the middle of a plain background; or, if that is not how the photo is, a rounded piece of it."""
    for blob in find_in_photo(photo)[:1]:
        mask = cv2.fillPoly(np.zeros(SIZE, np.uint8), [blob.outline.astype(np.int32)], 255)
        middle = mask[3 * SIDE_PX // 8 : 5 * SIDE_PX // 8, 3 * SIDE_PX // 8 : 5 * SIDE_PX // 8]
        if middle.mean() > 128 and 0.04 < mask.mean() / 255 < 0.6:
            return Sprite(photo, mask)
    return piece(photo, rng)


def piece(photo: Image, rng: Generator) -> Sprite:
    power = rng.uniform(2, 5)
    radius = (np.abs(X) ** power + np.abs(Y) ** power) ** (1 / power) * (1 + 0.04 * noise(rng, 5))
    return Sprite(photo, (radius < 0.46).astype(np.uint8) * 255)


def not_product(others: Sequence[Image], backgrounds: Sequence[Image], rng: Generator) -> Image:
    """An empty table, a drawn thing, or one of `others`: as it is, nearer, or on a table."""
    kind = rng.uniform(0, 1 if len(others) else 0.45)
    if kind < 0.3:
        table = draw_table(rng, backgrounds)
        return photograph(table + rng.standard_normal(table.shape, np.float32) * (60 * rng.random() ** 6), rng)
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
