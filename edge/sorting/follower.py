"""From places at which the belt was seen to its speed."""

from collections import deque

from .belt import FollowedBelt, Position

SPEED_OVER_S, EXACT_S = 0.3, 0.1


class Follower:
    """Averages the speed while the belt is steady, and starts afresh when it is not where it should be."""

    def __init__(self, belt: FollowedBelt) -> None:
        self.start = self.latest = belt.position(0)
        self.known_s = 0.0  # the time of the newest frame: what is learnt now can't change what was done before
        self._belt, self._exact_mm_s = belt, self.start.speed_mm_s
        self._steady: deque[Position] = deque()  # the latest measurements that lie on one straight line

    @property
    def measured(self) -> Position | None:
        """The latest measurement, unless the belt has been lost from sight since."""
        return self._steady[-1] if self._steady else None

    def saw(self, before: Position, seen: Position, *, surprise: bool, still_mm: float) -> None:
        """`seen` was measured from `before`. The belt stands if it has moved less than `still_mm`."""
        steady = self._steady
        if not steady:
            steady.append(before)
        while len(steady) > 1 and (surprise or seen.at_s - steady[1].at_s >= SPEED_OVER_S):
            steady.popleft()
        steady.append(seen)
        moved_mm, seconds = seen.travel_mm - steady[0].travel_mm, max(seen.at_s - steady[0].at_s, 1e-6)
        if seconds >= EXACT_S:
            self._exact_mm_s = moved_mm / seconds
        if abs(moved_mm) >= still_mm:
            self._publish(seen._replace(speed_mm_s=moved_mm / seconds))
        elif self.latest.speed_mm_s or abs(seen.travel_mm - self.latest.travel_mm) >= still_mm:
            self._publish(seen._replace(speed_mm_s=0))

    def lost(self, doubt_mm: float) -> None:
        """The last speed holds, perhaps for long. So one from a short while must differ by more than `doubt_mm`."""
        seconds = self._steady[-1].at_s - self._steady[0].at_s if self._steady else EXACT_S
        if (
            seconds < EXACT_S
            and self.latest.speed_mm_s
            and abs(self.latest.speed_mm_s - self._exact_mm_s) * seconds < doubt_mm
        ):
            self._publish(self.latest._replace(speed_mm_s=self._exact_mm_s))
        self._steady.clear()

    def assume(self, position: Position) -> None:
        self._steady.clear()
        self._publish(position)

    def _publish(self, position: Position) -> None:
        self.latest = position
        self._belt.add(self.known_s, position._replace(speed_mm_s=max(0, position.speed_mm_s)))
