"""Training the network that finds the fat in meat."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from torch import nn

from edge.images import Image
from edge.vision.fit import resized

from ..scenes.drawing import draw_many, pick
from .learning import learn_masks
from .masked import Masked
from .networks import MaskNet
from .scenes import SIZE

FAT, LEAN, UNKNOWN = 0, 1, -100  # the last is what torch's loss leaves out
MASKED_SHARE = 0.7
CROPS_A_STEP = 3


def paler_than_lean(picture: Image) -> np.ndarray:
    """Labels by a threshold on green, which tells fat from lean best. What is near it, or bluish, stays unknown."""
    smooth = cv2.GaussianBlur(picture, (0, 0), 0.8)
    lean = cv2.medianBlur(cv2.erode(smooth, np.ones((3, 3), np.uint8)), 45).astype(np.float32)
    blue, green, red = cv2.split(smooth - lean)
    step = 0.2 * lean[..., 1] + 14
    return np.select([green < 0.75 * step, (green > step) & (red > 0.45 * blue)], [LEAN, FAT], UNKNOWN)


def train_fat(masked: Sequence[Masked], meat: Sequence[Image], steps: int, seed: int) -> nn.Module:
    """`masked` teaches what glare is; `meat`, labelled by a threshold, what rich marbling is like."""

    def draw(rng: Generator) -> tuple[Image, np.ndarray]:
        if rng.random() < MASKED_SHARE:
            picture, labels = _crop(pick(rng, masked), rng)
        else:
            picture = pick(rng, meat)
            labels = paler_than_lean(picture)
        turns, mirror = int(rng.integers(4)), rng.choice([-1, 1])
        return np.rot90(picture, turns)[::mirror], np.rot90(labels, turns)[::mirror].astype(np.int8)

    return learn_masks(MaskNet(2, depth=3), draw_many(draw, CROPS_A_STEP * steps, seed), steps)


def _crop(masked: Masked, rng: Generator) -> tuple[Image, np.ndarray]:
    sides = np.array(masked.marked.shape)
    height, width = size = np.maximum(1, sides * rng.uniform(0.4, 0.85, 2)).astype(int)
    y, x = (rng.uniform(0.1, 0.9, 2) * (sides - size)).astype(int)
    window = np.s_[y : y + height, x : x + width]
    return resized(masked.photo[window], *SIZE), np.where(resized(masked.marked[window] * 255, *SIZE) > 127, FAT, LEAN)
