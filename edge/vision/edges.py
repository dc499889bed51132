"""How sharply items stand out from the belt, at their four furthest points."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..images import Image
from .backdrop import Floats
from .blob import Blob

REACH = 12  # samples on each side of an edge
INWARDS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]], np.float32)  # from the left, top, right and bottom
PATHS = np.arange(-REACH, REACH + 1, dtype=np.float32)[:, None] * INWARDS[:, None]


class Edges(NamedTuple):
    # [blobs, 2], in x and in y. The slope over `REACH` samples as a share of the steepest: 0.17 for a clean step, 1
    # for a ramp. It is the sharper side's, since a shadow softens the other.
    softness: Floats
    colours: Floats  # [blobs, 3], a little way in


def measure_edges(picture: Image, blobs: Sequence[Blob], strides_px: Sequence[float]) -> Edges:
    """`strides_px` is the distance between samples for each blob: finer blur than that goes unnoticed."""
    ends = np.array([blob.outline[[*blob.outline.argmin(0), *blob.outline.argmax(0)]] for blob in blobs])
    points = ends[:, :, None] + np.array(strides_px, np.float32)[:, None, None, None] * PATHS
    paths = points.reshape(-1, *PATHS.shape[1:])
    colours = cv2.remap(picture, paths, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    change = colours - colours[:, :1]
    distance = np.sqrt(np.einsum("ijc,ijc->ij", change, change))
    broad, steepest = ((distance[:, span:] - distance[:, :-span]).max(1) / span for span in (REACH, 2))
    softness = (broad / np.maximum(steepest, 0.5)).reshape(-1, 2, 2).min(1)
    return Edges(softness, colours[:, -1].reshape(-1, len(INWARDS), 3).mean(1))
