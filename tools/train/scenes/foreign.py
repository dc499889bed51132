"""Drawn things that are not the product: something like stones, shards, plastic, sticks, leaves and shells."""

from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from edge.vision.boxes import Floats

from .drawing import as_bytes, blend, from_hsv, lit, noise
from .things import Thing, fill

SIDE_PX = 112
MIN_HUE_GAP = 0.13  # in shares of the summed channels, from every item of the product
_noise = partial(noise, size=(SIDE_PX, SIDE_PX))


def draw_foreign(rng: Generator, outline: Floats | None = None, colour: Floats | None = None) -> Thing:
    """It may be given the product's outline or colour."""
    points = _shape(rng) if outline is None else outline
    points = (points - points.min(0)) * ((SIDE_PX - 4) / max(1e-3, np.ptp(points, axis=0).max())) + 2
    outline, paint = points.astype(np.float32), np.ones((SIDE_PX, SIDE_PX, 3), np.float32)
    if colour is None and rng.random() < 0.25:  # plastic: flat, and often pale enough to pass for a kernel in glare
        paint *= (255 - rng.random() ** 0.7 * rng.uniform(0, 255, 3)) * rng.uniform(0.7, 1.05)
        return Thing(as_bytes(paint + rng.uniform(0, 6) * _noise(rng, rng.integers(3, SIDE_PX))[..., None]), outline)
    paint *= _colour(rng) if colour is None else colour
    for _ in range(rng.integers(4)):
        other = _colour(rng) if rng.random() < 0.5 else paint * rng.uniform(0.3, 1.7)
        paint = blend(paint, other, _pattern(rng) * rng.uniform(0.2, 1))
    depth = cv2.distanceTransform(fill(np.zeros((SIDE_PX, SIDE_PX), np.uint8), outline, 1), cv2.DIST_L2, 3)
    dome = cv2.blur(np.sqrt(1 - (1 - depth / max(1, depth.max())) ** 2), (5, 5))
    shade = 1 + rng.uniform(-0.15, 0.7) * (dome - 0.8) + rng.uniform(0, 0.12) * _noise(rng, rng.integers(3, 80))
    if rng.random() < 0.4:  # glints
        paint += (200 * (_noise(rng, rng.integers(4, 30)) - 1.4).clip(0, 1))[..., None]
    return Thing(as_bytes(lit(paint, shade)), outline)


def hue(thing: Thing) -> Floats:
    colour = thing.colour + 8
    return colour / colour.sum()


def dyed(item: Thing, product_hues: Floats, rng: Generator) -> Thing | None:
    """A real item in a colour that the product never has, so that a photo's grain alone does not pass a thing."""
    colour = _colour(rng) + 8
    gains = colour / colour.sum() / hue(item) * rng.uniform(0.4, 1.1)
    result = Thing(cv2.transform(item.pixels, np.diag(gains)), item.outline)
    return result if np.linalg.norm(product_hues - hue(result), axis=1).min() > MIN_HUE_GAP else None


def _colour(rng: Generator) -> Floats:
    """Half are earthy or grey, as most things that come in with a crop are."""
    hue_deg, saturation = (rng.uniform(10, 70), 0.7) if rng.random() < 0.5 else (rng.uniform(0, 360), 1)
    return from_hsv(hue_deg, saturation * rng.random() ** 1.5, rng.uniform(20, 255))


def _pattern(rng: Generator) -> Floats:
    """Blotches, rings, ribs or a facet, in 0..1."""
    y, x = np.indices((SIDE_PX, SIDE_PX), np.float32) - rng.uniform(-20, SIDE_PX + 20, (2, 1, 1)).astype(np.float32)
    wobble = _noise(rng, 5) * rng.uniform(0, 1.5)
    match rng.integers(5):
        case 0:
            field = np.sin(np.hypot(x, y) * rng.uniform(0.1, 1.5) + wobble)
        case 1:
            field = np.sin(np.arctan2(y, x) * rng.uniform(5, 70) + wobble)
        case 2:
            field = x * rng.normal() + y * rng.normal() + wobble
        case _:
            field = _noise(rng, rng.integers(3, 12)) + rng.random() * _noise(rng, rng.integers(12, 60)) - rng.random()
    return (0.5 + field * rng.uniform(0.3, 2)).clip(0, 1)


def _shape(rng: Generator) -> Floats:
    corners = rng.integers(3, 10) if rng.random() < 0.35 else 64
    angles = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
    waves = np.arange(2, 9)[:, None]
    bumps = (
        rng.normal(0, 0.3 * rng.random() ** 2, waves.shape) / waves * np.cos(waves * angles + rng.uniform(0, 7, (7, 1)))
    )
    points = np.c_[np.cos(angles), np.sin(angles)] * (1 + bumps.sum(0))[:, None]
    if rng.random() < 0.2:  # pointed, like a leaf
        points[:, 1] *= 1.2 - np.abs(points[:, 0]).clip(0, 1) ** 2
    return points / np.abs(points).max(0) * (1, rng.uniform(0.2, 1))
