"""Parting items from deep shadows. Parts of a grey item look like shadow too, but shadows all fall one way."""

from collections.abc import Sequence
from itertools import chain, compress
from typing import NamedTuple

import cv2
import numpy as np

from edge.images import Image
from edge.vision.blob import Blob

from ..train.scenes.things import fill
from .colours import NEIGHBOURS

FLAT_LEVELS, EVEN = (
    8,
    0.8,
)  # between neighbours in a shadow; and its darker parts over its lighter, unlike a round item's
PENUMBRA_PX = 2
LEAST_SHARE, ALONE = 0.05, 0.65  # of an outline
SAME_WAY, ASIDE = 0.6, 0.1  # the mean of their directions; and how far one lies that way, in widths of its outline
FEWEST = 5


class Cast(NamedTuple):
    """The usual shadow of a class."""

    depth: float  # the share of the light that it takes
    length_px: float

    @classmethod
    def of(cls, pictures: Sequence[tuple[Image, list[Blob]]], shadows: Sequence[Image]) -> "Cast | None":
        if not (shaded := [(*each, mask > 0) for each, mask in zip(pictures, shadows, strict=True) if mask.any()]):
            return None
        depths = [1 - np.median(picture[mask]) / max(1, np.median(picture)) for picture, _, mask in shaded]
        lengths = [mask.sum() / sum(np.sqrt(blob.area_px) for blob in blobs) for _, blobs, mask in shaded]
        return cls(float(np.median(depths)), float(np.quantile(lengths, 0.75)))


class _Shade(NamedTuple):
    """A patch of it within an outline."""

    contour: np.ndarray
    share: float
    offset: np.ndarray  # from the outline's middle, in its widths


def flat_shade(picture: Image, shaded: Image) -> Image:
    """The grey of the smooth parts of `shaded`, a mask of what has the colour of the belt in the shade; elsewhere 0."""
    grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    smooth = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, NEIGHBOURS) < FLAT_LEVELS
    return grey * cv2.morphologyEx(shaded & smooth, cv2.MORPH_OPEN, NEIGHBOURS)


def without_shadows(pictures: Sequence[tuple[Image, list[Blob]]]) -> list[tuple[list[Blob], Image]]:
    """From each picture's `flat_shade` and outlines, those outlines trimmed, and a mask of what was trimmed off.

    Where shadows are cast, an outline that is mostly shade is one of them.
    """
    patches = [[_shades_in(shade, blob) for blob in blobs] for shade, blobs in pictures]
    if (way := _way([each for picture in patches for each in picture if each])) is None:
        return [(blobs, np.zeros_like(shade)) for shade, blobs in pictures]
    results = []
    for (shade, blobs), found in zip(pictures, patches, strict=True):
        shadows = np.zeros_like(shade)
        for patch in chain(*found):
            if patch.share > ALONE or patch.offset @ way > ASIDE:
                cv2.fillPoly(shadows, [patch.contour], 1)
        shadows = cv2.dilate(shadows, NEIGHBOURS, iterations=PENUMBRA_PX)
        items = compress(blobs, [not each or each[0].share <= ALONE for each in found])
        results.append(([_trimmed(blob, shadows) for blob in items], shadows))
    return results


def _way(outlines: list[list[_Shade]]) -> np.ndarray | None:
    """That the shadows fall, if there are any. A product that is all smooth and grey can't be told from them."""
    if len(outlines) < FEWEST or np.median([sum(patch.share for patch in each) for each in outlines]) > ALONE:
        return None
    way = np.mean([first.offset / max(ASIDE, np.hypot(*first.offset)) for first, *_ in outlines], axis=0)
    return way if np.hypot(*way) > SAME_WAY else None


def _window(mask: Image, blob: Blob) -> tuple[Image, Image, tuple[int, int]]:
    """That part of the mask, the blob filled in it, and its corner."""
    x, y, width, height = cv2.boundingRect(blob.outline)
    window = mask[y : y + height, x : x + width]
    return window, fill(np.zeros_like(window), blob.outline - (x, y), 1), (x, y)


def _shades_in(shade: Image, blob: Blob) -> list[_Shade]:
    """The largest first."""
    window, inside, corner = _window(shade, blob)
    found = []
    for contour in cv2.findContours(window * inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=corner)[0]:
        if (share := cv2.contourArea(contour) / blob.area_px) > LEAST_SHARE:
            greys = window * cv2.fillPoly(np.zeros_like(window), [contour - corner], 1)
            darker, lighter = np.percentile(greys[greys > 0], (20, 80))
            if darker > EVEN * lighter:
                found.append(_Shade(contour, share, (contour[:, 0].mean(0) - blob.middle) / blob.width_px))
    return sorted(found, key=lambda patch: -patch.share)


def _trimmed(blob: Blob, shadows: Image) -> Blob:
    window, inside, corner = _window(shadows, blob)
    if not (window & inside).any():
        return blob
    # The opening takes off the shadow's soft edge, which is left as a ring.
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(blob.width_px / 4) | 1,) * 2)
    rest = cv2.morphologyEx(inside & (1 - window), cv2.MORPH_OPEN, disc, borderValue=0)
    parts = cv2.findContours(rest, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=corner)[0]
    return Blob.around(max(parts, key=len)[:, 0].astype(np.float32) + 0.5, 1) if parts else blob
