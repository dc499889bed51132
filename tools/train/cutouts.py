"""From photos of single items to training examples: as photographed, and as a line would see them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from edge.images import Image, ImageError, natural_key, read_image
from edge.packs.pack import Input
from edge.progress import track
from edge.vision.blob import Blob
from edge.vision.fit import fit_items
from edge.vision.segment import find_in_photo

from ..datasets import Photo
from .belts import film
from .loop import Examples
from .scenes.drawing import pick
from .scenes.foreign import SIDE_PX, draw_foreign, dyed, hue
from .scenes.things import Thing, lift

log = logging.getLogger(__name__)

CUTOUT = Input(width_px=96, height_px=48, fit="cutout")
MAX_LENGTH_PX = 192  # twice any input's; more would only cost memory
ITEMS_PER_BELT, FOREIGN_PER_BELT = 22, 4
PHOTO_SHARE = 0.2  # of each batch; the rest comes from belts
BURST = 60  # items on either side that count as taken at the same time
JOB = 16  # photos or belts that a worker is given at once


class Specimen(NamedTuple):
    """One labelled item."""

    label: str
    fitted: Image  # as the line shows it to a model
    thing: Thing
    backdrop: NDArray  # the colour behind it

    @classmethod
    def cut(cls, picture: Image, blob: Blob, label: str, spec: Input = CUTOUT) -> "Specimen":
        """It keeps none of `picture`."""
        thing = lift(picture, blob.outline).scaled(min(1, MAX_LENGTH_PX / blob.length_px))
        corners = thing.pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
        return cls(label, fit_items(picture, [blob], spec)[0], thing, np.median(corners, axis=0))


def read_specimens(photos: Sequence[Photo], spec: Input) -> tuple[list[Specimen], list[str]]:
    """The largest item of each photo, in the order of their names; and the labels of those that show none."""
    specimens, missed = [], []
    photos = sorted(photos, key=lambda photo: natural_key(Path(photo.path.name)))
    for photo, found in zip(photos, _in_parallel(partial(_read, spec=spec), photos, "Finding the items"), strict=True):
        if isinstance(found, Specimen):
            specimens.append(found)
        else:
            log.warning("left out %s", found or f"{photo.path}: no item found")
            missed += [] if found else [photo.label]
    return specimens, missed


def _read(photo: Photo, spec: Input) -> Specimen | str | None:
    try:
        picture = read_image(photo.path, short_side_px=1000)
    except ImageError as error:
        return str(error)
    return next((Specimen.cut(picture, blob, photo.label, spec) for blob in find_in_photo(picture)), None)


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


def make_examples(items: Sequence[Specimen], labels: list[str], spec: Input, count: int, seed: int) -> Examples:
    """The photos' own cutouts and about `count` from belts. Foreign things get the class after the last label."""
    classes = np.array([labels.index(item.label) for item in items] + [len(labels)])
    weights = draw_weights([item.label for item in items])
    belts = [(seed, number) for number in range(count // ITEMS_PER_BELT + 1)]
    filmed = list(_in_parallel(_Studio(items, weights, spec), belts, "Laying them on belts"))
    sources = np.concatenate([np.arange(len(items)), *(sources for _, sources in filmed)])
    images = np.concatenate([[item.fitted for item in items], *(images for images, _ in filmed)])
    on_belts = np.ones(len(sources) - len(items))
    shares = np.concatenate([PHOTO_SHARE * weights, (1 - PHOTO_SHARE) * on_belts / on_belts.sum()])
    return Examples(images, classes[sources], shares)


class _Studio:
    """Films one belt for each seed, and says which item each input shows: -1 for a foreign thing."""

    def __init__(self, items: Sequence[Specimen], weights: NDArray[np.float64], spec: Input) -> None:
        self.things = [item.thing._replace(kind=index) for index, item in enumerate(items)]
        self.weights, self.spec = weights, spec
        self.hues = np.array([hue(thing) for thing in self.things])
        self.typical_px = max(1, float(np.median([thing.length_px for thing in self.things])))
        self.backdrop = np.median([item.backdrop for item in items], axis=0)

    def __call__(self, seed: tuple[int, int]) -> tuple[Image, NDArray[np.int64]]:
        rng = np.random.default_rng(seed)
        things = [self.things[index] for index in rng.choice(len(self.things), ITEMS_PER_BELT, p=self.weights)]
        things += [self._foreign(rng) for _ in range(FOREIGN_PER_BELT)]
        images, sources = film(things, self.typical_px, self.backdrop, self.spec, rng)
        return images, np.array(sources, np.int64)

    def _foreign(self, rng: np.random.Generator) -> Thing:
        if rng.random() < 0.5 and (thing := dyed(pick(rng, self.things), self.hues, rng)):
            return thing
        return draw_foreign(rng).scaled(self.typical_px * rng.uniform(0.5, 1.3) / SIDE_PX)


def _in_parallel(work: Callable[[Any], Any], jobs: Sequence[Any], description: str) -> Iterator[Any]:
    """`map`, in order, on as many processes as torch has threads."""
    workers = torch.get_num_threads() if len(jobs) > 16 * JOB else 0
    loader = torch.utils.data.DataLoader(jobs, JOB, num_workers=workers, collate_fn=partial(_each, work))
    for results in track(loader, description):
        yield from results


def _each(work: Callable[[Any], Any], jobs: list[Any]) -> list[Any]:
    return [work(job) for job in jobs]
