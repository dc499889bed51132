"""Following items that roll or slide from view to view, to count each once and decide it from all of them."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import Cause
from .counting import ItemCounter
from .geometry import Geometry
from .item import Item
from .trouble import Trouble

Scores = NDArray[np.float32]

REACH = 0.8  # of its length: how far an item may be from where it was expected
SLIP = 0.3  # of the belt's travel, on top of that, until its own motion is known
SHOWN_IN = 0.2  # of its views: a mark that fewer show is the model's own noise
CHECKED = 24  # items
ASTRAY = Cause(
    "items_untracked",
    "items can't be followed through the picture; check belt.speed_mm_s and the camera's travel, mm_per_px and fps",
)


class Track(NamedTuple):
    sightings: tuple[Item, ...]
    scores: tuple[Scores, ...]  # by `judge`, of the latest ones
    judge: object
    seen_mm: float  # the belt's travel at the latest
    drift: complex = 0j  # along and across, for each millimetre of that travel
    decided: bool = False

    def place_at(self, travel_mm: float) -> complex:
        return _place(self.sightings[-1]) + self.drift * (travel_mm - self.seen_mm)


def counter_for(geometry: Geometry) -> ItemCounter:
    return Tracker(geometry) if geometry.rolling else ItemCounter(geometry)


class Tracker(ItemCounter):
    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        self._longest_mm = geometry.max_length_mm
        self._tracks: list[Track] = []
        self._matches: dict[int, int] = {}  # from a sighting's id to its track
        self._travel_mm, self._last = 0.0, False
        self._astray: tuple[bool, ...] = ()

    def claim(self, sightings: list[Item], start_mm: float, end_mm: float, *, last: bool = False) -> list[int]:
        """Every sighting that is worth a look, new or not."""
        for item in sightings:
            item.cut = not start_mm + self._edge_mm < _head_mm(item) < end_mm - self._edge_mm - item.span_along_mm
        wanted = [
            i
            for i, item in enumerate(sightings)
            if not item.cut
            or item.span_along_mm > self._longest_mm
            or (last and item.along_mm > (start_mm + end_mm) / 2)
        ]
        self._travel_mm, self._last = start_mm, last
        self._tracks = [t for t in self._tracks if not t.decided or t.place_at(start_mm).real > start_mm]
        self._matches = self._match([sightings[i] for i in wanted])
        return [
            i for i in wanted if (at := self._matches.get(id(sightings[i]))) is None or not self._tracks[at].decided
        ]

    def is_new(self, item: Item) -> bool:
        return id(item) not in self._matches

    def settle(
        self, items: list[Item], scores: Scores, judge: object, any_view: NDArray[np.bool_]
    ) -> tuple[list[Item], Scores]:
        """Those that are about to leave the picture, with what their views together say."""
        tracks, travel_mm = list(self._tracks), self._travel_mm
        for item, row in zip(items, scores, strict=True):
            if (at := self._matches.get(id(item))) is None:
                tracks.append(Track((item,), (row,), judge, travel_mm))
                continue
            old = tracks[at]
            drift = (_place(item) - _place(old.sightings[-1])) / max(travel_mm - old.seen_mm, self._step_mm / 2)
            rows = (*old.scores, row) if old.judge is judge else (row,)
            tracks[at] = Track(
                (*old.sightings, item), rows, judge, travel_mm, (drift + old.drift) / (1 + bool(old.drift))
            )
        due = []
        for at, track in enumerate(tracks):
            head_mm = track.place_at(travel_mm).real - track.sightings[-1].span_along_mm / 2
            if not track.decided and (self._last or head_mm < travel_mm + self._edge_mm + (1 + SLIP) * self._step_mm):
                tracks[at] = track._replace(decided=True)
                due.append(track)
        self._tracks = tracks
        due.sort(key=lambda track: track.place_at(travel_mm).real)
        # What another pack made of an item means nothing under this one.
        self._check(due)
        rows_due = [
            combined(np.array(t.scores), any_view) if t.judge is judge else np.zeros(len(any_view)) for t in due
        ]
        return [self._item(track) for track in due], np.array(rows_due, np.float32).reshape(-1, len(any_view))

    def _check(self, due: list[Track]) -> None:
        """With a wrong speed, scale or direction, each view starts new tracks, or all drift one way."""
        astray = [len(track.sightings) < 2 or abs(track.drift.real) > SLIP for track in due]
        self._astray = (*self._astray, *astray)[-CHECKED:] if self._tracks else self._astray[1:]
        self.trouble = Trouble("belt_speed", ASTRAY) if sum(self._astray) > CHECKED / 2 else None

    def _match(self, items: list[Item]) -> dict[int, int]:
        """One to one, nearest first."""
        if not items or not self._tracks:
            return {}
        expected = np.array([track.place_at(self._travel_mm) for track in self._tracks])
        reaches_mm = [
            REACH * max(track.sightings[-1].span_along_mm, track.sightings[-1].span_across_mm)
            + (0 if track.drift else SLIP * (self._travel_mm - track.seen_mm))
            for track in self._tracks
        ]
        gaps = np.abs(np.array([_place(item) for item in items])[:, None] - expected) / reaches_mm
        matches: dict[int, int] = {}
        taken = set()
        for i, at in sorted(np.argwhere(gaps < 1).tolist(), key=lambda pair: gaps[pair[0], pair[1]]):
            if id(items[i]) not in matches and at not in taken:
                matches[id(items[i])] = at
                taken.add(at)
        return matches

    def _item(self, track: Track) -> Item:
        """At its latest place, with its middling size, and in doubt if most of its views were."""
        sightings, place = track.sightings, track.place_at(self._travel_mm)
        usual = sorted(sightings, key=lambda item: item.area_mm2)[len(sightings) // 2]
        reason = Counter(item.reason for item in reversed(sightings)).most_common(1)[0][0]
        item = replace(sightings[-1], along_mm=place.real, across_mm=place.imag, reason=reason, sightings=sightings)
        item.length_mm, item.width_mm, item.area_mm2 = usual.length_mm, usual.width_mm, usual.area_mm2
        if track.seen_mm != self._travel_mm:
            item.blob = None  # it is not in the latest picture
        return item


def combined(scores: Scores, any_view: NDArray[np.bool_]) -> Scores:
    """One item's scores from those of its views. A label in `any_view` need show in only a few."""
    showing = scores[np.argsort(-scores[:, any_view].sum(1))[: math.ceil(SHOWN_IN * len(scores))]].mean(0)
    return showing if showing[any_view].sum() > showing[~any_view].sum() else scores.mean(0)


def _place(item: Item) -> complex:
    return complex(item.along_mm, item.across_mm)


def _head_mm(item: Item) -> float:
    return item.along_mm - item.span_along_mm / 2
