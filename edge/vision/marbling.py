"""Finding the meat in a photo, and the five measures of marbling of Zhao et al. (2020)."""

import math

import cv2
import numpy as np

from ..images import Image
from .fit import resized
from .masks import disc, largest_part

MEAT_CELLS = 96  # along each side of the picture in which meat is looked for
ALL_MEAT = 0.9  # with this share of meat, the picture is a close-up and is used whole
# The paper gives no limits, so these are ours: shares of the region at which a fleck is medium, and large.
FLECK_SHARES = (0.0005, 0.003)
EVENNESS_CELLS = 4
MEASURES = ("large_flecks", "medium_flecks", "small_flecks", "fat_ratio", "evenness")


def meat_region(photo: Image) -> tuple[int, int, int, int]:
    """A large upright box that holds only meat, clear of its rim of fat; the whole photo if it has none."""
    height, width = photo.shape[:2]
    blue, green, red = cv2.split(resized(photo, MEAT_CELLS, MEAT_CELLS).astype(np.float32))
    # Wood and skin are red too, but lean to yellow, where meat leans to purple.
    lean = ((red > 1.15 * green + 6) & (green - blue < 0.4 * (red - green))).astype(np.uint8)
    meat = largest_part(cv2.morphologyEx(lean, cv2.MORPH_CLOSE, disc(9)))
    middle = slice(MEAT_CELLS // 3, 2 * MEAT_CELLS // 3)
    is_table = not meat[middle, middle].any() and meat.sum() > meat[1:-1, 1:-1].sum()  # red, but only along an edge
    if is_table or not 0.02 < meat.mean() < ALL_MEAT:
        return 0, 0, width, height
    x1, y1, x2, y2 = _inner_box(meat)
    left, right = x1 * width // MEAT_CELLS, math.ceil(x2 * width / MEAT_CELLS)
    return left, y1 * height // MEAT_CELLS, right, math.ceil(y2 * height / MEAT_CELLS)


def _inner_box(mask: Image) -> tuple[int, int, int, int]:
    """Shrink the mask's box from whichever side is emptiest, until every side lies on the mask."""
    x1, y1, width, height = cv2.boundingRect(mask)
    box = [x1, y1, x1 + width, y1 + height]
    while True:
        inside = mask[box[1] : box[3], box[0] : box[2]]
        cover = [side.mean() for side in (inside[:, 0], inside[0], inside[:, -1], inside[-1])]
        if min(cover) == 1 or min(inside.shape) == 1:
            return box[0], box[1], box[2], box[3]
        emptiest = cover.index(min(cover))
        box[emptiest] += 1 if emptiest < 2 else -1


def measure_fat(fat: Image) -> dict[str, float]:
    """`evenness` is 1 if every cell of a grid has as much fat as the others, and 0 if one has it all, or none has."""
    shares = cv2.connectedComponentsWithStats(fat)[2][1:, cv2.CC_STAT_AREA] / fat.size
    small, medium, large = np.bincount(np.searchsorted(FLECK_SHARES, shares), minlength=3).tolist()
    cells = cv2.resize(fat.astype(np.float32), (EVENNESS_CELLS,) * 2, interpolation=cv2.INTER_AREA)
    evenness = 1 - cells.std() / cells.mean() / math.sqrt(cells.size - 1) if fat.any() else 0
    values = (large, medium, small, round(float(fat.mean()), 4), round(max(0.0, float(evenness)), 4))
    return dict(zip(MEASURES, values, strict=True))
