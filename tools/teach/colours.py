"""The colours that the bare belt shows. They find most of most items, which is enough to begin learning from."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from edge.images import Image

LANES = 24
LEVELS, TINTS, TINT_STEP = 32, 128, 3
RARE = 2e-5  # of the belt's samples: fewer in a bin are specks
SHADOWS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3)
SAMPLES = 400_000
NEIGHBOURS = np.ones((3, 3), np.uint8)
PALETTE, PALETTE_SHARE = 6, 0.03


class BeltColours:
    def __init__(self, pictures: Sequence[Image], bare_share: float) -> None:
        """The belt runs along the columns. Each lane of it is bare in about `bare_share` of the pictures."""
        self._usual = np.median([_typical(picture) for picture in pictures], axis=0)
        lanes = zip(*(np.array_split(self._balanced(picture), LANES, axis=1) for picture in pictures), strict=True)
        # Whatever lies on a lane adds to its colours, so the lanes with the fewest are bare.
        count = max(1, round(bare_share * len(pictures)))
        bare = np.concatenate([each.reshape(-1, 3) for lane in lanes for each in sorted(lane, key=variety)[:count]])
        self._bare = bare = bare[:: 1 + len(bare) // SAMPLES, None]
        self._lit = _table(bare)
        self._shaded = np.logical_or.reduce([self._lit, *(_table(cv2.convertScaleAbs(bare, alpha=a)) for a in SHADOWS)])

    @property
    def palette(self) -> list[list[int]]:
        """A few colours that stand for them all, the commonest first."""
        samples = self._bare[:: 1 + len(self._bare) // 5000, 0].astype(np.float32)
        cv2.setRNGSeed(0)
        criteria = (cv2.TERM_CRITERIA_MAX_ITER, 10, 0)
        _, nearest, colours = cv2.kmeans(samples, PALETTE, None, criteria, 1, cv2.KMEANS_PP_CENTERS)
        shares = np.bincount(nearest.ravel(), minlength=PALETTE) / len(samples)
        return [colours[i].round().astype(int).tolist() for i in np.argsort(-shares) if shares[i] >= PALETTE_SHARE]

    def others(self, picture: Image, *, shadows: bool = False) -> Image:
        """A mask of what is not belt, without specks. `shadows` takes in whatever may only be belt in the shade."""
        known = (self._lit if shadows else self._shaded)[_bins(self._balanced(picture))]
        mask = cv2.morphologyEx((~known).view(np.uint8), cv2.MORPH_OPEN, NEIGHBOURS)
        return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, NEIGHBOURS)

    def _balanced(self, picture: Image) -> Image:
        """A phone's white balance and exposure drift."""
        gains = self._usual / _typical(picture)
        return picture if np.abs(gains - 1).max() < 0.015 else cv2.transform(picture, np.diag(gains.clip(0.8, 1.25)))


def variety(picture: Image) -> int:
    """How many colours it has."""
    return int(np.count_nonzero(np.bincount(_bins(picture).ravel()) > 1)) if picture.size else 0


def _typical(picture: Image) -> NDArray[np.float64]:
    """The mean colour of what is near the median, which an item on the belt leaves as it is."""
    samples = picture[::4, ::4].reshape(-1, 3).astype(np.float32) + 8
    tints = samples / samples.sum(1, keepdims=True)
    gaps = np.abs(tints - np.median(tints, axis=0)).sum(1)
    return samples[gaps <= np.median(gaps)].mean(0, dtype=np.float64)


def _bins(picture: Image) -> NDArray[np.int32]:
    blue, green, red = np.moveaxis(picture.astype(np.int32), -1, 0)
    first, second = (((channel - green) // TINT_STEP + TINTS // 2).clip(0, TINTS - 1) for channel in (blue, red))
    return ((blue + green + red) * LEVELS // 766 * TINTS + first) * TINTS + second


def _table(samples: Image) -> NDArray[np.bool_]:
    """The bins that they fill, and those next to them."""
    counts = np.bincount(_bins(samples).ravel(), minlength=LEVELS * TINTS**2).reshape(LEVELS, TINTS, TINTS)
    grown = np.array([cv2.dilate(level.view(np.uint8), NEIGHBOURS) for level in counts > RARE * len(samples)], bool)
    padded = np.pad(grown, ((1, 1), (0, 0), (0, 0)))
    return (padded[:-2] | grown | padded[2:]).ravel()
