"""A new pack that judges some of the line's views on a thread of its own. Nothing that it decides is acted on."""

import logging
import queue
import statistics
import threading
import time
from collections import deque
from copy import copy

from ..capture.views import View
from ..line.inspector import Inspector
from ..sorting.counting import ItemCounter
from ..sorting.item import Item
from .comparison import RIDES_ON, Comparison

log = logging.getLogger(__name__)

REST = 3  # times as long as it worked, so that the line keeps most of the machine
HUNG_S = 10.0  # on one view
TIMED_VIEWS = 15


class Shadow:
    def __init__(self, old: Inspector, new: Inspector, needed_s: float) -> None:
        """`needed_s` counts only seconds with items, since an empty belt asks nothing of a pack."""
        self.comparison = Comparison(old.geometries[0].min_length_mm, new.geometries[0].min_length_mm)
        self.agreed = self.differs = False
        self._old, self._new, self._needed_s = old, new, needed_s
        self._failure: str | None = None
        self._busy_since_s: float | None = None
        self._took_s: deque[float] = deque(maxlen=TIMED_VIEWS)
        self._offered_s: deque[float] = deque(maxlen=10 * TIMED_VIEWS)  # when the latest views were captured
        self._seconds: set[int] = set()
        self._free = False
        self._closing = threading.Event()
        self._inbox: queue.SimpleQueue[tuple[int, View, ItemCounter, list[Item]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="shadow", daemon=True)
        self._thread.start()

    @property
    def failure(self) -> str | None:
        busy_s = self._busy_since_s
        return "it hung" if busy_s is not None and time.monotonic() - busy_s > HUNG_S else self._failure

    def offer(self, camera: int, view: View, counter: ItemCounter, items: list[Item]) -> None:
        """Called on the line's vision thread. A view that comes while the shadow works or rests is passed over."""
        self._offered_s.append(view.capture_s)
        if self._free and not view.repeat:
            self._free = False
            self._inbox.put((camera, view, copy(counter), [copy(item) for item in items]))

    def close(self, wait_s: float) -> bool:
        """Whether it has let go of the new pack, which a hung one never does."""
        self._closing.set()
        self._inbox.put(None)
        self._thread.join(wait_s)
        return not self._thread.is_alive()

    def _work(self) -> None:
        try:
            while not self._failure and not self.agreed:
                self._free = True
                if not (job := self._inbox.get()) or self._closing.wait(REST * self._judge(*job)):
                    return
        except Exception as error:  # whatever a back end throws
            log.debug("inference failed in shadow", exc_info=True)
            self._failure = f"inference failed: {error}"

    def _judge(self, camera: int, view: View, counter: ItemCounter, old: list[Item]) -> float:
        """Returns how long it took."""
        self._busy_since_s = began_s = time.monotonic()
        try:
            new = self._new.inspect(camera, view, counter)
        finally:
            self._busy_since_s = None
        self._took_s.append(time.monotonic() - began_s)
        self.comparison.add(_with_ways(self._old, old), _with_ways(self._new, new))
        if old or new:
            self._seconds.add(int(view.capture_s))
        difference = self.comparison.failure
        self.differs, self._failure = bool(difference), difference or self._too_slow()
        self.agreed = not self._failure and len(self._seconds) >= self._needed_s and self.comparison.agreed
        return time.monotonic() - began_s

    def _too_slow(self) -> str | None:
        offered_s = self._offered_s.copy()
        if len(self._took_s) < 3 or len(offered_s) < TIMED_VIEWS:
            return None
        took_s, every_s = statistics.median(self._took_s), (max(offered_s) - min(offered_s)) / (len(offered_s) - 1)
        if took_s <= every_s:
            return None
        return (
            f"it is too slow: it takes {1000 * took_s:.0f} ms for a view, and one comes every {1000 * every_s:.0f} ms"
        )


def _with_ways(inspector: Inspector, items: list[Item]) -> list[tuple[Item, str]]:
    def way(item: Item) -> str:
        if inspector.rules.for_robot(item):
            return f"to the robot as {item.label!r}"
        return f"to {item.ejector!r}" if item.ejector else RIDES_ON

    return [(item, way(item)) for item in items]
