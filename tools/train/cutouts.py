"""From photos of single items to training examples: as photographed, and as a line would see them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from edge.errors import EdgesortError
from edge.images import Image, ImageError, natural_key, read_image
from edge.packs.pack import Input
from edge.progress import track
from edge.vision.fit import fit_items
from edge.vision.segment import find_in_photo

from ..datasets import Photo
from .belts import film
from .foreign import draw_foreign, dyed, hue
from .loop import Examples
from .sprites import Sprite, lift

log = logging.getLogger(__name__)

ITEMS_PER_BELT, FOREIGN_PER_BELT = 22, 4
PHOTO_SHARE = 0.2  # of each batch; the rest comes from belts
BURST = 60  # photos on either side, in the order of their names, that count as taken at the same time
JOB = 16  # photos or belts that a worker is given at once


class Item(NamedTuple):
    photo: Photo
    sprite: Sprite
    fitted: Image
    length_px: float  # of the sprite
    backdrop: NDArray[np.uint8]


def read_items(photos: Sequence[Photo], spec: Input) -> list[Item]:
    """The largest item in each photo. A photo that has none, or can't be read, is named and left out."""
    items = []
    for found in _in_parallel(partial(_read_item, spec=spec), photos, "Finding the items"):
        if isinstance(found, Item):
            items.append(found)
        else:
            log.warning("left out %s", found)
    if lost := {photo.label for photo in photos} - {item.photo.label for item in items}:
        raise EdgesortError(f"class {min(lost)!r} has no usable photo; each should show one item on a plain background")
    return items


def _read_item(photo: Photo, spec: Input) -> Item | str:
    try:
        picture = read_image(photo.path, short_side_px=1000)
    except ImageError as error:
        return str(error)
    if not (blobs := find_in_photo(picture)):
        return f"{photo.path}: no item found"
    sprite = lift(picture, blobs[0])
    length_px = max(cv2.minAreaRect(cv2.findNonZero(sprite.mask))[1])
    return Item(photo, sprite, fit_items(picture, blobs[:1], spec)[0], length_px, picture[0, 0].copy())


def draw_weights(photos: Sequence[Photo]) -> NDArray[np.float64]:
    """How often to show each photo: more if its class is rare, and more if it is rare among those taken with it.

    Classes are often photographed one after another, so the light of the moment gives the class away. The few
    photos that break that pattern are the ones that teach a model to look at the item.
    """
    classes = np.unique([photo.label for photo in photos], return_inverse=True)[1]
    order = sorted(range(len(photos)), key=lambda i: natural_key(photos[i].path))
    in_order, weights = classes[order], np.empty(len(photos))
    for place, index in enumerate(order):
        weights[index] = np.count_nonzero(in_order[max(0, place - BURST) : place + BURST] == classes[index]) ** -0.5
    weights *= (np.bincount(classes) ** 0.5 / np.bincount(classes, weights))[classes]
    return weights / weights.sum()


def make_examples(items: Sequence[Item], labels: list[str], spec: Input, count: int, seed: int) -> Examples:
    """The photos' own cutouts and about `count` from belts. Foreign things get the class after the last label."""
    classes = np.array([labels.index(item.photo.label) for item in items] + [len(labels)])
    weights = draw_weights([item.photo for item in items])
    belts = [(seed, number) for number in range(count // ITEMS_PER_BELT + 1)]
    filmed = list(_in_parallel(_Studio(items, weights, spec), belts, "Laying them on belts"))
    sources = np.concatenate([np.arange(len(items)), *(sources for _, sources in filmed)])
    images = np.concatenate([[item.fitted for item in items], *(images for images, _ in filmed)])
    on_belts = np.ones(len(sources) - len(items))
    shares = np.concatenate([PHOTO_SHARE * weights, (1 - PHOTO_SHARE) * on_belts / on_belts.sum()])
    return Examples(images, classes[sources], shares)


class _Studio:
    """Films one belt for each seed, and says which item each input shows: -1 for a foreign thing."""

    def __init__(self, items: Sequence[Item], weights: NDArray[np.float64], spec: Input) -> None:
        self.sprites, self.weights, self.spec = [item.sprite for item in items], weights, spec
        self.hues = np.array([hue(sprite) for sprite in self.sprites])
        self.typical_px = float(np.median([item.length_px for item in items]))
        self.backdrop = np.median([item.backdrop for item in items], axis=0)

    def __call__(self, seed: tuple[int, int]) -> tuple[Image, NDArray[np.int64]]:
        rng = np.random.default_rng(seed)
        chosen = rng.choice(len(self.sprites), ITEMS_PER_BELT, p=self.weights)
        sprites = [self.sprites[index] for index in chosen] + [self._foreign(rng) for _ in range(FOREIGN_PER_BELT)]
        images, found = film(sprites, self.typical_px, self.backdrop, self.spec, rng)
        return images, np.append(chosen, [-1] * FOREIGN_PER_BELT)[found]

    def _foreign(self, rng: np.random.Generator) -> Sprite:
        if rng.random() < 0.5 and (sprite := dyed(self.sprites[rng.integers(len(self.sprites))], self.hues, rng)):
            return sprite
        side = round(self.typical_px * rng.uniform(0.5, 1.3))
        return Sprite(*(cv2.resize(part, (side, side)) for part in draw_foreign(rng)))


def _in_parallel(work: Callable[[Any], Any], jobs: Sequence[Any], description: str) -> Iterator[Any]:
    """`map`, in order, on as many processes as torch has threads."""
    workers = torch.get_num_threads() if len(jobs) > 16 * JOB else 0
    loader = torch.utils.data.DataLoader(jobs, JOB, num_workers=workers, collate_fn=partial(_each, work))
    for results in track(loader, description):
        yield from results


def _each(work: Callable[[Any], Any], jobs: list[Any]) -> list[Any]:
    return [work(job) for job in jobs]
