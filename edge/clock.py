"""Line time: seconds since the first capture. The wall clock is for reports only, since it can jump."""

import time
from collections.abc import Callable
from datetime import datetime, timezone


class Clock:
    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        self.origin_s = time.monotonic()

    def now_s(self) -> float:
        return time.monotonic() - self.origin_s

    def wait_until(self, at_s: float) -> None:
        time.sleep(max(0, at_s - self.now_s()))

    def epoch_s(self, at_s: float) -> float:
        return time.time() + at_s - self.now_s()


class VirtualClock(Clock):
    """Stands still until it is waited on, and then takes no time."""

    def __init__(self) -> None:
        super().__init__()
        self.time_s = 0.0
        self.on_wait: Callable[[float], None] = lambda until_s: None  # does what falls due by then
        self._started_epoch_s = time.time()

    def now_s(self) -> float:
        return self.time_s

    def wait_until(self, at_s: float) -> None:
        self.on_wait(at_s)
        self.time_s = at_s

    def epoch_s(self, at_s: float) -> float:
        return self._started_epoch_s + at_s


def utc_text(epoch_s: float) -> str:
    return datetime.fromtimestamp(epoch_s, timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
