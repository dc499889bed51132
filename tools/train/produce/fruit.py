"""Composite photos of mangoes with a label for every pixel.

Real fruit give the shape and the grain, and real rot gives some of the defects. The other colours that mangoes
come in, most defects, the specks, the glare and the shadows are drawn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from edge.images import Image
from edge.vision.boxes import Floats
from edge.vision.masks import disc, largest_part

from ..scenes.camera import filmed
from ..scenes.canvas import Lighting
from ..scenes.drawing import as_bytes, blend, draw_backdrop, from_hsv, lit, pick
from .scenes import SIDE_PX, SIZE, X, Y, framing, noise, outline_of, slope

SKIN, DEFECT, BACKGROUND = range(3)
BLEMISH = 0.68  # a mark on a photographed mango counts as a defect if it has less than this of the skin's light


class Fruit(NamedTuple):
    pixels: Image
    mask: Image
    defects: Image


def lift_mango(photo: Image) -> Fruit | None:
    """The fruit on a white or grey table, by its colour, which a shadow lacks. None if there is none."""
    colours = cv2.cvtColor(cv2.blur(photo, (3, 3)), cv2.COLOR_BGR2Lab)[..., 1:].astype(np.float32)
    chroma = cv2.convertScaleAbs(np.linalg.norm(colours - np.median(colours[[0, -1]], (0, 1)), axis=2))
    blue = photo[..., 0]  # the fruit's dark rim has little colour, but less blue than a shadow on paper
    whole = largest_part(cv2.threshold(chroma, 0, 1, cv2.THRESH_OTSU)[1] | (blue < 0.42 * np.median(blue[[0, -1]])))
    mask = largest_part(cv2.morphologyEx(whole, cv2.MORPH_OPEN, disc(np.sqrt(whole.sum()) / 8)))  # without the stalk
    if not 0.01 < mask.mean() < 0.8:
        return None
    width_px = np.sqrt(mask.sum())
    light = photo.max(2)
    around = cv2.medianBlur(light, 2 * int(width_px / 10) + 1)
    return Fruit(photo, mask, (light < BLEMISH * around) * cv2.erode(mask, disc(width_px / 10)))


def draw_fruit(
    fruit: Fruit, rotten: Sequence[Fruit], backgrounds: Sequence[Image], rng: Generator, *, paint: bool
) -> tuple[Image, Image]:
    """A photo and its labels. `paint` allows another colour and more defects, which suits a nearly sound fruit."""
    matrix = framing(outline_of(fruit.mask), 0.18, rng)
    pixels, cover, defects = (cv2.warpAffine(each.astype(np.float32), matrix, SIZE) for each in fruit)
    size = float(np.sqrt(cover.sum())) / SIDE_PX
    if paint:
        if rng.random() < 0.65:
            pixels = _recoloured(pixels, cover, rng)
        pixels = _speckled(pixels, size, rng)
        for _ in range(rng.choice(4, p=[0.35, 0.35, 0.2, 0.1])):
            patch = _patch(cover, size, rng)
            pixels, defects = blend(pixels, _rot(pixels, rotten, rng), patch), np.maximum(defects, patch)
    if rng.random() < 0.6:
        pixels = _shaded(pixels, cover, size, rng)
    # Now and then the fruit keeps its own table, with its real shadow and stalk.
    table = draw_backdrop(rng, SIZE, backgrounds)
    if rng.random() < 0.3:
        table = cv2.warpAffine(fruit.pixels, matrix, SIZE, borderMode=cv2.BORDER_REPLICATE)
    lighting = Lighting.drawn(rng, 1.5 * size * SIDE_PX)
    scene = lighting.lay(table.astype(np.float32), pixels, cv2.erode(cover, disc(rng.uniform(1, 4))))
    if rng.random() < 0.3:  # the shadow of a hand or a phone, over fruit and table alike
        edge = (slope(rng) + 0.05 * noise(rng, 4) + rng.uniform(-0.3, 0.3)) / np.exp(rng.uniform(-4.5, -1))
        scene = lit(scene, 1 - rng.uniform(0.2, 0.62) * edge.clip(0, 1))
    return filmed(rng, as_bytes(scene)), np.where(cover > 0.5, defects > 0.5, BACKGROUND).astype(np.uint8)


def _recoloured(pixels: Floats, cover: Floats, rng: Generator) -> Floats:
    """Green, yellow or orange, often with a cheek of another of those, or of red."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    skin = from_hsv(rng.uniform(22, 55) if rng.random() < 0.65 else rng.uniform(55, 115), *_vividness(rng))
    colour = np.zeros_like(pixels) + skin
    for _ in range(rng.integers(3)):
        cheek = slope(rng) * rng.uniform(1, 4) + 0.25 * noise(rng, 4) + rng.uniform(0, 0.12) * noise(rng, 50)
        hue_deg = rng.uniform(-15, 20) if rng.random() < 0.5 else rng.uniform(20, 90)
        colour = blend(colour, from_hsv(hue_deg, *_vividness(rng)), (cheek + 0.3).clip(0, 1))
    return lit(colour, grey / (np.average(grey, weights=cover + 1e-6) + 1))


