"""Scale, speed and direction, from a disc of known size that rides through the picture on an empty belt.

A disc needs no lining up, shows by its roundness that it is the thing meant, and works on a belt with no texture.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from ..capture.frame import Frame
from ..capture.settings import Travel
from ..errors import EdgesortError
from ..images import Image

EMPTY_FRAMES = 3
MIN_CONTRAST = 30
MIN_DIAMETER_PX = 30
MIN_SIGHTINGS = 3
MAX_STRETCH = 1.25  # by blur, or a camera at a slant
MAX_ROW_ERROR = 0.03
MAX_ROWS = 4096
NO_DISC = (
    "no disc passed whole; start with the belt empty, and use one that stands out from it, "
    f"{MIN_DIAMETER_PX} pixels wide or more, and slow enough for {MIN_SIGHTINGS} frames"
)


class Ellipse(NamedTuple):
    centre_px: np.ndarray  # x, y
    spread: np.ndarray  # the covariance of its pixels

    def width_px(self, direction: Iterable[float]) -> float:
        unit = np.array(direction)
        return 4 * math.sqrt(unit @ self.spread @ unit)


class Passage(NamedTuple):
    mm_per_px: float
    speed_mm_s: float
    first_s: float
    last_s: float
    travel: Travel | None = None
    skew_deg: float = 0.0  # between the belt's way and the picture's axis


def watch_area(frames: Iterator[Frame], disc_mm: float) -> Passage:
    empty = _empty_belt([frame.load() for frame in islice(frames, EMPTY_FRAMES)])
    seen: list[tuple[float, Ellipse]] = []
    for frame in frames:
        disc = _find(frame.load(), empty)
        if disc and (axes := np.linalg.eigvalsh(disc.spread))[1] < MAX_STRETCH**2 * axes[0]:
            seen.append((frame.capture_s, disc))
        elif len(seen) >= MIN_SIGHTINGS:
            break
        else:
            seen.clear()
    if len(seen) < MIN_SIGHTINGS:
        raise EdgesortError(NO_DISC)
    times_s, centres = np.array([at_s for at_s, _ in seen]), np.array([disc.centre_px for _, disc in seen])
    velocity, start = np.polyfit(times_s - times_s[0], centres, 1)
    speed_px_s = float(np.hypot(*velocity))
    path_px = speed_px_s * (times_s[-1] - times_s[0])
    if path_px < MIN_DIAMETER_PX:
        raise EdgesortError("the disc hardly moved; run the belt, and put the disc on upstream of the camera")
    strays_px = np.hypot(*(centres - start - np.outer(times_s - times_s[0], velocity)).T)
    if np.median(strays_px) > 0.01 * path_px:
        raise EdgesortError("the disc did not move steadily; let it settle before the camera, at a constant speed")
    x, y = velocity / speed_px_s
    mm_per_px = disc_mm / float(np.median([disc.width_px((-y, x)) for _, disc in seen]))  # blur adds nothing across
    travel: Travel = ("right" if x > 0 else "left") if abs(x) > abs(y) else ("down" if y > 0 else "up")
    skew_deg = math.degrees(math.asin(min(abs(x), abs(y))))
    return Passage(mm_per_px, speed_px_s * mm_per_px, times_s[0], times_s[-1], travel, skew_deg)


def watch_line_scan(frames: Iterator[Frame], disc_mm: float) -> Passage:
    empty = _empty_belt([row[None] for frame in islice(frames, 1) for row in frame.load()])
    strips: deque[tuple[float, Image]] = deque()
    for frame in frames:
        strips.append((frame.capture_s, strip := frame.load()))
        while len(strips) > 2 and (len(strips) - 1) * len(strip) > MAX_ROWS:
            strips.popleft()
        if len(strips) < 2 or cv2.blur(cv2.absdiff(strip[-1:], empty), (5, 1)).max() >= MIN_CONTRAST:
            continue  # something is still passing
        picture = np.concatenate([each for _, each in strips])
        if disc := _find(picture, np.broadcast_to(empty, picture.shape)):
            break
        strips = deque([strips[-1]])
    else:
        raise EdgesortError(NO_DISC)
    (first_s, first), (last_s, _) = strips[0], strips[-1]
    rows_per_s = (len(picture) - len(first)) / (last_s - first_s)
    mm_per_px, mm_per_row = disc_mm / disc.width_px((1, 0)), disc_mm / disc.width_px((0, 1))
    if abs(mm_per_row / mm_per_px - 1) > MAX_ROW_ERROR:
        raise EdgesortError(
            f"rows are {mm_per_row:.3f} mm apart and columns {mm_per_px:.3f} mm, but pixels must be square; "
            f"set the camera to {rows_per_s * mm_per_row / mm_per_px:.0f} lines a second at this speed, "
            f"or to {mm_per_row / mm_per_px:.3f} times as many for each pulse of its trigger"
        )
    return Passage(mm_per_px, rows_per_s * mm_per_row, first_s, last_s)


def _empty_belt(pictures: list[Image]) -> Image:
    if not pictures:
        raise EdgesortError("the camera gives no frames")
    return np.median(pictures, axis=0).astype(np.uint8)


def _find(picture: Image, empty: Image) -> Ellipse | None:
    """The largest thing that differs from the empty belt, if it is a whole ellipse."""
    if picture.shape != empty.shape:
        raise EdgesortError("the frames differ in size")
    blue, green, red = cv2.split(cv2.absdiff(picture, np.ascontiguousarray(empty)))
    contrast = cv2.blur(cv2.max(cv2.max(blue, green), red), (3, 3))
    if np.count_nonzero(strong := contrast >= MIN_CONTRAST) < MIN_DIAMETER_PX**2 / 2:
        return None
    # A blurred edge lies where the contrast is half of the disc's.
    mask = (contrast > np.percentile(contrast[strong], 75) / 2).astype(np.uint8)
    outline = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    x, y, width, height = cv2.boundingRect(outline)
    if min(x, y, mask.shape[1] - x - width, mask.shape[0] - y - height) < 1 or width < MIN_DIAMETER_PX or height < 5:
        return None
    filled = cv2.drawContours(np.zeros((height, width), np.uint8), [outline], 0, 1, cv2.FILLED, offset=(-x, -y))
    points = np.argwhere(filled)[:, ::-1] + (x, y)
    disc = Ellipse(points.mean(axis=0), np.cov(points.T))
    # No other shape packs as many pixels into the same spread: a square falls 4.5% short.
    return disc if len(points) > 0.985 * 4 * math.pi * math.sqrt(abs(np.linalg.det(disc.spread))) else None
