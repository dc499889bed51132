"""Drawn peanut kernels, in the three classes of the peanut paper. None of this is a photo."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..images import Image

LABELS = ("intact", "skin_damaged", "broken")
MM_PER_PX = 0.25
BELT_BGR = (200, 90, 30)
SKIN_BGR, FLESH_BGR = np.array([105, 120, 195]), np.array([175, 218, 238])
CANVAS_PX = 96


class Sprite(NamedTuple):
    pixels: Image
    mask: Image


def draw_kernel(label: str, rng: np.random.Generator) -> Sprite:
    """A kernel at a random angle, cropped to its box."""
    length_px = rng.uniform(13, 20) / MM_PER_PX
    width_px, turn = length_px * rng.uniform(0.52, 0.68), rng.uniform(0, 2 * np.pi)
    y, x = np.mgrid[:CANVAS_PX, :CANVAS_PX].astype(np.float32) - CANVAS_PX / 2
    along = (x * np.cos(turn) + y * np.sin(turn)) / (length_px / 2)
    across = (y * np.cos(turn) - x * np.sin(turn)) / (width_px / 2) / (1 + rng.uniform(0, 0.12) * along.clip(-1, 1))
    radius = np.abs(along) ** 2.3 + np.abs(across) ** 2.3
    inside, bare = radius <= 1, np.zeros_like(radius, bool)
    if label == "skin_damaged":
        reach = np.hypot(along - rng.uniform(-0.6, 0.6), 0.7 * (across - rng.uniform(-0.5, 0.5)))
        bare = reach + 0.08 * _mottle(rng, 12) < rng.uniform(0.2, 0.45)
    elif label == "broken":
        crack = along + rng.uniform(-0.3, 0.3) * across + 0.03 * _mottle(rng, 12) - rng.uniform(0.05, 0.45)
        inside, bare = inside & (crack < 0), crack > -rng.uniform(0.1, 0.3)
    veins = 1 + 0.04 * np.sin(across * rng.uniform(8, 14)) + 0.03 * _mottle(rng, 24)
    colour = np.where(bare[..., None], FLESH_BGR, veins[..., None] * SKIN_BGR * rng.uniform(0.88, 1.12, 3))
    shade = rng.uniform(0.85, 1.1) * (1 - 0.28 * radius.clip(0, 1) ** 2)
    left, top, width, height = cv2.boundingRect(mask := inside.astype(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    return Sprite((colour * shade[..., None]).clip(0, 255).astype(np.uint8)[box].copy(), mask[box].copy())


def _mottle(rng: np.random.Generator, grains: int) -> np.ndarray:
    return cv2.resize(rng.normal(size=(grains, grains)), (CANVAS_PX, CANVAS_PX), interpolation=cv2.INTER_CUBIC)


def paste(picture: Image, sprite: Sprite, top: int, left: int) -> None:
    """The sprite may overhang the picture's top or bottom."""
    height, width = sprite.mask.shape
    first, last = max(0, -top), min(height, len(picture) - top)
    if first < last:
        window = picture[top + first : top + last, left : left + width]
        np.copyto(window, sprite.pixels[first:last], where=sprite.mask[first:last, :, None] > 0)


def write_photos(folder: Path, count_per_class: int, seed: int) -> None:
    """One kernel a picture, in a folder for each class."""
    rng = np.random.default_rng(seed)
    for label in LABELS:
        (folder / label).mkdir(parents=True, exist_ok=True)
        for index in range(count_per_class):
            photo, sprite = np.full((128, 128, 3), BELT_BGR, np.uint8), draw_kernel(label, rng)
            paste(photo, sprite, *(64 - size // 2 + int(rng.integers(-8, 9)) for size in sprite.mask.shape))
            noisy = (photo + rng.normal(0, 2, photo.shape)).clip(0, 255).astype(np.uint8)
            (folder / label / f"{index:05}.png").write_bytes(cv2.imencode(".png", noisy)[1])
