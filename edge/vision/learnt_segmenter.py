"""Finding things with a small network that has learnt one belt: its holes, its slats, its rails and its shadows."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from ..images import Image
from ..strict import Table
from .backdrop import Floats
from .belt_segmenter import erase, in_usual_light
from .blob import Blob
from .inputs import Colour, Input

SEAM_CELLS = 8  # at a tile's edge, where the network sees too little
LEAST_CORE = 0.06  # of the square of the shortest item's length; a smaller core is a flicker
SAMPLES = 24  # each way
# How far a sample may be from one of the belt's colours, as logarithms: in tint, and in brightness.
SAME_TINT, SAME_LEVEL, DARK_LEVELS = 0.14, 0.6, 24

# From tiles to [tiles, 2, height, width]: how likely each cell is to be in a thing, and to be in a thing's core.
Network = Callable[[Image], Floats]


class LearntBelt(Table):
    """The network sees the belt running along the columns, a pixel for each cell, in tiles of one size."""

    graph: Annotated[str, Field(pattern=r"^[\w-][\w.-]*\.onnx$")] = "belt.onnx"
    cell_mm: float = Field(ge=0.001, le=1000)
    across_cells: int = Field(ge=4 * SEAM_CELLS, le=4096)
    along_cells: int = Field(ge=4 * SEAM_CELLS, le=4096)
    colours_bgr: list[Colour] = Field(min_length=1, max_length=64)  # the commonest first

    @property
    def input(self) -> Input:
        return Input(width_px=self.across_cells, height_px=self.along_cells)


def shrunk(picture: Image, cell_px: float) -> Image:
    """Each cell is the mean of four samples: a fine weave would alias with one, and all take too long."""
    height, width = (max(1, round(side / cell_px)) for side in picture.shape[:2])
    if cell_px > 2:
        picture = cv2.resize(picture, (2 * width, 2 * height))
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)


class LearntSegmenter:
    """Stands in for a `BeltSegmenter`."""

    contrast = None

    def __init__(
        self, belt: LearntBelt, network: Network, mm_per_px: float, min_length_px: float, *, sideways: bool = False
    ) -> None:
        self.cover = 0.0
        self.familiar = 1.0  # the share of the latest picture that has the colours of the belt that was learnt
        self._belt, self._network, self._sideways = belt, network, sideways
        self._cell_px, self._min_length_px = belt.cell_mm / mm_per_px, min_length_px
        self._looks = _looks(np.array(belt.colours_bgr))

    def find(self, picture: Image, gains: Sequence[float] = (1, 1, 1), ignored: Sequence[Blob] = ()) -> list[Blob]:
        small = in_usual_light(shrunk(picture, self._cell_px), gains)
        samples = cv2.resize(small, (SAMPLES, SAMPLES), interpolation=cv2.INTER_NEAREST).reshape(-1, 1, 3)
        self.familiar = float((np.abs(_looks(samples) - self._looks) < 1).all(2).any(1).mean())
        masks = self._masks(cv2.transpose(small) if self._sideways else small)
        things, cores = (cv2.transpose(mask) if self._sideways else mask for mask in masks)
        cell_px = np.divide(picture.shape[1::-1], small.shape[1::-1], dtype=np.float32)
        erase(things, ignored, cell_px)
        self.cover = cv2.countNonZero(things) / things.size
        shortest = self._min_length_px / self._cell_px
        blobs = [
            Blob.around((outline.reshape(-1, 2).astype(np.float32) + 0.5) * cell_px, self._cell_px / 2)
            for outline in _parted(things, cores & things, LEAST_CORE * shortest**2)
        ]
        return [blob for blob in blobs if blob.length_px >= self._min_length_px]

    def is_beside_belt(self, blob: Blob, margin: float = 0) -> bool:
        """The rails were learnt with the belt, so whatever is found on them is new."""
        return False

    def is_glare(self, picture: Image, blob: Blob) -> bool:
        """So were its glints."""
        return False

    def _masks(self, small: Image) -> Image:
        (height, width, _), rows, columns = small.shape, self._belt.along_cells, self._belt.across_cells
        padded = cv2.copyMakeBorder(small, 0, max(0, rows - height), 0, max(0, columns - width), cv2.BORDER_REFLECT)
        corners = [(y, x) for y in _starts(len(padded), rows) for x in _starts(padded.shape[1], columns)]
        tiles = self._network(np.stack([padded[y : y + rows, x : x + columns] for y, x in corners])) > 0.5
        masks = np.empty((2, *padded.shape[:2]), np.uint8)
        for (y, x), tile in zip(corners, tiles, strict=True):
            top, left = SEAM_CELLS * bool(y), SEAM_CELLS * bool(x)
            masks[:, y + top : y + rows, x + left : x + columns] = tile[:, top:, left:]
        return np.ascontiguousarray(masks[:, :height, :width])


def _starts(length: int, tile: int) -> list[int]:
    count = 1 + math.ceil((length - tile) / (tile - 2 * SEAM_CELLS))
    return np.linspace(0, length - tile, count).round().astype(int).tolist()


def _looks(colours: np.ndarray) -> Floats:
    """Two tints and a level, each in steps of what still counts as the same."""
    blue, green, red = np.moveaxis(np.log(colours + np.float32(DARK_LEVELS), dtype=np.float32), -1, 0)
    return np.stack([(blue - green) / SAME_TINT, (red - green) / SAME_TINT, green / SAME_LEVEL], -1)


def _parted(things: Image, cores: Image, least_core_cells: float) -> list[np.ndarray]:
    """An outline for each core, round the cells that are nearest to it; and one for a patch that has no core."""
    middles = [
        core
        for core in cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        if cv2.contourArea(core) + len(core) / 2 >= least_core_cells
    ]
    _, patches, places, _ = cv2.connectedComponentsWithStats(things, connectivity=8)
    owned: dict[int, list[np.ndarray]] = {}
    for core in middles:
        owned.setdefault(int(patches[core[0, 0, 1], core[0, 0, 0]]), []).append(core)
    outlines = []
    for patch, (x, y, width, height, area) in enumerate(places.tolist()[1:], 1):
        own = owned.get(patch, [])
        if not own and area < 5 * least_core_cells:
            continue
        parts = [patches[y : y + height, x : x + width] == patch]
        if len(own) > 1:
            gaps = [
                cv2.distanceTransform(
                    cv2.fillPoly(np.ones((height, width), np.uint8), [core], 0, offset=(-x, -y)), cv2.DIST_L2, 3
                )
                for core in own
            ]
            nearest = np.argmin(gaps, axis=0)
            parts = [parts[0] & (nearest == index) for index in range(len(own))]
        for part in parts:
            found = cv2.findContours(part.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=(x, y))[0]
            outlines.append(max(found, key=len))
    return outlines
