"""The bare belt as a grey card: how the light on it has changed, and where it has stopped showing."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..images import Image
from .backdrop import Floats, estimate_belt

LANES, ROWS = 48, 16  # of samples
LIKE = 0.2  # of its brightness: a sample this near to the belt's colour is belt
CLIPPED = 245
EXACT_LEVELS, EXACT_SHARE = 2.0, 0.03  # a channel that is this near to the others' gain is given theirs
ADAPTS_EVERY, ADAPTS = 16, 0.25  # pictures; the share by which the card then follows the belt's wear and dirt
BLANK_LEVELS = 0.25
VIGNETTE = 0.08  # the least fall-off that can be followed
OUTWARDS = np.tile(np.linspace(-1, 1, LANES) ** 2, ROWS)
ONES = np.ones(3, np.float32)


class Light(NamedTuple):
    gains: Floats  # of each channel on the belt, against the first picture
    level: float  # of all of them together
    bare: NDArray[np.bool_]  # [ROWS * LANES]: the samples that are belt, in that light


def sample(picture: Image, sideways: bool) -> Image:
    """A few points, with the belt running along the columns."""
    if sideways:
        return cv2.transpose(cv2.resize(picture, (ROWS, LANES), interpolation=cv2.INTER_NEAREST))
    return cv2.resize(picture, (LANES, ROWS), interpolation=cv2.INTER_NEAREST)


def is_blank(picture: Image) -> bool:
    """Even a clean belt has streaks, which show once the noise is averaged along them. A covered lens has none."""
    for axis in (0, 1):
        profile = cv2.reduce(picture, axis, cv2.REDUCE_AVG, dtype=cv2.CV_32F).reshape(-1, 1, 3)
        detail = cv2.blur(profile, (1, 5)) - cv2.blur(profile, (1, 41))
        if detail[20:-20].size and detail[20:-20].std(0).max() > BLANK_LEVELS:
            return False
    return True


class GreyCard:
    def __init__(self, samples: Image) -> None:
        self._use(estimate_belt(samples, loaded=True).reshape(-1, 3))
        self._gains, self._reads, self._bare_share = ONES, 0, 1.0

    def read(self, samples: Image) -> Light:
        seen = samples.reshape(-1, 3).astype(np.float32)
        bare = self._like(seen, self._gains)
        if np.count_nonzero(bare) < min(0.7, 0.8 * self._bare_share) * len(seen) or self._bare_share < 0.3:
            guess = np.median((seen + 1) / (self._belt + 1), axis=0)
            bare = max(bare, self._like(seen, guess), key=np.count_nonzero)
        count = np.count_nonzero(bare)
        self._bare_share = count / len(seen)
        weights = (bare if count else ~bare) * np.float32(1 / (count or len(seen)))
        now, usual = (weights @ seen).tolist(), (weights @ self._belt).tolist()
        self._gains = gains = _gains(now, usual)
        self._reads += 1
        if not self._reads % ADAPTS_EVERY and gains.min() > 0.5 and gains.max() < 1.1:
            self._use(self._belt + ADAPTS * bare[:, None] * _without_mean(seen / gains - self._belt, weights))
        return Light(gains, (sum(now) + 1) / (sum(usual) + 1), bare)

    def clearness(self, samples: Image, bare: NDArray[np.bool_]) -> float:
        """How much of the fall-off towards the picture's sides is left. Mist lays an even veil over it."""
        if np.count_nonzero(bare) < len(bare) / 3 or np.count_nonzero(samples > CLIPPED) > samples.size / 10:
            return 1
        outwards = OUTWARDS[bare] - OUTWARDS[bare].mean()
        now, usual = (
            float(outwards @ levels / (outwards @ outwards) / levels.mean())
            for levels in (colours[bare] @ ONES for colours in (samples.reshape(-1, 3), self._belt))
        )
        return now / usual if usual < -VIGNETTE else 1

    def _use(self, belt: Floats) -> None:
        self._belt = belt.astype(np.float32)
        self._reach = (LIKE * (self._belt @ ONES + 60)) ** 2 / 3

    def _like(self, seen: Floats, gains: Floats) -> NDArray[np.bool_]:
        change = seen - np.minimum(self._belt * gains, 255)
        return (change * change) @ ONES < self._reach * np.float32(min(max(min(gains.tolist()), 0.3), 1.5) ** 2)


def _without_mean(changes: Floats, weights: Floats) -> Floats:
    return changes - weights @ changes


def _gains(seen: list[float], usual: list[float]) -> Floats:
    """A dark or a clipped channel says little by itself."""
    clipped = [max(pair) > CLIPPED for pair in zip(seen, usual, strict=True)]
    if sum(level for level, over in zip(usual, clipped, strict=True) if not over) < 40:
        clipped = [False] * 3
    now, before = (sum(x for x, over in zip(levels, clipped, strict=True) if not over) for levels in (seen, usual))
    common = (now + 0.5) / (before + 0.5)
    own = [
        not over and abs(level - common * was) > EXACT_LEVELS + EXACT_SHARE * level
        for level, was, over in zip(seen, usual, clipped, strict=True)
    ]
    if not any(own):
        return np.full(3, common, np.float32)
    return np.where(clipped, common, (np.array(seen) + 1) / (np.array(usual) + 1)).astype(np.float32)
