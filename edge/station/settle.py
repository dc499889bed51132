"""Telling when something new has come to rest under the camera."""

import cv2
import numpy as np

from ..images import Image

CELLS = (64, 48)  # each averages away the sensor's noise
CHANGED_LEVELS = 14  # of 255, in any channel
MOVING_SHARE, NEW_SHARE = 0.001, 0.003  # of the cells


def _glance(picture: Image) -> Image:
    step = max(1, picture.shape[1] // (4 * CELLS[0]))
    return cv2.resize(picture[::step, ::step], CELLS, interpolation=cv2.INTER_AREA)


def _changed_share(these: Image, those: Image) -> float:
    return float(np.mean(cv2.absdiff(these, those).max(2) > CHANGED_LEVELS))


def look_alike(these: Image, those: Image) -> bool:
    """As a picture and its copy do, or two of a scene that nobody touched."""
    return _changed_share(_glance(these), _glance(those)) == 0


class Settling:
    """The first scene is not new, so a restart does not count an item again; nor is one that a hand passed over."""

    def __init__(self, settle_s: float) -> None:
        self._settle_s = settle_s
        self._known: Image | None = None
        self._still: Image | None = None
        self._still_since_s = 0.0

    def know(self, picture: Image) -> None:
        """This scene has been graded."""
        self._known = _glance(picture)

    def is_new(self, picture: Image, at_s: float) -> bool:
        """True once for each scene, when it has been still for long enough."""
        scene = _glance(picture)
        if self._still is None or _changed_share(scene, self._still) > MOVING_SHARE:
            self._still, self._still_since_s = scene, at_s
        if at_s - self._still_since_s < self._settle_s:
            return False
        # Both follow the scene from here, so that daylight's slow drift is never an item.
        known, self._known, self._still = self._known, scene, scene
        return known is not None and _changed_share(scene, known) > NEW_SHARE
