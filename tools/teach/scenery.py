"""A machine that stands still and is never seen bare: fixed rollers, a chute, a frame.

Its lanes are never empty, and it may have any colour, so the bare belt's colours can't be had. The product's can: they
are those of the compact patches that come and go.
"""

from collections.abc import Iterator, Sequence
from itertools import compress

import cv2
import numpy as np
from numpy.typing import NDArray

from edge.images import Image

from .colours import NEIGHBOURS, RARE, BeltColours

FEWEST = 12  # pictures of a take
LAGS = (0.13, -0.21, 0.34, -0.08, 0.05)  # shares of a take, from a picture to those that it is compared with
EDGE_LEVELS, STILL_EDGES = 24, 0.008  # and the share of the pixels that are on such edges, if it stands still
STEPS = np.array([24, 10, 10], np.float32)  # that tell two looks apart
BINS = 32
DEEPEST_SHADOW = 0.4  # of the light is left in it
SHAKE = 0.012  # of the picture's longer side
SOLID, NARROWEST = 0.85, 0.33  # of its hull that a compact patch fills, and of its length that it is wide
LIKELY = 0.3  # times the usual odds that a colour is in such a patch
LEAST_AREA_PX = 40
SAME_PATCH = 0.8  # a correlation


def stands_still(pictures: Sequence[Image]) -> bool:
    """Whether many edges that lie across the belt keep their place."""
    if len(pictures) < FEWEST:
        return False
    greys = (cv2.cvtColor(each, cv2.COLOR_BGR2GRAY) for each in pictures)
    edges = np.array([cv2.morphologyEx(each, cv2.MORPH_GRADIENT, NEIGHBOURS[:, :1]) > EDGE_LEVELS for each in greys])
    near = np.array([cv2.dilate(each.view(np.uint8), NEIGHBOURS) for each in edges], bool)
    # The least, since a belt's holes may come back to the same places.
    kept = min((edges & np.roll(near, round(lag * len(edges)), 0)).mean() for lag in LAGS)
    return bool(kept - edges.mean() * near.mean() > STILL_EDGES)


class ProductColours:
    """Stands in for `BeltColours`."""

    def __init__(self, takes: Sequence[Sequence[Image]]) -> None:
        self._pictures = [picture for take in takes for picture in take[:: 1 + len(take) * len(takes) // 12]]
        self.palette = BeltColours(self._pictures, 1).palette
        self._shake_px = round(SHAKE * max(self._pictures[0].shape))
        self._odds = np.max([self._odds_in(take) for take in takes], axis=0)

    def others(self, picture: Image, *, shadows: bool = False) -> Image:
        """A mask of the product. `shadows` takes in its shaded rim."""
        small = cv2.resize(picture, self._pictures[0].shape[1::-1], interpolation=cv2.INTER_AREA)
        mask = (self._odds[_bins(_looks(small))] > LIKELY).view(np.uint8)
        mask = cv2.morphologyEx(cv2.morphologyEx(mask, cv2.MORPH_OPEN, NEIGHBOURS), cv2.MORPH_CLOSE, NEIGHBOURS)
        for patch in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            passes = cv2.contourArea(patch) >= LEAST_AREA_PX and not self._is_fixed(small, cv2.boundingRect(patch))
            cv2.fillPoly(mask, [patch], int(passes))
        mask = cv2.dilate(mask, NEIGHBOURS, iterations=2 * shadows)
        return cv2.resize(mask, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)

    def _is_fixed(self, picture: Image, box: Sequence[int]) -> bool:
        def window(image: Image, margin_px: int) -> Image:
            x, y, width, height = box
            return image[max(0, y - margin_px) : y + height + margin_px, max(0, x - margin_px) : x + width + margin_px]

        patch = window(picture, self._shake_px)[..., 2]
        there = (window(each, 4 * self._shake_px)[..., 2] for each in self._pictures)
        return bool(
            np.median([cv2.matchTemplate(each, patch, cv2.TM_CCOEFF_NORMED).max() for each in there]) > SAME_PATCH
        )

    def _odds_in(self, take: Sequence[Image]) -> NDArray[np.float64]:
        """For each look, its share that is in passing things, over that of their usual look."""
        seen, patches = np.zeros(BINS**3), list[NDArray[np.float32]]()
        for index in range(0, len(take), 1 + len(take) // 30):
            looks = _looks(take[index])
            seen += np.bincount(_bins(looks).ravel(), minlength=BINS**3)
            others = (take[(index + round(lag * len(take))) % len(take)] for lag in LAGS)
            passes = np.mean([self._differs(looks, other) for other in others], axis=0) > 0.5
            patches += [looks[patch] for patch in _compact(passes)]
        if not patches:
            return np.zeros(BINS**3)
        # A shake of the camera makes patches too, and so do a turning roller's marks, but of colours that mostly stay.
        seen += RARE * seen.sum()
        bins = [_bins(patch) for patch in patches]
        odds = np.bincount(np.concatenate(bins), minlength=BINS**3) / seen
        ratings = np.array([np.median(odds[each]) for each in bins])
        best = np.concatenate(
            list(compress(bins, ratings >= np.quantile(np.repeat(ratings, [*map(len, bins)]), 0.85) / 2))
        )
        odds = np.bincount(best, minlength=BINS**3) / seen
        return odds / np.median(odds[best])

    def _differs(self, looks: NDArray[np.float32], other: Image) -> NDArray[np.bool_]:
        """From all that is near the same place, and by more than a shadow would."""
        shake, usual = np.ones((self._shake_px | 1,) * 2, np.uint8), _looks(other)
        return (looks > cv2.dilate(usual, shake) + STEPS).any(2) | (
            looks < cv2.erode(usual, shake) * (DEEPEST_SHADOW, 1, 1) - STEPS
        ).any(2)


def _compact(mask: NDArray[np.bool_]) -> Iterator[NDArray[np.bool_]]:
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9)))
    for patch in cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        width, length = sorted(cv2.minAreaRect(patch)[1])
        if cv2.contourArea(patch) > SOLID * cv2.contourArea(cv2.convexHull(patch)) and width > NARROWEST * length:
            yield cv2.fillPoly(np.zeros_like(opened), [patch], 1).view(bool)


def _looks(picture: Image) -> NDArray[np.float32]:
    """The brightness, and two tints that the shade leaves much as they are."""
    blue, green, red = cv2.split(cv2.blur(picture, (3, 3)).astype(np.float32))
    level = (blue + green + red) / 3
    gain = 160 / (level + 32)
    return cv2.merge([level, (blue - green) * gain, (red - green) * gain])


def _bins(looks: NDArray[np.float32]) -> NDArray[np.int32]:
    level, first, second = np.moveaxis(
        (looks / STEPS + [0, BINS / 2, BINS / 2]).clip(0, BINS - 1).astype(np.int32), -1, 0
    )
    return (level * BINS + first) * BINS + second
