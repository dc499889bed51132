"""Following the belt in an area camera's pictures, from as few of them as will do."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from ..errors import Cause
from ..images import Image
from ..sorting.belt import Belt, Position
from ..sorting.follower import Follower
from ..sorting.geometry import Geometry
from ..sorting.speed_check import SpeedCheck, Stretch
from ..sorting.trouble import Trouble
from ..vision.fixed_marks import FixedMarks
from ..vision.shift import Marks, find_shift

STEADY_EVERY_S = 0.2  # or at each view, if they come sooner
WARY_EVERY_S, STANDING_EVERY_S = 0.015, 0.03
WARY_S = 0.15  # after a surprise
QUICKEST_STOP_S = 0.15  # from the set speed; it bounds the search
SURPRISE_ROWS, STILL_ROWS, MOVED_ROWS = 0.8, 0.15, 4
DOUBT_ROWS = 1.5  # what the last sliver of an item may be out by
RENEW = 0.2  # a picture is measured against until the belt has moved this share of it, so that errors don't add up
CHANGED = 0.03  # of the speed: more than one measurement is out by
LEFT_OVER = 0.2  # of fixed marks, by their mask
DEAD_STOP_LANES = 7  # with fewer marked, one item might be taken for another
LOST_S, RESTLESS_SHARE = 1.0, 0.002
BUSY = 10  # marks that can't be followed matter if there are this many times enough
UNSEEN_CHANGE = Cause(
    "belt_changed_unseen",
    "the belt's speed changed while nothing on it was in view, so items just before may have been missed; keep its "
    "speed steady, or fit an encoder",
)
UNFOLLOWED = Cause(
    "belt_unfollowed",
    "the belt's motion can't be seen, since the picture changes too much between frames; check that the camera is "
    "firm, film faster, or if items roll or slide, set belt.rolling",
)


class Reference(NamedTuple):
    thumbnail: Image | None  # while the belt is being lost, to say why
    all_marks: Marks
    marks: Marks  # but for the fixed ones
    position: Position
    landed: bool  # its marks appeared in an empty picture, further in than the belt could have brought them


class Motion:
    """Leads the belt through `follower` or, with none, checks it. While nothing shows, the last speed holds."""

    def __init__(
        self, geometry: Geometry, period_s: float, check: SpeedCheck, belt: Belt, follower: Follower | None
    ) -> None:
        self._geometry, self._period_s, self._check = geometry, period_s, check
        self._belt, self._follower = belt, follower
        length_px = geometry.min_length_mm / geometry.mm_per_px
        rows = min(geometry.view_px, max(96, min(240, round(8 * geometry.view_px / length_px))))
        self._size = max(32, min(96, round(1.25 * geometry.across_px / length_px))), rows
        self._row_mm = geometry.view_mm / rows
        self._close_s = 2.5 * max(period_s, STANDING_EVERY_S)  # over a longer time one item may be taken for another
        self._reference: Reference | None = None
        self._opening: Marks | None = None  # of the first picture, until something is seen to move
        self._fixed = FixedMarks()
        self._marks: Marks | None = None  # of the latest picture that was matched
        self._small: Image | None = None
        self._before = Position(0, 0, 0)  # what was believed before the latest change of the picture
        self._frame_s, self._jitter_s = -math.inf, 0.0
        self._tried_s, self._wary_until_s, self._lost_s = -math.inf, -math.inf, 0.0
        self._lost: Trouble | None = None
        self._unseen_change: Trouble | None = None
        self._seen_s, self._tracked = 0.0, False

    @property
    def trouble(self) -> Trouble | None:
        return self._lost or self._check.trouble or self._unseen_change

    @property
    def waiting(self) -> bool:
        """Nothing has moved yet. What is in view may be items on a belt that stands, or bolts beside one that runs."""
        return self._opening is not None

    def position(self, at_s: float) -> Position:
        return self._follower.latest.later(at_s) if self._follower else self._belt.position(at_s)

    def arrived(self, at_s: float) -> None:
        """Call it for each frame."""
        if self._follower:
            self._follower.known_s = at_s
        if (periods := (at_s - self._frame_s) / self._period_s) < 3:
            self._jitter_s += (abs(periods - round(periods)) * self._period_s - self._jitter_s) / 16
        self._frame_s = at_s

    def wants(self, at_s: float) -> bool:
        """Whether the frame taken at this time should be measured, since the next would be too late."""
        reference, since_s = self._reference, at_s - self._tried_s
        if since_s + self._period_s > STEADY_EVERY_S + 1e-6:
            return True
        if not reference or reference.marks.amount < 1:
            return False
        now = self.position(at_s)
        if at_s < self._wary_until_s and now.speed_mm_s:
            return since_s >= WARY_EVERY_S
        if at_s < self._wary_until_s or (self._follower and now.speed_mm_s < self._follower.start.speed_mm_s / 4):
            return since_s >= STANDING_EVERY_S
        rows = (now.travel_mm - reference.position.travel_mm) / self._row_mm
        return rows <= reference.marks.lasts_rows < rows + now.speed_mm_s * self._period_s / self._row_mm

    def measure(self, picture: Image, at_s: float) -> None:
        since_s, self._tried_s, self._unseen_change = at_s - self._tried_s, at_s, None
        if self._geometry.rolling:  # such items don't move as one, so their tracker checks the speed
            return
        if self._follower and since_s > 2 * max(STEADY_EVERY_S, self._period_s):  # the camera was blind
            self._follower.lost(DOUBT_ROWS * self._row_mm)
        if self._is_frozen(small := self._shrunk(picture), at_s):
            return
        expected, all_marks, reference = self.position(at_s), Marks.of(small), self._reference
        marks = self._fixed.removed_from(all_marks)
        rows = self._shift(reference, marks, expected) if reference else None
        if reference is None or rows is None:
            self._fixed.learn(all_marks)
            self._tracked = False
            self._missed(picture, marks := self._fixed.removed_from(all_marks), since_s)
            came_in_rows = expected.speed_mm_s * since_s / self._row_mm + MOVED_ROWS
            landed = reference is not None and reference.marks.amount < 1 and marks.reach(came_in_rows)
            self._reference = Reference(self._thumbnail(picture), all_marks, marks, self.position(at_s), landed)
            return
        moved, before, self._marks = abs(rows) > MOVED_ROWS, self._marks, all_marks
        # Items that roll or slide through a picture that stands are not on a belt that stands.
        restless = abs(rows) < 1 and before is not None and all_marks.changed_share(before) > RESTLESS_SHARE
        self._count_lost(since_s if restless else -since_s / 3, lambda: Trouble("belt_speed", UNFOLLOWED))
        stain = abs(rows) < STILL_ROWS and expected.speed_mm_s > 0 and self._may_be_fixed(reference)
        if moved or stain:
            self._fixed.add(reference.all_marks, all_marks)
        if stain or (moved and self.waiting):
            self._fixed.learn(all_marks)
        self._tracked = not stain
        if not stain:
            self._saw(reference.position, rows * self._row_mm, expected)
        if moved and self._opening is not None:
            self._begin(self._opening)
        elif not stain and not restless and self._follower and abs(rows) < RENEW * self._size[1]:
            self._reference = reference._replace(landed=False)
            return
        self._reference = Reference(None, all_marks, self._fixed.removed_from(all_marks), self.position(at_s), False)

    def _shrunk(self, picture: Image) -> Image:
        """Small, and turned so that items move towards row 0."""
        geometry = self._geometry
        lanes, rows = self._size
        # Across the belt, samples will do. Along it they would alias, and blunt the match.
        if geometry.sideways:
            strips = cv2.transpose(cv2.resize(picture, (geometry.view_px, lanes), interpolation=cv2.INTER_NEAREST))
        else:
            strips = cv2.resize(picture, (lanes, geometry.view_px), interpolation=cv2.INTER_NEAREST)
        small = cv2.resize(cv2.blur(strips, (1, round(len(strips) / rows) | 1)), self._size)
        return cv2.flip(small, 0) if geometry.travel in ("down", "right") else small

    def _is_frozen(self, small: Image, at_s: float) -> bool:
        """No belt stops dead and a sensor's noise never repeats, so at speed a repeated picture says nothing."""
        follower, again = self._follower, self._small is not None and np.array_equal(small, self._small)
        self._small = small
        if not follower or self.waiting:
            return False
        if not again:
            self._before = follower.latest
        elif self._before.speed_mm_s > follower.start.speed_mm_s / 2:
            follower.assume(self._before.later(at_s))
            return True
        return False

    def _may_be_fixed(self, reference: Reference) -> bool:
        """Marks that stand, and that were not seen to come and stop, are a stain or what its mask left over."""
        if not self._follower:  # an encoder has the benefit of the doubt
            return not self._tracked
        if self._follower.measured or self.waiting:
            return False
        return reference.landed or reference.marks.amount < LEFT_OVER * reference.all_marks.amount

    def _shift(self, reference: Reference, marks: Marks, expected: Position) -> float | None:
        if min(marks.amount, reference.marks.amount) < 1:
            return None
        rows = (expected.travel_mm - reference.position.travel_mm) / self._row_mm
        if self._follower and (measured := self._follower.measured):
            since_s = expected.at_s - measured.at_s
            reach_mm = self._follower.start.speed_mm_s * since_s * (0.1 + since_s / QUICKEST_STOP_S / 2)
            found = find_shift(reference.marks, marks, rows, 3 + (reach_mm + self._blur_mm(expected)) / self._row_mm)
            if found is None and (found := find_shift(reference.marks, marks, rows / 2, abs(rows) / 2 + 1)) is not None:
                return found if marks.lanes_above(len(marks.slopes) - abs(found)) >= DEAD_STOP_LANES else None
            return found
        if expected.at_s - reference.position.at_s > self._close_s:
            reach_rows = 3 + abs(rows) / 4
        else:
            reach_rows = 2 * self._size[1] if self._check.agreed else math.inf
        return find_shift(reference.marks, marks, rows, reach_rows)

    def _blur_mm(self, expected: Position) -> float:
        """How far off a steady belt may seem, since frames' times are not exact."""
        return 4 * self._jitter_s * abs(expected.speed_mm_s)

    def _saw(self, before: Position, moved_mm: float, expected: Position) -> None:
        follower, seen = self._follower, expected._replace(travel_mm=before.travel_mm + moved_mm)
        said_mm = expected.travel_mm - before.travel_mm
        allowed_mm = SURPRISE_ROWS * self._row_mm + self._blur_mm(expected)
        surprise = abs(moved_mm - said_mm) > allowed_mm + (0 if follower else CHANGED * abs(said_mm))
        if surprise:
            self._wary_until_s = seen.at_s + WARY_S
        if not follower:
            self._check.add(Stretch(seen.at_s - before.at_s, moved_mm, said_mm))
            return
        last = follower.measured or before
        follower.saw(before, seen, surprise=surprise, still_mm=STILL_ROWS * self._row_mm)
        blind_s, self._seen_s = last.at_s - self._seen_s, seen.at_s
        change = abs(follower.latest.speed_mm_s - expected.speed_mm_s) - CHANGED * expected.speed_mm_s
        if self._check.agreed and change * blind_s > self._geometry.min_length_mm:
            self._unseen_change = Trouble("belt_speed", UNSEEN_CHANGE, fault=False)
        if follower.latest.speed_mm_s:
            seconds = seen.at_s - last.at_s
            self._check.add(Stretch(seconds, seen.travel_mm - last.travel_mm, seconds * follower.start.speed_mm_s))
        else:
            self._check.stands()

    def _begin(self, opening: Marks) -> None:
        """If all that stood in the first picture still stands, it was fixed, and the belt ran empty until now."""
        assert self._follower
        if self._fixed.removed_from(opening).amount < max(1, opening.amount / 20):
            self._check.stands()
            self._follower.assume(self._follower.start.later(self._tried_s))
            self._wary_until_s = self._tried_s + self._close_s
        self._opening = None

    def _missed(self, picture: Image, marks: Marks, since_s: float) -> None:
        reference, follower = self._reference, self._follower
        if follower:
            follower.lost(DOUBT_ROWS * self._row_mm)
            if not reference and marks.amount >= 1:
                self._opening = marks
            elif (
                self._opening
                and self._opening.without(self._opening.shared_with(marks)).amount > self._opening.amount / 2
            ):
                self._opening = None
        if marks.amount >= 1:
            self._wary_until_s = self._tried_s + 1.5 * max(self._period_s, STANDING_EVERY_S)
        if not reference or min(marks.amount, reference.marks.amount) < BUSY:
            self._lost, self._lost_s = None, 0
        elif since_s <= self._close_s:
            self._count_lost(since_s, lambda: self._why_lost(reference.thumbnail, self._thumbnail(picture)))

    def _count_lost(self, seconds: float, why: Callable[[], Trouble]) -> None:
        self._lost_s = min(max(0, self._lost_s + seconds), LOST_S)
        if self._lost_s == LOST_S:
            self._lost = self._lost or why()
        elif not self._lost_s:
            self._lost = None

    def _thumbnail(self, picture: Image) -> Image | None:
        return cv2.resize(picture, (160, 160)) if self._lost_s else None

    def _why_lost(self, before: Image | None, after: Image | None) -> Trouble:
        if before is None or after is None:
            return Trouble("belt_speed", UNFOLLOWED)
        sideways = self._geometry.sideways
        first, second = (Marks.of(small if sideways else cv2.transpose(small)) for small in (before, after))
        if (rows := find_shift(first, second, 0, math.inf)) and abs(rows) > 1:
            return self._check.wrong_way((("right", "left"), ("down", "up"))[sideways][rows > 0])
        return Trouble("belt_speed", UNFOLLOWED)
