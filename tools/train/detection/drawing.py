"""Drawn belts, drawn things that are not the product, and the camera's faults."""

import functools

import cv2
import numpy as np
from numpy.random import Generator

from edge.images import Image
from edge.vision.boxes import Floats

NOISE_PX = 256


@functools.cache
def _noise_sheets() -> list[Floats]:
    """Unit noise, from fine grain to broad clouds."""
    rng = np.random.default_rng(0)
    white = (rng.standard_normal((NOISE_PX, NOISE_PX), np.float32) for _ in range(6))
    sheets = [cv2.GaussianBlur(sheet, (0, 0), 0.4 * 2**octave) for octave, sheet in enumerate(white)]
    return [(sheet - sheet.mean()) / sheet.std() for sheet in sheets]


def _noise(rng: Generator, width: int, height: int, octave: int | np.integer) -> Floats:
    x, y = rng.integers(NOISE_PX, size=2)
    shift = np.array([[1, 0, x], [0, 1, y]], np.float32)
    sheet = _noise_sheets()[octave]
    return cv2.warpAffine(sheet, shift, (width, height), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)


def _ramp(width: int, height: int, angle: float) -> Floats:
    """Each pixel's distance along a direction."""
    across, down = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)
    return across * float(np.cos(angle)) + down[:, None] * float(np.sin(angle))


def _relief(rng: Generator, width: int, height: int) -> Floats:
    """Brightness about 1: any mix of grain, clouds, specks and ribs."""
    relief = np.ones((height, width), np.float32)
    for octave in rng.integers(6, size=rng.integers(4)):
        relief += rng.uniform(0, 0.14) * _noise(rng, width, height, octave)
    if rng.random() < 0.2:
        relief += np.float32(rng.uniform(-0.6, 0.6)) * (_noise(rng, width, height, rng.integers(1, 4)) > 1.4)
    angle = rng.uniform(0, np.pi) if rng.random() < 0.4 else rng.integers(2) * np.pi / 2
    for turn in range(rng.choice(3, p=[0.6, 0.28, 0.12])):
        wave = np.sin(_ramp(width, height, angle + turn * np.pi / 2) / float(np.exp(rng.uniform(-0.3, 2.8))))
        relief += rng.uniform(0.02, 0.25) * (wave if rng.random() < 0.6 else np.sign(wave - rng.uniform(0, 0.95)))
    return relief


def random_colour(rng: Generator) -> Floats:
    """BGR; as often greyish as vivid."""
    hsv = np.array([[[rng.uniform(0, 360), rng.random() ** 2, rng.uniform(15, 250)]]], np.float32)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0, 0]


def _coloured(relief: Floats, colour: Floats) -> Image:
    return cv2.merge([cv2.convertScaleAbs(np.maximum(relief, 0), alpha=float(level)) for level in colour])


def draw_belt(rng: Generator, width: int, height: int) -> Image:
    belt = _coloured(_relief(rng, width, height), random_colour(rng))
    for _ in range(rng.integers(6) if rng.random() < 0.3 else 0):  # seams, scratches and side rails
        start, end = rng.integers(-width, 2 * width, (2, 2)).tolist()
        cv2.line(belt, start, end, random_colour(rng).tolist(), int(rng.choice([1, 1, 2, 5, 30])), cv2.LINE_AA)
    return belt


def draw_outline(rng: Generator) -> Floats:
    """An oval, a pebble, a polygon or a star, of no particular size."""
    kind = rng.random()
    if kind < 0.7:
        angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
        bumps = sum(rng.normal(0, 0.16 / n) * np.cos(n * angles + rng.uniform(0, 7)) for n in range(2, 7))
        radii = 1 + bumps * (kind < 0.45)
    else:
        corners = int(rng.integers(3, 13))
        angles = (np.arange(corners) + 0.5 + rng.uniform(-0.3, 0.3, corners) * rng.integers(2)) * 2 * np.pi / corners
        radii = 1 - 0.5 * (np.arange(corners) % 2) * (kind > 0.95)
    squash = min(1, rng.uniform(0.35, 1.15))
    return np.stack([radii * np.cos(angles), squash * radii * np.sin(angles)], 1).astype(np.float32)


def draw_surface(rng: Generator, width: int, height: int, colour: Floats) -> Image:
    """The skin of a stone, a fruit or a piece of plastic: flat or domed, dull or glossy."""
    relief = _relief(rng, width, height)
    if rng.random() < 0.7:
        x, y = (np.linspace(-1, 1, side, dtype=np.float32) - rng.uniform(-0.4, 0.4) for side in (width, height))
        from_top = x**2 + y[:, None] ** 2
        relief *= 1.15 - rng.uniform(0.1, 0.55) * from_top
        if rng.random() < 0.3:
            relief += rng.uniform(0.2, 1.5) * np.exp(-from_top / rng.uniform(0.005, 0.1))
    surface = _coloured(relief, colour)
    if rng.random() < 0.25:
        blotches = (0.3 + 0.3 * _noise(rng, width, height, rng.integers(2, 6))).clip(0, 1)
        surface = cv2.blendLinear(_coloured(relief, random_colour(rng)), surface, blotches, 1 - blotches)
    return surface


def relit(rng: Generator, image: Image, strength: float = 1) -> Image:
    """Under another lamp. The tint stays mild, since colour tells species apart."""
    gains = np.exp(strength * (rng.uniform(-0.75, 0.35) + rng.normal(0, 0.06, 3)))
    curve = np.linspace(0, 1, 256)[:, None] ** np.exp(strength * rng.normal(0, 0.15))
    return cv2.LUT(image, (255 * curve * gains).round().clip(0, 255).astype(np.uint8)[None])


def filmed(rng: Generator, scene: Image) -> Image:
    """With uneven light, blur, noise and compression."""
    height, width = scene.shape[:2]
    scene = relit(rng, scene, rng.choice([0.3, 1], p=[0.3, 0.7]))
    if rng.random() < 0.4:
        light = cv2.resize(rng.integers(130, 256, (3, 3), np.uint8), (width, height))
        scene = cv2.multiply(scene, cv2.merge([light] * 3), scale=1 / 220)
    if rng.random() < 0.2:
        scene = cv2.GaussianBlur(scene, (5, 5), rng.uniform(0.3, 1.1), sigmaY=rng.uniform(0.3, 1.1))
    if rng.random() < 0.5:
        grain = cv2.merge([_noise(rng, width, height, 0) for _ in range(3)])
        scene = cv2.addWeighted(scene, 1, grain, 0.5 + rng.exponential(1.5), 0, dtype=cv2.CV_8U)
    if rng.random() < 0.2:
        _, data = cv2.imencode(".jpg", scene, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])
        scene = cv2.imdecode(data, cv2.IMREAD_COLOR)
    return scene
