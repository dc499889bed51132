"""Foreign things in a real item's place.

If they lay only on drawn belts, a model would take whatever has the real belt's rim and shadow for the product.
"""

import cv2
import numpy as np
from numpy.random import Generator

from edge.images import Image
from edge.vision.fit import BLANK_BGR, CUTOUT_RIM

from .scenes.canvas import Canvas, Lighting, placement
from .scenes.foreign import draw_foreign
from .scenes.things import Thing

LIKE_COLOUR = 0.3  # of them; a stone may have the colour of a shell


def impostor(rng: Generator, cutout: Image) -> Image:
    """The cutout, with its item painted over."""
    shown = (cutout != BLANK_BGR).any(2).view(np.uint8)
    inside = cv2.erode(shown, CUTOUT_RIM)
    if not (contours := cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]):
        return np.full_like(cutout, BLANK_BGR)
    outline, colour = max(contours, key=len)[:, 0].astype(np.float32) + 0.5, None
    if rng.random() < LIKE_COLOUR:
        colour = Thing(cutout, outline).colour * np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.05, 3))
    thing = draw_foreign(rng, outline, colour)
    thing = thing._replace(pixels=cv2.GaussianBlur(thing.pixels, (0, 0), rng.uniform(0.3, 1.3)))
    scale = rng.uniform(1, 1.06) * (np.ptp(outline, axis=0).max() + 1) / max(1, np.ptp(thing.outline, axis=0).max())
    canvas = Canvas(cutout.copy(), Lighting(edge_px=rng.uniform(0.4, 0.9)))
    canvas.paste(thing, placement(thing.outline.mean(0), outline.mean(0), scale, 0, False))
    return cv2.copyTo(canvas.pixels, shown, cutout.copy())
