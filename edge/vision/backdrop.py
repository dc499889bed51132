"""What the bare belt looks like, learnt from pictures that have items on it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ..images import Image

Floats = NDArray[np.float32]

SAMPLES = 32  # rows that a column's colour is judged from, and the other way round
DARKEST = 70.0  # below this length of the BGR vector, noise and not contrast sets the threshold
# How far a pixel must be from the belt, as a share of the belt's brightness, on (a grey belt, a vivid belt).
# On a vivid belt hue alone finds the items, so shadows and glints can be let through.
HUE_STEP = (0.055, 0.24)
LIGHT_STEP = (0.17, 0.62)
COMMON_GAP = 0.06  # between two looks of one belt
RAIL_LIGHT = 0.5  # the logarithm of a difference in brightness that is more than vignetting
SUM = np.ones((1, 3), np.float32)
BAND_PX = 1 << 17  # a large picture is taken a band at a time, which stays in the cache
SHEEN_TINT = 0.35  # of a vivid belt's tint, which a sheen keeps; a white item's blurred rim gives it less


def estimate_belt(picture: Image, *, loaded: bool = False) -> Floats:
    """The picture without its items, for a belt that runs along the columns.

    Each column has its own colour, which takes in grooves, scratches and vignetting; the light may also
    fall off smoothly along the rows. `loaded` is for a line, whose picture may have rails at its sides.
    """
    height, width, _ = picture.shape
    rows, columns = (np.linspace(0, size - 1, SAMPLES).astype(int) for size in (height, width))
    grid = picture[rows].astype(np.float32)
    if loaded:
        colour = _commonest(grid[::2, columns[SAMPLES // 8 : -SAMPLES // 8 : 2]].reshape(-1, 3))
    else:  # a lone item may fill most of a photo, but not its rim
        colour = np.median(np.concatenate([grid[0, columns], grid[-1, columns], grid[:, 0], grid[:, -1]]), axis=0)
    light = _brightness(_belt_like(grid[:, columns].swapaxes(0, 1), colour))
    along = np.polyfit(np.linspace(0, 1, SAMPLES), light / np.median(light), 2)
    gain = np.polyval(along, np.linspace(0, 1, height)).clip(0.3, 3).astype(np.float32)
    profile = _belt_like(grid := grid / gain[rows, None, None], colour)
    if loaded and (rails := _rails(profile, colour)).any():
        profile[rails] = np.median(grid[:, rails], axis=0)  # or a bolt might be taken for the rail's own colour
    return np.outer(gain, profile).reshape(picture.shape)


def _commonest(colours: Floats) -> Floats:
    """The belt is more uniform than its load, so it wins even where it is less than half of the picture."""
    hues = colours / _brightness(colours)[:, None]
    looks = np.column_stack([hues, 0.2 * np.log(_brightness(colours))])
    gaps = np.abs(looks[:, None] - looks) @ np.ones(4, np.float32)
    near = gaps < COMMON_GAP
    return np.median(colours[near[near.sum(1).argmax()]], axis=0)


def rails_in(belt: Image) -> NDArray[np.bool_]:
    """Which columns of what `estimate_belt` gave are rails."""
    profile = belt[len(belt) // 2].astype(np.float32)
    return _rails(profile, np.median(profile, axis=0))


def _rails(profile: Floats, colour: Floats) -> NDArray[np.bool_]:
    """The columns at either side that never show the belt's colour."""
    other = np.abs(profile / _brightness(profile)[:, None] - colour / _brightness(colour)).sum(1) > 3 * COMMON_GAP
    other |= np.abs(np.log(_brightness(profile) / _brightness(colour))) > RAIL_LIGHT
    return np.logical_and.accumulate(other) | np.logical_and.accumulate(other[::-1])[::-1]


def _brightness(colours: Floats) -> Floats:
    return colours @ np.ones(3, np.float32) + 24  # the offset steadies the hue of near-black pixels


def _belt_like(grid: Floats, colour: Floats) -> Floats:
    """Each column's typical colour among its fifth that is nearest to `colour`: lanes may be mostly full."""
    light, typical = _brightness(grid), _brightness(colour)
    hue_gap = np.abs(grid / light[..., None] - colour / typical) @ np.ones(3, np.float32)
    nearest = np.argsort(hue_gap + 0.2 * np.abs(np.log(light / typical)), axis=0)[: SAMPLES // 5]
    across = np.arange(grid.shape[1])
    middle = np.argsort(light[nearest, across], axis=0)[len(nearest) // 2 - 1 : len(nearest) // 2 + 2]
    return grid[nearest[middle, across], across].mean(0)


class Backdrop:
    """Tells items from a belt of any colour."""

    def __init__(self, belt: Image | Floats, keenness: float = 1) -> None:
        """A `keenness` above 1 lowers the thresholds: less so for brightness, because of shadows."""
        self._belt = belt = cv2.convertScaleAbs(belt)
        colour = np.median(belt[len(belt) // 2], axis=0) + 8
        vivid = min(1.0, float(1 - colour.min() / colour.max()) / 0.8)
        hue_step, light_step = (grey + vivid * (full - grey) for grey, full in (HUE_STEP, LIGHT_STEP))
        axes = np.linalg.svd(colour[None])[2]  # along the belt's colour, then two across it
        steps = np.array([[light_step / keenness**0.6], [hue_step / keenness], [hue_step / keenness]])
        self._axes = (axes / steps).astype(np.float32)
        self._colour, self._tint = colour, (colour - colour.mean()) * (vivid > 0.7)
        rows = max(1, BAND_PX // belt.shape[1])
        self._bands = [slice(top, top + rows) for top in range(0, len(belt), rows)]
        self._limit = np.empty(belt.shape[:2], np.float32)
        for band in self._bands:
            np.maximum(_squared_length(belt[band].astype(np.float32)), DARKEST**2, out=self._limit[band])

    def items_mask(self, picture: Image) -> Image:
        mask = np.empty(picture.shape[:2], np.uint8)
        for band in self._bands:
            cv2.compare(
                self._squared_change(picture[band], self._belt[band]), self._limit[band], cv2.CMP_GT, mask[band]
            )
        return mask

    def contrast(self, picture: Image, step: int = 1) -> Floats:
        """How many times the threshold each pixel is from the belt, or only those `step` apart."""
        some = np.s_[::step, ::step]
        return np.sqrt(self._squared_change(picture[some], self._belt[some]) / self._limit[some])

    def _squared_change(self, picture: Image, belt: Image) -> Floats:
        return _squared_length(cv2.transform(cv2.subtract(picture, belt, dtype=cv2.CV_32F), self._axes))

    def is_sheen(self, colour: tuple[float, ...]) -> bool:
        """Paler than the belt but of its hue, as where a splice or a wet patch catches the lamp."""
        return sum(colour) > self._colour.sum() and self._tint @ colour > SHEEN_TINT * (self._tint @ self._tint)


def _squared_length(vectors: Floats) -> Floats:
    """It overwrites `vectors`."""
    return cv2.transform(np.square(vectors, out=vectors), SUM)
