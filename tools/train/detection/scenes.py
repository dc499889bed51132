"""Training scenes: the user's photos, and their items pasted on drawn belts among things that are not the product.

A detector that sees only the photos learns the tray, and takes anything on it for the product.
"""

from itertools import product

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge.images import Image
from edge.vision.boxes import Floats
from edge.vision.fit import PAD_BGR

from ..scenes.camera import filmed, relit
from ..scenes.canvas import Canvas, Lighting, mapped, placement, warp
from ..scenes.drawing import draw_backdrop, pick
from ..scenes.foreign import SIDE_PX, draw_foreign
from ..scenes.things import Thing
from .design import DetectorDesign
from .stock import OVERSIZE, Stock, Stored

PHOTO_SHARE = 0.55
MAX_PASTED = 24
AT_ITEM_SHARE = 0.8  # of the tiles; the others fall anywhere, and so teach the machine around the items
BOX_TURN_DEG = 20

Batch = tuple[Image, NDArray[np.float32], NDArray[np.int64]]


class DetectorScenes:
    """Each step's batch: BGR pictures, boxes, and classes padded with -1. A step always gives the same batch."""

    def __init__(self, stock: Stock, design: DetectorDesign) -> None:
        self.stock, self.design = stock, design
        self.capacity = (stock.most_items + MAX_PASTED) * (4 if design.tile_px else 1)

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng(step)
        (width, height), batch = self.design.scene_px, self.design.batch
        images = np.full((batch, height, width, 3), PAD_BGR[0], np.uint8)
        boxes = np.zeros((batch, self.capacity, 4), np.float32)
        classes = np.full((batch, self.capacity), -1, np.int64)
        for index in range(batch):
            pair = [pick(rng, self.stock.photos) for _ in range(2)]
            # Mixed kinds and crowds have more to teach.
            photo = max(pair, key=lambda each: (len({kind for kind, _ in each.items}), len(each.items)))
            pixels, slot = cv2.imdecode(photo.jpeg, cv2.IMREAD_COLOR), 0
            for x, y, *size in self._pieces(rng):
                canvas = self._scene(rng, photo, pixels, *size)
                picture = filmed(rng, relit(rng, canvas.pixels, pick(rng, [0.3, 1, 1])))
                images[index, y : y + size[1], x : x + size[0]] = picture
                for kind, box in canvas.truth():
                    classes[index, slot], boxes[index, slot] = kind, np.add(box, (x, y, x, y))
                    slot += 1
        return images, boxes, classes

    def _pieces(self, rng: Generator) -> list[tuple[int, ...]]:
        """Each one's x, y, width and height."""
        if side := self.design.tile_px:
            return [(x, y, side, side) for x, y in product((0, side), repeat=2)]
        size = list(self.design.size_px)
        if rng.random() < 0.08:  # a picture of another shape, in its letterbox
            short = rng.integers(2)
            size[short] = round(size[short] * rng.uniform(0.5, 1))
        return [(0, 0, *size)]

    def _scene(self, rng: Generator, photo: Stored, pixels: Image, width: int, height: int) -> Canvas:
        canvas = Canvas(self._backdrop(rng, width, height), Lighting.drawn(rng, 0.12 * width))
        zoom = float(np.exp(rng.normal(0, 0.1 if rng.random() < 0.6 else 0.3))) / OVERSIZE
        items, others = int(rng.integers(4, MAX_PASTED + 1)), int(rng.integers(16))
        if self.design.tile_px:
            items, others = items // 4, others // 4
        if rng.random() < (PHOTO_SHARE if self.stock.things else 0.95):
            self._lay_photo(rng, canvas, photo, pixels, zoom)
            items, others = (items // 2, others // 2) if rng.random() < 0.75 else (0, 0)
        elif rng.random() < 0.08:
            items = 0
        things = [self._item(rng) for _ in range(items if self.stock.things else 0)]
        things += [self._other(rng) for _ in range(others)]
        self._scatter(rng, canvas, [things[i] for i in rng.permutation(len(things))], zoom)
        return canvas

    def _backdrop(self, rng: Generator, width: int, height: int) -> Image:
        if self.stock.other_photos and rng.random() < 0.12:
            return cv2.resize(pick(rng, self.stock.other_photos), (width, height))
        return draw_backdrop(rng, (width, height))

    def _lay_photo(self, rng: Generator, canvas: Canvas, photo: Stored, pixels: Image, zoom: float) -> None:
        angle_deg, items = 90.0 * int(rng.integers(4)), photo.items
        if photo.outlined and rng.random() < 0.6:
            angle_deg = rng.uniform(0, 360)
        elif not photo.outlined and rng.random() < 0.4:  # a box turned far no longer fits its item
            angle_deg += rng.uniform(-BOX_TURN_DEG, BOX_TURN_DEG)
            items = [(kind, _oval_in(points)) for kind, points in items]
        pivot, reach = np.array(pixels.shape[1::-1], np.float32) / 2, 0.2
        if self.design.tile_px:
            at_item = items and rng.random() < AT_ITEM_SHARE
            pivot, reach = pick(rng, items)[1].mean(0) if at_item else 2 * pivot * rng.random(2), 0.25
        target = canvas.size_px * (0.5 + rng.uniform(-reach, reach, 2))
        matrix = placement(pivot, target, zoom, angle_deg, rng.random() < 0.5)
        warp(pixels, matrix, canvas.pixels, cv2.BORDER_TRANSPARENT)
        for kind, points in items:
            canvas.mark(kind, mapped(points, matrix))

    def _item(self, rng: Generator) -> Thing:
        thing = pick(rng, pick(rng, self.stock.things))
        return thing._replace(pixels=relit(rng, thing.pixels, 0.35))

    def _other(self, rng: Generator) -> Thing:
        """A thing that is not the product, though it may have the product's size, outline or colour."""
        like = self._item(rng) if self.stock.things else None
        length_px = max(like.pixels.shape[:2]) if like else self.stock.item_px
        length_px = max(8, length_px * np.exp(rng.normal(0, 0.3)))
        if self.stock.other_photos and (source := rng.random()) < 0.5:
            other = draw_foreign(rng)._replace(pixels=_middle_piece(rng, pick(rng, self.stock.other_photos)))
            if self.stock.other_things and source < 0.3:
                other = pick(rng, self.stock.other_things)
        else:
            outline = like.outline if like and rng.random() < 0.25 else None
            other = draw_foreign(rng, outline, like.colour if like and rng.random() < 0.45 else None)
        pixels, outline, _ = other.scaled(length_px / max(other.pixels.shape))
        pixels = relit(rng, pixels, 0.5)
        if rng.random() < 0.4:  # a cut-out item brings a rim of its tray, which must not be what gives it away
            rim = np.full(3, rng.uniform(20, 240)).tolist()
            cv2.polylines(pixels, [outline.round().astype(np.int32)], True, rim, int(rng.integers(1, 3)), cv2.LINE_AA)
        return Thing(pixels, outline)

    def _scatter(self, rng: Generator, canvas: Canvas, things: list[Thing], zoom: float) -> None:
        piled = rng.random() < 0.3 and self.stock.things
        huddle = 0.9 if piled else rng.random()
        for thing in things:
            scale = zoom * float(np.exp(rng.normal(0, 0.12)))
            middle = thing.outline.mean(0)
            for _ in range(4):
                target = canvas.size_px * rng.random(2)
                if canvas.placed and rng.random() < huddle:
                    beside = pick(rng, canvas.placed).outline
                    edge = beside[rng.integers(len(beside))]
                    away = edge - beside.mean(0)
                    reach_px = scale * min(thing.pixels.shape[:2]) * rng.uniform(0.15 if piled else 0.35, 0.6)
                    target = edge + away * reach_px / max(1, np.hypot(*away))
                matrix = placement(middle, target, scale, rng.uniform(0, 360), rng.random() < 0.5)
                if canvas.paste(thing, matrix, 0.45 if piled else 0.04):
                    break


def _oval_in(points: Floats) -> Floats:
    low, high, angles = points.min(0), points.max(0), np.linspace(0, 2 * np.pi, 24, endpoint=False, dtype=np.float32)
    return (low + high + (high - low) * np.c_[np.cos(angles), np.sin(angles)]) / 2


def _middle_piece(rng: Generator, photo: Image) -> Image:
    size = np.maximum(1, np.multiply(photo.shape[1::-1], rng.uniform(0.2, 0.6))).astype(int)
    piece = cv2.getRectSubPix(photo, size.tolist(), (photo.shape[1::-1] * rng.uniform(0.4, 0.6, 2)).tolist())
    return cv2.resize(piece, (SIDE_PX, SIDE_PX))
