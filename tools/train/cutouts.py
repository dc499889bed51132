"""From photos of single items to training examples: as photographed, and as a line would see them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge.images import Image, natural_key
from edge.packs.pack import Input
from edge.vision.blob import Blob
from edge.vision.fit import fit_items

from ..datasets import Photo
from ..frames import items_in
from .belts import film
from .impostors import impostor
from .loop import Examples
from .scenes.drawing import draw_many, pick
from .scenes.foreign import SIDE_PX, draw_foreign, dyed, hue
from .scenes.things import NOT_PRODUCT, Thing, lift

log = logging.getLogger(__name__)

CUTOUT = Input(width_px=96, height_px=48, fit="cutout")
MAX_LENGTH_PX = 192  # twice any input's; more would only cost memory
ITEMS_PER_BELT, FOREIGN_PER_BELT = 22, 4
# Of each batch, the items as they were found in photos, or on the very belt; the rest is from composite belts.
PHOTO_SHARE, BELT_SHARE = 0.2, 0.5
IMPOSTOR_SHARE, FILMED_AN_IMPOSTOR = 0.2, 8  # of that share; and how many fewer are drawn than cutouts
BURST = 60  # items on either side that count as taken at the same time


class Specimen(NamedTuple):
    """One labelled item."""

    label: str
    fitted: Image  # as the line shows it to a model
    thing: Thing
    backdrop: NDArray  # the colour behind it
    on_belt: bool = True  # if not, it is from a photo

    @classmethod
    def cut(cls, picture: Image, blob: Blob, label: str, spec: Input = CUTOUT) -> "Specimen":
        """It keeps none of `picture`."""
        thing = lift(picture, blob.outline).scaled(min(1, MAX_LENGTH_PX / blob.length_px))
        corners = thing.pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
        return cls(label, fit_items(picture, [blob], spec)[0], thing, np.median(corners, axis=0))


def read_specimens(photos: Sequence[Photo], spec: Input) -> list[tuple[Photo, Specimen | None]]:
    """Each item with its picture, in the order of their names. A photo that shows no item is named."""
    found: list[tuple[Photo, Specimen | None]] = []
    for photo, crop, is_frame in items_in(photos):
        found.append((photo, Specimen.cut(*crop, photo.label, spec)._replace(on_belt=is_frame) if crop else None))
        if not crop:
            log.warning("left out %s: no item found", photo.path)
    return sorted(found, key=lambda each: natural_key(Path(each[0].path.name)))


def draw_weights(labels: Sequence[str]) -> NDArray[np.float64]:
    """How often to show each photo: more if its class is rare, and more if it is rare among those taken with it.

    Classes are often photographed one after another, so the light of the moment gives the class away. The few
    photos that break that pattern are the ones that teach a model to look at the item.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    alike = [np.count_nonzero(classes[max(0, at - BURST) : at + BURST] == each) for at, each in enumerate(classes)]
    weights = np.power(alike, -0.5)
    weights *= (np.bincount(classes) ** 0.5 / np.bincount(classes, weights))[classes]
    return weights / weights.sum()


def make_examples(
    items: Sequence[Specimen], labels: list[str], spec: Input, count: int, seed: int, hints: NDArray | None = None
) -> Examples:
    """The photos' own cutouts and about `count` from belts. Foreign things get the class after the last label.

    `hints` has a row for each item.
    """
    classes = np.array([labels.index(item.label) for item in items] + [len(labels)])
    weights = draw_weights([item.label for item in items])
    things = [item.thing._replace(kind=index) for index, item in enumerate(items)]
    hues, backdrop = np.array([hue(thing) for thing in things]), np.median([item.backdrop for item in items], axis=0)
    typical_px = max(1, float(np.median([thing.length_px for thing in things])))

    def foreign(rng: Generator) -> Thing:
        thing = dyed(pick(rng, things), hues, rng) if rng.random() < 0.5 else None
        return thing or draw_foreign(rng).scaled(typical_px * rng.uniform(0.5, 1.3) / SIDE_PX)

    def belt(rng: Generator) -> tuple[Image, list[int]]:
        laid = [things[index] for index in rng.choice(len(things), ITEMS_PER_BELT, p=weights)]
        return film(laid + [foreign(rng) for _ in range(FOREIGN_PER_BELT)], typical_px, backdrop, spec, rng)

    filmed = draw_many(belt, count // ITEMS_PER_BELT + 1, seed)
    impostors = draw_many(lambda rng: impostor(rng, pick(rng, items).fitted), count // FILMED_AN_IMPOSTOR + 1, seed + 1)
    on_belts = [kind for _, kinds in filmed for kind in kinds]
    sources = np.array([*range(len(items)), *[NOT_PRODUCT] * len(impostors), *on_belts])
    images = np.concatenate([[item.fitted for item in items], impostors, *(images for images, _ in filmed)])
    real = BELT_SHARE if all(item.on_belt for item in items) else PHOTO_SHARE
    drawn = ((len(impostors), real * IMPOSTOR_SHARE), (len(on_belts), 1 - real))
    shares = np.concatenate([real * (1 - IMPOSTOR_SHARE) * weights, *(np.full(n, share) / n for n, share in drawn)])
    hints = None if hints is None else np.pad(hints, ((0, 1), (0, 0)))[sources]
    return Examples(images, classes[sources], shares, hints, sources)
