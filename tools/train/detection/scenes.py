"""Training scenes: the user's photos, and their items pasted on drawn belts among things that are not the product.

A detector that sees only the photos learns the tray, and takes anything on it for the product.
"""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge.images import Image
from edge.vision.fit import PAD_BGR, resized

from .canvas import NOT_PRODUCT, Canvas, Sprite, mapped, placement, warp
from .drawing import draw_belt, draw_outline, draw_surface, filmed, random_colour, relit
from .recipe import Recipe
from .stock import OVERSIZE, Stock

PHOTO_SHARE = 0.55
MAX_PASTED = 24

T = TypeVar("T")
Batch = tuple[Image, NDArray[np.float32], NDArray[np.int64]]


class Scenes:
    """Each step's batch: BGR pictures, boxes, and classes padded with -1. A step always gives the same batch."""

    def __init__(self, stock: Stock, recipe: Recipe) -> None:
        self.stock, self.recipe = stock, recipe
        self.capacity = stock.most_items + MAX_PASTED

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng(step)
        (width, height), batch = self.recipe.size_px, self.recipe.batch
        images = np.full((batch, height, width, 3), PAD_BGR[0], np.uint8)
        boxes = np.zeros((batch, self.capacity, 4), np.float32)
        classes = np.full((batch, self.capacity), -1, np.int64)
        for index in range(batch):
            size = [width, height]
            if rng.random() < 0.08:  # a picture of another shape, in its letterbox
                side = rng.integers(2)
                size[side] = round(size[side] * rng.uniform(0.5, 1))
            canvas = self._scene(rng, *size)
            images[index, : size[1], : size[0]] = filmed(rng, canvas.pixels)
            for slot, (kind, box) in enumerate(canvas.truth()):
                classes[index, slot], boxes[index, slot] = kind, box
        return images, boxes, classes

    def _scene(self, rng: Generator, width: int, height: int) -> Canvas:
        canvas = Canvas(self._backdrop(rng, width, height))
        zoom = float(np.exp(rng.normal(0, 0.1 if rng.random() < 0.6 else 0.3))) / OVERSIZE
        items, others = int(rng.integers(4, MAX_PASTED + 1)), int(rng.integers(16))
        if rng.random() < (PHOTO_SHARE if self.stock.sprites else 0.9):
            self._lay_photo(rng, canvas, zoom)
            items, others = (items // 2, others // 2) if rng.random() < 0.75 else (0, 0)
        elif rng.random() < 0.08:
            items = 0
        sprites = [self._item(rng) for _ in range(items if self.stock.sprites else 0)]
        sprites += [self._other(rng) for _ in range(others)]
        self._scatter(rng, canvas, [sprites[i] for i in rng.permutation(len(sprites))], zoom)
        return canvas

    def _backdrop(self, rng: Generator, width: int, height: int) -> Image:
        if self.stock.other_photos and rng.random() < 0.12:
            return cv2.resize(_one_of(rng, self.stock.other_photos), (width, height))
        return draw_belt(rng, width, height)

    def _lay_photo(self, rng: Generator, canvas: Canvas, zoom: float) -> None:
        pair = [_one_of(rng, self.stock.photos) for _ in range(2)]
        # Mixed kinds and crowds have more to teach.
        photo = max(pair, key=lambda each: (len({kind for kind, _ in each.items}), len(each.items)))
        pixels = cv2.imdecode(photo.jpeg, cv2.IMREAD_COLOR)
        # A box turned by any other angle no longer fits its item.
        angle_deg = rng.uniform(0, 360) if photo.outlined and rng.random() < 0.6 else 90.0 * rng.integers(4)
        middle = np.array(pixels.shape[1::-1], np.float32) / 2
        matrix = placement(middle, canvas.size_px * rng.uniform(0.3, 0.7, 2), zoom, angle_deg, rng.random() < 0.5)
        warp(pixels, matrix, canvas.pixels, cv2.BORDER_TRANSPARENT)
        for kind, points in photo.items:
            canvas.mark(kind, mapped(points, matrix))

    def _item(self, rng: Generator) -> Sprite:
        sprite = _one_of(rng, _one_of(rng, self.stock.sprites))
        return sprite._replace(pixels=relit(rng, sprite.pixels, 0.35))

    def _other(self, rng: Generator) -> Sprite:
        """A thing that is not the product, though it may have the product's size, outline or colour."""
        like = self._item(rng) if self.stock.sprites else None
        length_px = max(like.pixels.shape[:2]) if like else rng.uniform(0.05, 0.4) * OVERSIZE * min(self.recipe.size_px)
        length_px = max(8, length_px * np.exp(rng.normal(0, 0.3)))
        source = rng.random()
        if self.stock.other_sprites and source < 0.3:
            pixels, outline, _ = _one_of(rng, self.stock.other_sprites)
            size = np.maximum(4, np.multiply(pixels.shape[1::-1], length_px / max(pixels.shape))).astype(int)
            outline = (outline * size / pixels.shape[1::-1]).astype(np.float32)
            return Sprite(relit(rng, resized(pixels, *size.tolist()), 0.7), outline, NOT_PRODUCT)
        outline = like.outline if like and rng.random() < 0.25 else draw_outline(rng)
        outline = (outline - outline.min(0)) * np.float32(length_px / max(1e-3, np.ptp(outline, axis=0).max())) + 2
        width, height = (outline.max(0) + 3).astype(int).tolist()
        if self.stock.other_photos and source < 0.5:
            pixels = _middle_piece(rng, _one_of(rng, self.stock.other_photos), width, height)
        else:
            colour = random_colour(rng)
            if like and rng.random() < 0.45:
                colour = _middle_piece(rng, like.pixels, 4, 4).mean((0, 1))
            pixels = draw_surface(rng, width, height, colour)
        if rng.random() < 0.4:  # a cut-out item brings a rim of its tray, which must not be what gives it away
            rim = np.full(3, rng.uniform(20, 240)).tolist()
            cv2.polylines(pixels, [outline.round().astype(np.int32)], True, rim, int(rng.integers(1, 3)), cv2.LINE_AA)
        return Sprite(pixels, outline, NOT_PRODUCT)

    def _scatter(self, rng: Generator, canvas: Canvas, sprites: list[Sprite], zoom: float) -> None:
        piled = rng.random() < 0.3 and self.stock.sprites
        huddle = 0.9 if piled else rng.random()
        shadow, soft = rng.uniform(0.1, 0.6) * (rng.random() < 0.4), rng.random() < 0.4
        for sprite in sprites:
            scale = zoom * float(np.exp(rng.normal(0, 0.12)))
            middle = sprite.outline.mean(0)
            for _ in range(4):
                target = canvas.size_px * rng.random(2)
                if canvas.placed and rng.random() < huddle:
                    beside = _one_of(rng, canvas.placed).outline
                    edge = beside[rng.integers(len(beside))]
                    away = edge - beside.mean(0)
                    reach_px = scale * min(sprite.pixels.shape[:2]) * rng.uniform(0.15 if piled else 0.35, 0.6)
                    target = edge + away * reach_px / max(1, np.hypot(*away))
                matrix = placement(middle, target, scale, rng.uniform(0, 360), rng.random() < 0.5)
                if canvas.paste(sprite, matrix, 0.45 if piled else 0.04, shadow, soft):
                    break


def _one_of(rng: Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def _middle_piece(rng: Generator, photo: Image, width: int, height: int) -> Image:
    size = np.maximum(1, np.multiply(photo.shape[1::-1], rng.uniform(0.2, 0.6))).astype(int)
    piece = cv2.getRectSubPix(photo, size.tolist(), (photo.shape[1::-1] * rng.uniform(0.4, 0.6, 2)).tolist())
    return cv2.resize(piece, (width, height))
