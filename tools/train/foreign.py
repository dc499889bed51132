"""Drawn things that are not the product: something like stones, shards, plastic, sticks, leaves and shells."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge.images import Image

from .sprites import Sprite

Floats = NDArray[np.float32]

SIDE_PX = 112
MIN_HUE_GAP = 0.13  # in shares of the summed channels, from every item of the product


def draw_foreign(rng: Generator) -> Sprite:
    mask = _shape(rng)
    if rng.random() < 0.25:  # plastic: flat, and often pale enough to pass for a kernel in glare
        colour = 255 - rng.random() ** 0.7 * rng.uniform(0, 255, 3)
        grain = rng.uniform(0, 6) * _noise(rng, rng.integers(3, SIDE_PX))
        return Sprite((colour * rng.uniform(0.7, 1.05) + grain[..., None]).clip(0, 255).astype(np.uint8), mask)
    paint = _colour(rng) * np.ones((SIDE_PX, SIDE_PX, 1), np.float32)
    for _ in range(rng.integers(4)):
        other = _colour(rng) if rng.random() < 0.5 else paint * rng.uniform(0.3, 1.7)
        paint += (other - paint) * (_pattern(rng) * rng.uniform(0.2, 1))[..., None]
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
    dome = cv2.blur(np.sqrt(1 - (1 - depth / depth.max()) ** 2), (5, 5))
    shade = 1 + rng.uniform(-0.15, 0.7) * (dome - 0.8) + rng.uniform(0, 0.12) * _noise(rng, rng.integers(3, 80))
    if rng.random() < 0.4:  # glints
        paint += (200 * (_noise(rng, rng.integers(4, 30)) - 1.4).clip(0, 1))[..., None]
    return Sprite((paint * shade[..., None]).clip(0, 255).astype(np.uint8), mask)


def hue(sprite: Sprite) -> Floats:
    colour = np.array(cv2.mean(*sprite)[:3], np.float32) + 8
    return colour / colour.sum()


def dyed(sprite: Sprite, product_hues: Floats, rng: Generator) -> Sprite | None:
    """A real item in a colour that the product never has, so that a photo's grain alone does not pass a thing."""
    colour = _colour(rng) + 8
    gains = colour / colour.sum() / hue(sprite) * rng.uniform(0.4, 1.1)
    result = Sprite(cv2.transform(sprite.pixels, np.diag(gains)), sprite.mask)
    return result if np.linalg.norm(product_hues - hue(result), axis=1).min() > MIN_HUE_GAP else None


def _colour(rng: Generator) -> Floats:
    """Half are earthy or grey, as most things that come in with a crop are."""
    hue_deg, saturation = (rng.uniform(10, 70), 0.7) if rng.random() < 0.5 else (rng.uniform(0, 360), 1)
    hsv = [hue_deg, saturation * rng.random() ** 1.5, rng.uniform(20, 255)]
    return cv2.cvtColor(np.array([[hsv]], np.float32), cv2.COLOR_HSV2BGR)[0, 0]


def _noise(rng: Generator, cells: int | np.integer) -> Floats:
    grid = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(grid, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_CUBIC)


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


def _shape(rng: Generator) -> Image:
    corners = rng.integers(3, 10) if rng.random() < 0.35 else 64
    angles = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
    waves = np.arange(2, 9)[:, None]
    bumps = (
        rng.normal(0, 0.3 * rng.random() ** 2, waves.shape) / waves * np.cos(waves * angles + rng.uniform(0, 7, (7, 1)))
    )
    points = np.c_[np.cos(angles), np.sin(angles)] * (1 + bumps.sum(0))[:, None]
    if rng.random() < 0.2:  # pointed, like a leaf
        points[:, 1] *= 1.2 - np.abs(points[:, 0]).clip(0, 1) ** 2
    points *= (SIDE_PX / 2 - 2) / np.abs(points).max(0) * (1, rng.uniform(0.2, 1))
    return cv2.fillPoly(np.zeros((SIDE_PX, SIDE_PX), np.uint8), [(points + SIDE_PX / 2).astype(np.int32)], 255)
