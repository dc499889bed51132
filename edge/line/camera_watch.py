"""Watching one camera: which belt it has not seen, and why."""

from ..capture.views import Health
from ..errors import Cause
from ..sorting.coverage import Coverage, Gap
from ..sorting.trouble import Trouble
from .alarms import Alarms
from .feed import Feed
from .inspections import Failed

DOWN_S = 1.0  # of nothing but bad frames is a fault, even while the belt stands


class CameraWatch:
    def __init__(self, feed: Feed, camera: int, coverage: Coverage, alarms: Alarms) -> None:
        self.coverage = coverage
        self.trouble: Failed | None = None  # why the latest frame or view was lost
        self.findings: list[Trouble] = []  # in the latest picture, which on a slow belt may be seconds old
        self._feed, self._alarms, self._name = feed, alarms, "second camera: " if camera else ""
        self._bad_since_s: float | None = None

    def checked(self, health: Health, now_s: float) -> None:
        if health.motion:
            self.report(health.motion)
        if not health.problem:
            self._bad_since_s = None
            return
        self.trouble = Failed("camera", health.problem)
        if self._bad_since_s is None:
            self._bad_since_s = now_s

    def report(self, trouble: Trouble) -> None:
        self._alarms.report(trouble.code, self._named(trouble.message), fault=trouble.fault)

    def blind(self, now_s: float) -> bool:
        return self._down(now_s) or self.coverage.open_gap is not None

    def keep_alarms(self, now_s: float) -> None:
        for trouble in self.findings:
            self.report(trouble)
        if self._down(now_s) and self.trouble:
            self._alarms.report("camera", self._named(self.trouble.message), fault=True)
        if self.coverage.open_gap:
            self.alarm(self.coverage.open_gap)

    def alarm(self, gap: Gap) -> str:
        """Returns the alarm's code."""
        cause = self.trouble
        if not cause and (self._feed.busy_since_s is not None or self._feed.dropped_views):
            cause = Failed("inference", "inference has hung or is too slow for this belt")
        cause = cause or Failed(
            "camera", Cause("camera_slow", "frames are missing; check the camera's cable and its frame rate")
        )
        self._alarms.report(cause.code, self._named(cause.message, "belt went unseen: "), fault=not gap.short)
        return cause.code

    def _named(self, message: str, lead: str = "") -> str:
        if not isinstance(message, Cause):
            return self._name + lead + message
        return Cause(message.code, self._name + lead + message, **message.values)

    def _down(self, now_s: float) -> bool:
        return self._bad_since_s is not None and now_s - self._bad_since_s > DOWN_S