def _vividness(rng: Generator) -> tuple[float, float]:
    return rng.uniform(0.45, 0.98), rng.uniform(115, 245)


def _speckled(pixels: Floats, size: float, rng: Generator) -> Floats:
    """The pores that sound skin has, pale or dark."""
    pores = (noise(rng, SIDE_PX * 2 // 3) - rng.uniform(1.3, 3.2)).clip(0, 1) * min(1, size) * rng.uniform(-0.7, 0.6)
    return lit(pixels, 1 + pores + rng.uniform(0, 0.035) * noise(rng, rng.integers(30, 200)))


def _patch(cover: Floats, size: float, rng: Generator) -> Floats:
    """How far each pixel is covered by a few spots, one large patch, or a rash."""
    places = np.argwhere(cover[::4, ::4] > 0.5) * 4 / SIDE_PX - 0.5
    kind = rng.random()
    rash = kind > 0.78
    rough = rng.uniform(0, 0.2) * noise(rng, rng.integers(8, 40)) + rng.uniform(0, 0.15) * noise(rng, 70)
    rough *= rng.random() < 0.75
    depth = np.full(SIZE, -1, np.float32)  # inside the edge, in sides of the picture
    for _ in range(rng.integers(1, 6) if kind < 0.6 else 1):
        y, x = rng.choice(places).tolist()
        radius = size * float(
            np.exp(rng.uniform(-4.3, -2.2)) if kind < 0.6 else rng.uniform(0.1, 1.1 if rash else 0.55)
        )
        down, across = np.abs(Y - y) * rng.uniform(0.7, 1.4), np.abs(X - x + rng.normal(0, 0.3) * (Y - y))
        distance = np.maximum(down, across) if rng.random() < 0.1 else np.sqrt(down**2 + across**2)
        depth = np.maximum(depth, radius * (1 + rough) - distance)
    if rash:
        mottle = noise(rng, rng.integers(5, 50)) + rng.uniform(0.4, 1.2) * noise(rng, rng.integers(60, 130))
        depth = np.minimum(depth, 0.012 * (mottle - rng.uniform(-0.9, 1.2)))
    return (0.5 + depth * SIDE_PX / rng.uniform(1, 5)).clip(0, 1)


def _rot(skin: Floats, rotten: Sequence[Fruit], rng: Generator) -> Floats:
    """What a defect is filled with: brown to black or sooty grey, and always darker than the skin, or real rot."""
    if rotten and rng.random() < 0.15:
        source = pick(rng, rotten)
        _, reach, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(source.defects, cv2.DIST_C, 3))
        if (half := int(reach) - 1) >= 8:
            inside = source.pixels[max(0, y - half) : y + half, max(0, x - half) : x + half]
            more = int(rng.integers(SIDE_PX))
            tiled = cv2.copyMakeBorder(inside, 0, more, 0, more, cv2.BORDER_REFLECT)
            return cv2.resize(tiled, SIZE).astype(np.float32)
    hue_deg, saturation = (rng.uniform(5, 45), 0.75) if rng.random() < 0.75 else (rng.uniform(0, 360), 0.25)
    colour = np.zeros_like(skin) + from_hsv(hue_deg, saturation * rng.random(), 1)
    light = cv2.blur(np.maximum(skin[..., 1], skin[..., 2]), (21, 21)) * rng.uniform(0.04, 0.66)
    grain = 1 + (rng.random() < 0.75) * rng.uniform(0, 0.2) * (noise(rng, rng.integers(8, 30)) + noise(rng, 100))
    return lit(colour, light * grain) * 0.9 + rng.uniform(0, 0.1) * skin


def _shaded(pixels: Floats, cover: Floats, size: float, rng: Generator) -> Floats:
    """Light from one side, a dark rim, and glare."""
    rim = 1 - cv2.blur(cover, (max(3, int(size * SIDE_PX * rng.uniform(0.1, 0.5))),) * 2)
    side = slope(rng)
    side -= np.average(side, weights=cover + 1e-6)
    pixels = lit(pixels, np.exp(np.minimum(0.25, side * 2.2 * rng.random() ** 2 / size) - rng.uniform(0, 1.3) * rim))
    if rng.random() < 0.55:
        y, x = rng.uniform(-0.35, 0.35, 2).tolist()
        glare = np.exp(-((X - x) ** 2 * rng.uniform(0.3, 3) + (Y - y) ** 2) / (size * rng.uniform(0.03, 0.3)) ** 2)
        glare *= rng.uniform(0.2, 1.2) * (1 + rng.uniform(0, 0.3) * noise(rng, 90))
        pixels = blend(pixels, from_hsv(220, rng.uniform(0, 0.1), rng.uniform(200, 255)), glare.clip(0, 1))
    return pixels
