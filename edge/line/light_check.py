"""Watching the lamp and the window. The belt says how the light has changed, and the items must confirm it."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..capture.views import View
from ..errors import Cause
from ..images import Image
from ..sorting.trouble import Trouble
from ..vision.backdrop import Floats
from ..vision.lighting import CLIPPED, LANES, ROWS, GreyCard, Light, is_blank, sample

LASTS_S = 0.7  # what passes sooner is flicker, a splice or a hand
JUDGE_EVERY_S, BLANK_EVERY_S = 0.15, 0.25
ITEMS, ENOUGH_ITEMS = 31, 5
# Logarithms of gains: what a model takes in its stride, and what is too much to put right.
HARMLESS, DIMMEST, BRIGHTEST, WORST_CAST = 0.1, math.log(0.4), math.log(1.45), math.log(2)
TINT = 1.45
DARK_LEVEL, DARK_ITEMS = 105, 10  # a well-lit picture is not darker throughout for so many items running
MISTED_CLEARNESS = 0.75
GREY = 0.25  # the most by which a colourless picture's channels differ, as a share
HIDDEN_SHARE, UNSEEN_ITEMS, PATCH = 0.4, 8, np.ones((3, 3), np.uint8)
COVERED = Trouble("lens", Cause("lens_covered", "the camera sees no belt; uncover the lens, and clean the window"))
HIDDEN = Trouble("lens", Cause("lens_hidden", "part of the belt is hidden; clear the view, and clean the window"))
MISTED = Trouble("lens", Cause("lens_misted", "the window has misted over; wipe it, and keep it warm or dry"))
DARK = Trouble("light", Cause("too_dark", "the picture is too dark; check the lamp, and clean the window"))
BRIGHT = Trouble("light", Cause("too_bright", "the picture is too bright; shade the belt, or shorten the exposure"))
CAST = Trouble("light", Cause("colour_cast", "the light's colour has changed; check the lamp, and shade the belt"))


class LitView(NamedTuple):
    view: View  # as it would be in the usual light
    filmed: Image
    samples: Image  # of that
    light: Light


class LightCheck:
    def __init__(self, sideways: bool, max_clipped: float) -> None:
        self.trouble: Trouble | None = None
        self._sideways, self._max_clipped = sideways, max_clipped
        self._product = ""
        self._forget()

    def forgive(self) -> None:
        """The operator vouches for the picture as it now is, unless it shows nothing."""
        if self.trouble and not self._blank:
            self._forget()

    def is_steady(self, lit: LitView) -> bool:
        """Whether judging this view will leave the next to be prepared as it would be now."""
        settled = self._proven and not self._since_s and not self._correction.any()
        return settled and max(abs(math.log(gain)) for gain in lit.light.gains.tolist()) <= HARMLESS

    def _forget(self) -> None:
        """Take the next picture's light as the usual."""
        self._card: GreyCard | None = None
        self._proven = False  # items have been seen by the card's light, and nothing was wrong
        self._correction = np.zeros(3, np.float32)
        self._usual: list[Floats] = []
        self._usual_colour: Floats | None = None
        # Logarithms of each item's colour as filmed, and of the belt's gains then.
        self._items: deque[tuple[Floats, Floats]] = deque(maxlen=ITEMS)
        self._belt_changed = False  # and not the light
        self._since_s: dict[Trouble, float] = {}
        self._blank, self._blank_s = False, -math.inf
        self._bare_s: NDArray[np.float64] | None = None  # when each sample last showed the belt
        self._unseen = 0.0  # things that would have been seen where it no longer shows
        self._clear_s = self._judged_s = -math.inf
        self._dark_items = 0
        self._clipped: deque[bool] = deque(maxlen=ITEMS)

    def prepare(self, view: View) -> LitView:
        samples, picture = sample(view.picture, self._sideways), view.picture
        self._card = self._card or GreyCard(samples)
        light = self._card.read(samples)
        if not self._proven and not self._blank and _differs(light) and not is_blank(picture):
            self._card = GreyCard(samples)  # a lamp may still be warming up
            light = self._card.read(samples)
        # Mist and dust add to a dark channel, and dividing that away would flatten the items.
        gains = [min(max(gain, light.level / TINT), light.level * TINT) for gain in light.gains.tolist()]
        if self._correction.any() and not view.glance:
            applied = np.exp(self._correction)
            gains, picture = (gains / applied).tolist(), _divided(picture, applied)
        corrected = replace(view, picture=picture, gains=gains)
        return LitView(corrected, view.picture, samples, light)

    def glance(self, lit: LitView) -> None:
        """In place of `judge`, for a view in which nothing is looked for."""
        self.judge(lit, self._product, None, [])

    def judge(self, lit: LitView, product: str, colours: Floats | None, places: list[tuple[float, float]]) -> None:
        """`colours` are some of the items', and `places` all the things', in 0..1 across and along."""
        at_s, filmed, self._samples, self._light = lit.view.capture_s, lit.filmed, lit.samples, lit.light
        if product != self._product:
            self._product, self._usual, self._usual_colour = product, [], None
            self._items.clear()
        if places:
            self._blank = False
        elif at_s - self._blank_s >= BLANK_EVERY_S:
            self._blank, self._blank_s = is_blank(filmed), at_s
        if colours is None and not self._since_s and at_s - self._judged_s < JUDGE_EVERY_S:
            self._is_hidden(at_s, places)
            return
        self._judged_s = at_s
        if colours is not None:
            self._hear_items(colours)
        trouble = self._what_is_wrong(at_s, places)
        self._since_s = {trouble: self._since_s.get(trouble, at_s)} if trouble else {}
        if not trouble or at_s - self._since_s[trouble] >= LASTS_S:
            self.trouble = trouble
        self._proven = self._proven or (colours is not None and not trouble)

    def _hear_items(self, colours: Floats) -> None:
        filmed, belt = np.log(colours + 1) + self._correction, np.log(self._light.gains)
        self._items.extend((colour, belt) for colour in filmed)
        if len(self._usual) < 2 * ITEMS and np.abs(belt - self._correction).max() < HARMLESS:
            self._usual += list(filmed - self._correction)
            self._usual_colour = None
        # The correction changes little from view to view, and mostly there is none.
        if len(self._usual) >= ENOUGH_ITEMS and (self._correction.any() or np.abs(belt).max() > HARMLESS):
            self._confirm()
        else:
            self._belt_changed = False
        peaks = (colours * np.exp(self._correction)).max(1)
        # A lamp that was seen to dim is corrected for, and has its own limit.
        dark = max(peaks.max(), self._samples.max()) < DARK_LEVEL * min(1, float(self._light.gains.max()))
        self._dark_items = self._dark_items + len(colours) if dark else 0
        self._clipped.extend((peaks > CLIPPED).tolist())

    def _confirm(self) -> None:
        """A belt gets wet or dusty and a batch may be darker, but only the light changes both alike."""
        if self._usual_colour is None:
            self._usual_colour = np.median(self._usual, axis=0)
        items, belt = np.median(self._items, axis=0)
        items -= self._usual_colour
        agreed = np.where(items * belt > belt**2 / 2, belt, np.median([np.zeros(3), items, belt], axis=0))
        self._correction = agreed * (np.abs(agreed).max() > HARMLESS)
        self._belt_changed = bool(np.abs(belt - agreed).max() > np.abs(agreed).max() + HARMLESS)

    def _what_is_wrong(self, at_s: float, places: list[tuple[float, float]]) -> Trouble | None:
        gains = self._light.gains.tolist()
        low, high = math.log(min(gains)), math.log(max(gains))
        if self._blank and (_differs(self._light) or (not self._proven and _is_grey(self._samples))):
            return BRIGHT if self._samples.mean() > CLIPPED else COVERED
        if (self._dark_items >= DARK_ITEMS and self._samples.max() < DARK_LEVEL) or (
            high < DIMMEST and not self._belt_changed
        ):
            return DARK
        if (
            sum(self._clipped) > self._max_clipped * max(len(self._clipped), ITEMS / 2)
            and self._samples.max() > CLIPPED
        ):
            return BRIGHT
        if low > BRIGHTEST and not self._belt_changed:
            if not places and self._samples.mean() > CLIPPED:
                return BRIGHT
            if self._correction.min() > BRIGHTEST and not any(self._clipped):  # a poor lamp has been put right
                self._forget()
                return None
        if self._correction.any() and np.ptp(self._correction) > WORST_CAST:
            return CAST
        if at_s - self._clear_s >= BLANK_EVERY_S and self._card:
            if self._card.clearness(self._samples, self._light.bare) < MISTED_CLEARNESS:
                return MISTED
            self._clear_s = at_s
        return HIDDEN if self._is_hidden(at_s, places) else None

    def _is_hidden(self, at_s: float, places: list[tuple[float, float]]) -> bool:
        """Whether a patch has stopped showing the belt. A wet streak has too, but items are still seen on it."""
        if self._bare_s is None:
            self._bare_s = np.full(len(self._light.bare), at_s)
        self._bare_s[self._light.bare] = at_s
        if np.count_nonzero(hidden := self._bare_s < at_s - LASTS_S / 2) < PATCH.size:
            self._unseen = 0
            return False
        patch = cv2.morphologyEx(hidden.astype(np.uint8).reshape(ROWS, LANES), cv2.MORPH_OPEN, PATCH)
        share, inner = float(patch.mean()), cv2.erode(patch, PATCH)
        if not share or any(inner[int(along * ROWS), int(across * LANES)] for across, along in places):
            self._bare_s[:], self._unseen = at_s, 0
            return False
        self._unseen += len(places) * float(inner.mean())
        return share > HIDDEN_SHARE or self._unseen > UNSEEN_ITEMS


def _differs(light: Light) -> bool:
    gains, _, bare = light
    return bool(np.count_nonzero(bare) < 0.3 * len(bare) or gains.min() < 0.7 or gains.max() > 1.4)


def _is_grey(samples: Image) -> bool:
    colour = samples.mean((0, 1))
    return bool(np.ptp(colour) < GREY * colour.max() + 8)


def _divided(picture: Image, gains: Floats) -> Image:
    levels = (np.arange(256)[:, None] / gains).round().clip(0, 255).astype(np.uint8)
    return cv2.LUT(picture, levels[:, None])
