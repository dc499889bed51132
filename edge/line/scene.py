"""What one camera's views show to one pack: the things on the belt, and whether they can be vouched for."""

import math
from copy import copy
from typing import NamedTuple

import cv2

from ..capture.views import MOVED, View
from ..errors import Cause, EdgesortError
from ..images import Image
from ..packs.found import Found
from ..packs.learnt_belt import LearntBeltTask
from ..packs.task import Task
from ..settings import Checks
from ..sorting.geometry import Geometry
from ..sorting.item import Item
from ..sorting.trouble import Trouble
from ..vision.backdrop import Floats
from ..vision.belt_segmenter import BeltSegmenter
from ..vision.blob import Blob
from ..vision.boxes import share_within
from ..vision.edges import measure_edges
from ..vision.fixed import FixedParts
from ..vision.learnt_segmenter import LearntSegmenter
from ..vision.pattern import off_pattern
from ..vision.piles import Piles, is_whole_and_compact
from ..vision.shift import Marks, repeats
from .focus_check import FocusCheck
from .load_check import CRUMB_COVER, PATTERN_SHARE, Load, LoadCheck

FOREIGN = 0.35  # scores that sum to less say that a thing is not the product
OVERSIZE = 1.25  # times the pack's longest item: a pile, or not the product
HIDDEN = 0.35  # of an item's box, behind fixed parts: too much to judge the rest
SAMPLED = 6  # things in a view
GLANCED = 0.6  # the worth of a thing seen at a glance, since it may be seen at several
PATTERN_EVERY_S = 0.5
CALM_EVERY_S, STEADY_LIGHT = 0.25, 0.05  # while all is well, edges are measured no more often
FAMILIAR = 0.25  # of the picture has the colours of a learnt belt, even under a heavy load
STAINED_SHARE, SIDES = 0.01, 0.08  # of the picture; at its sides, what is fixed is the machine's own
STAIN = Cause("stain", "there is a stain on the window; clean it at the next stop")
STAINED = Cause("lens_stained", "stains on the window hide too much of the belt; clean it")


class Sight(NamedTuple):
    """What was known as a view was searched. The next may be searched before this one is vetted."""

    view: View
    places: list[tuple[float, float]]  # of all its things, in 0..1 across the belt and along the picture
    segmenter: BeltSegmenter | LearntSegmenter
    fixed: list[Blob]
    cover: float
    crumbs: float

    @property
    def is_other_belt(self) -> bool:
        return isinstance(self.segmenter, LearntSegmenter) and self.segmenter.familiar < FAMILIAR


