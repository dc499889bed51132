"""What a lamp, a lens and a camera do to a scene."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from edge.images import Image

from .drawing import Size

GRAIN_ROWS = 64  # to spare, so that one sheet of noise gives many


def relit(rng: Generator, image: Image, strength: float = 1) -> Image:
    """Under another lamp. The tint stays mild, since colour tells classes apart."""
    gains = np.exp(strength * (rng.uniform(-0.75, 0.35) + rng.normal(0, 0.06, 3)))
    curve = np.linspace(0, 1, 256)[:, None] ** np.exp(strength * rng.normal(0, 0.15))
    return cv2.LUT(image, (255 * curve * gains).round().clip(0, 255).astype(np.uint8)[None])


def filmed(rng: Generator, scene: Image) -> Image:
    """With uneven light, a softer or sharper lens, noise and compression."""
    height, width = scene.shape[:2]
    down, across = (1 - rng.uniform(0, most) * (np.linspace(-1, 1, 9) - rng.normal(0, 0.1)) ** 2 for most in (0.1, 0.3))
    light = cv2.resize((128 * rng.uniform(0.85, 1.15) * np.outer(down, across)).astype(np.uint8), (width, height))
    scene = cv2.multiply(scene, cv2.merge([light] * 3), scale=1 / 128)
    if rng.random() < 0.5:
        softer = rng.uniform(-1.2, 1)
        scene = cv2.addWeighted(scene, 1 - softer, cv2.GaussianBlur(scene, (3, 3), 0), softer, 0)
    if rng.random() < 0.5:
        grain = _grain((-(-width // 256) * 256, -(-height // 256) * 256))[rng.integers(GRAIN_ROWS) :][:height, :width]
        gain = (0.5 + rng.exponential(1.5)) / 32
        scene = cv2.addWeighted(scene, 1, grain, gain, -128 * gain)
    jpeg = cv2.imencode(".jpg", scene, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 100))])[1]
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)


@cache
def _grain(size: Size) -> Image:
    return np.random.default_rng(0).normal(128.5, 32, (size[1] + GRAIN_ROWS, size[0], 3)).clip(0, 255).astype(np.uint8)