class Scene:
    def __init__(self, task: Task, geometry: Geometry, checks: Checks, speed_mm_s: float, first: bool) -> None:
        """A pack has learnt only what the `first` camera sees."""
        self.colours: Floats | None = None  # of some of the latest view's items
        self._task, self._geometry, self._checks = task, geometry, checks
        shortest_px = geometry.min_length_mm / geometry.mm_per_px
        self._segmenter = (
            task.segmenter(geometry.mm_per_px, shortest_px, geometry.sideways)
            if first and isinstance(task, LearntBeltTask)
            else BeltSegmenter(shortest_px, sideways=geometry.sideways)
        )
        self._speed_mm_s, self._looked_mm = speed_mm_s, -math.inf
        self._fixed, self._piles = FixedParts(patterned=isinstance(self._segmenter, LearntSegmenter)), Piles()
        self._patterned, self._patterned_s = False, -math.inf
        self._stain: Trouble | None = None
        self._edges_s = 0.0
        self._focus, self._load = FocusCheck(checks.max_softness), LoadCheck(checks)

    def forgive(self) -> None:
        """Let the faults go that only good items could clear."""
        if self._focus.trouble or self._load.trouble:
            self._focus, self._load = FocusCheck(self._checks.max_softness), LoadCheck(self._checks)

    @property
    def troubles(self) -> list[Trouble]:
        """A blurred product is not known either, so the load is blamed last. An unread belt is no stain."""
        trouble = self._focus.trouble or self._load.trouble
        stain = None if trouble and trouble.code == "belt_unreadable" else self._stain
        return [each for each in (stain, trouble) if each]

    def find(self, view: View, min_score: float) -> tuple[Found, Sight]:
        picture, geometry, self._looked_mm = view.picture, self._geometry, view.start_mm
        self._fixed.look(picture)
        blobs = self._segmenter.find(picture, view.gains, self._fixed.showing)
        if view.elsewhere is not None and not view.repeat and any(self._fixed.take(blobs, picture, view.elsewhere)):
            blobs = self._segmenter.find(picture, view.gains, self._fixed.showing)
        (height, width, _), cover, parts = picture.shape, self._segmenter.cover, self._fixed.showing
        # A detector needs no plain belt.
        crumbs = 0 if self._task.gives_boxes else cover - sum(blob.area_px for blob in blobs) / (height * width)
        if self._task.gives_boxes and blobs and self._is_patterned(view):
            found, cover = self._find_on_pattern(picture, min_score), 0
        else:
            found = self._task.find(picture, blobs, min_score)
        if found.outlines is None and parts:
            loose = [all(share_within(box, part.box) < 1 - HIDDEN for part in parts) for box in found.boxes]
            found = found.only([i for i, is_loose in enumerate(loose) if is_loose])
        places = [((x1 + x2) / 2 / width, (y1 + y2) / 2 / height) for x1, y1, x2, y2 in found.boxes]
        places = [place[::-1] for place in places] if geometry.sideways else places
        return found, Sight(view, places, copy(self._segmenter), parts, cover, crumbs)

    def _find_on_pattern(self, picture: Image, min_score: float) -> Found:
        """A box on nothing but the pattern has a hole in it, not the product."""
        shortest_px = self._geometry.min_length_mm / self._geometry.mm_per_px
        blobs = off_pattern(picture, shortest_px, self._geometry.sideways)
        found = self._task.find(picture, [], min_score)
        if blobs is None or found.scores is None:
            return found
        found.scores[[not any(share_within(box, blob.box) for blob in blobs) for box in found.boxes]] = 0
        # Among the product, its own repeats would be taken for things.
        return found if found.scores.any() else found.with_strays([b for b in blobs if b.length_px >= shortest_px])

    def glance(self, view: View) -> None:
        """Where views are far apart in time, the lens must be checked between them, without the model."""
        geometry = self._geometry
        if not MOVED * geometry.view_mm < view.start_mm - self._looked_mm < math.inf or self._patterned:
            return
        self._looked_mm = view.start_mm
        blobs = [
            blob
            for blob in self._segmenter.find(view.picture, view.gains, self._fixed.showing)
            if blob.length_px * geometry.mm_per_px < geometry.max_length_mm and is_whole_and_compact(blob, view.picture)
        ]
        self._watch_edges(
            view,
            [(blob, False) for blob in blobs[:SAMPLED] if not self._segmenter.is_glare(view.picture, blob)],
            GLANCED,
        )

    def vet(self, sight: Sight, items: list[Item], scores: Floats, min_score: float, new: list[bool]) -> list[bool]:
        """Give the items their reasons for doubt, and say which lie on the belt. Only `new` ones are evidence."""
        view, parts, longest_mm = sight.view, sight.fixed, OVERSIZE * self._geometry.max_length_mm
        blobs: list[Blob] = [item.blob for item in items]
        self.colours, self._stain = None, _stain_in(sight)
        foreign = (scores.sum(1) < (1e-6 if self._task.gives_boxes else min(FOREIGN, min_score))).tolist()
        # Colour alone would also drop a reddish product from a red belt, so the model must agree.
        real = [not (odd and self._is_no_thing(sight, blob)) for blob, odd in zip(blobs, foreign, strict=True)]
        for item, odd in zip(items, foreign, strict=True):
            hidden = parts and sum(share_within(item.box_px, part.box) for part in parts) > HIDDEN
            reasons = {"oversize": item.length_mm > longest_mm, "cut": item.cut, "hidden": hidden, "foreign": odd}
            item.reason = next((reason for reason, holds in reasons.items() if holds), "")
        whole = [i for i, item in enumerate(items) if real[i] and item.reason in ("", "foreign")]
        if not self._task.gives_boxes:
            piled = self._piles.among([blobs[i] for i in whole], [not foreign[i] for i in whole])
            for i in (i for i, is_pile in zip(whole, piled, strict=True) if is_pile):
                items[i].reason = "pile"
        calm = self._focus.calm and max(abs(gain - 1) for gain in view.gains) < STEADY_LIGHT
        if not calm or not 0 <= view.capture_s - self._edges_s < CALM_EVERY_S:
            self._watch_edges(view, [(blobs[i], not foreign[i]) for i in whole if new[i]][:SAMPLED])
        self._watch_load(sight, [item for i, item in enumerate(items) if real[i] and new[i]])
        if view.doubted or sight.is_other_belt or self._focus.trouble or (self._stain and self._stain.fault):
            for item in items:
                item.reason = item.reason or "picture"
        return real

    def _is_no_thing(self, sight: Sight, blob: Blob) -> bool:
        """Glare is none, and nor is what moves beside the belt, or a stain that has only just landed."""
        view = sight.view
        if sight.segmenter.is_glare(view.picture, blob) or sight.segmenter.is_beside_belt(blob):
            return True
        try:
            return view.later is not None and self._fixed.take([blob], view.picture, view.later.load())[0]
        except EdgesortError:  # the viewer reports a bad frame
            return False

    def _watch_edges(self, view: View, things: list[tuple[Blob, bool]], worth: float = 1) -> None:
        if not things:
            return
        (height, width, _), spec, sideways = view.picture.shape, self._task.spec, self._geometry.sideways
        blobs, known = [blob for blob, _ in things], [is_known for _, is_known in things]
        # Blur that the model's own shrinking would hide does no harm.
        shown_px = [max(height, width) if self._task.gives_boxes else blob.length_px for blob in blobs]
        strides_px = [max(1, each / max(spec.width_px, spec.height_px) / 1.25) for each in shown_px]
        softness, colours = measure_edges(view.picture, blobs, strides_px)
        places = [(blob.middle[0] / width, blob.middle[1] / height) for blob in blobs]
        if sideways:
            softness, places = softness[:, ::-1], [(y, x) for x, y in places]
        self._focus.add(softness, places, known, worth)
        self.colours, self._edges_s = colours, view.capture_s

    def _watch_load(self, sight: Sight, items: list[Item]) -> None:
        geometry, view = self._geometry, sight.view
        things = [(item.along_mm / self._speed_mm_s, item.reason in ("foreign", "oversize")) for item in items]
        piled_mm2 = sum(item.area_mm2 for item in items if item.reason in ("pile", "oversize", "cut"))
        many_unknown = sum(unknown for _, unknown in things) > PATTERN_SHARE * len(things)
        suspect = not self._task.gives_boxes and (sight.crumbs > CRUMB_COVER or many_unknown)
        self._load.add(
            Load(
                from_s=view.start_mm / self._speed_mm_s,
                to_s=view.end_mm / self._speed_mm_s,
                cover=sight.cover,
                crumbs=sight.crumbs,
                piled=piled_mm2 / (geometry.width_mm * geometry.step_mm),
                things=things,
                patterned=suspect and self._is_patterned(view),
                contrast=None if self._task.gives_boxes else sight.segmenter.contrast,
                other_belt=sight.is_other_belt,
            )
        )

    def _is_patterned(self, view: View) -> bool:
        if isinstance(self._segmenter, LearntSegmenter):  # its pattern is no trouble
            return False
        if abs(view.capture_s - self._patterned_s) >= PATTERN_EVERY_S:
            sideways = self._geometry.sideways
            small = cv2.resize(view.picture, (200, 48) if sideways else (48, 200))
            self._patterned = repeats(Marks.of(cv2.transpose(small) if sideways else small))
            self._patterned_s = view.capture_s
        return self._patterned


def _stain_in(sight: Sight) -> Trouble | None:
    stains_px = sum(part.area_px for part in sight.fixed if not sight.segmenter.is_beside_belt(part, SIDES))
    if not stains_px or sight.is_other_belt:  # all of which is found as one thing that stays
        return None
    height, width, _ = sight.view.picture.shape
    if stains_px > STAINED_SHARE * height * width:
        return Trouble("lens", STAINED)
    return Trouble("stain", STAIN, fault=False)
