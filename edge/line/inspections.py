"""The views that are being inspected. While the model judges one on another core, the next can be searched."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from copy import copy
from dataclasses import dataclass

from ..background import Worker
from ..capture.frame import CameraError
from ..capture.views import View
from ..settings import Checks
from ..sorting.counting import ItemCounter
from ..sorting.geometry import Geometry
from ..sorting.item import Item
from ..sorting.tracking import counter_for
from ..sorting.trouble import Trouble
from ..vision.backdrop import Floats
from .inspector import Claimed, Inspector
from .light_check import LightCheck, LitView

log = logging.getLogger(__name__)

# Given each view, the counter as it was before, and the items decided. It must neither wait nor raise.
OnDecided = Callable[[int, View, ItemCounter, list[Item]], None]


@dataclass
class Look:
    view: View
    items: list[Item]
    troubles: list[Trouble]


@dataclass
class Failed:
    """A view could not be inspected."""

    code: str
    message: str


@dataclass
class Inspection:
    inspector: Inspector
    camera: int
    view: View
    counter: ItemCounter  # as it was before
    lit: LitView | None = None
    claimed: Claimed | None = None
    scores: Future[Floats] | None = None
    result: Look | Failed | None = None


class Inspections:
    """They finish in the order in which they began. All but the model runs on the caller's thread."""

    def __init__(self, geometries: list[Geometry], checks: Checks) -> None:
        self.open: deque[Inspection] = deque()
        self._counters = [counter_for(geometry) for geometry in geometries]
        self._lights = [LightCheck(geometry.sideways, checks.max_clipped) for geometry in geometries]
        self._model, self._failing = Worker("model"), False

    @property
    def can_overlap(self) -> bool:
        """Whether the open ones will teach nothing that the next view needs, so that it may begin before they end."""
        last = self.open[-1]
        steady = last.lit is not None and self._lights[last.camera].is_steady(last.lit)
        return steady and last.claimed is not None and last.inspector.can_overlap and not self._failing

    @property
    def is_ready(self) -> bool:
        """Whether the oldest can be finished without waiting for the model."""
        first = self.open[0]
        return first.result is not None or (first.scores is not None and first.scores.done())

    def forgive(self, inspector: Inspector) -> None:
        for scene, light in zip(inspector.scenes, self._lights, strict=True):
            scene.forgive()
            light.forgive()

    def begin(self, inspector: Inspector, camera: int, view: View) -> None:
        """A view that is alone is spared the trip to another thread, so only now does the model get the last one."""
        if self.open and not self._failing and (last := self.open[-1]).claimed:
            last.scores = self._model.submit(last.claimed.judge)
        self.open.append(new := Inspection(inspector, camera, view, self._counters[camera]))
        try:
            new.lit = self._lights[camera].prepare(view)
            if not view.glance:
                new.claimed = inspector.claim(camera, new.lit.view, counter := copy(new.counter))
                self._counters[camera] = counter
        except Exception as error:
            new.result = _failed(error)

    def finish(self, on_decided: OnDecided | None = None) -> Look | Failed:
        """The oldest."""
        first, self._failing = self.open.popleft(), False
        try:
            return first.result or self._look(first, on_decided)
        except Exception as error:
            self._failing = True
            self._begin_again(first)
            return _failed(error)

    def close(self) -> None:
        """Returns once the model is idle."""
        wait([each.scores for each in self.open if each.scores])
        self._model.close()

    def _look(self, its: Inspection, on_decided: OnDecided | None) -> Look:
        assert its.lit
        scene, light, view = its.inspector.scenes[its.camera], self._lights[its.camera], its.lit.view
        if claimed := its.claimed:
            view.doubted = light.trouble is not None
            items = its.inspector.decide(claimed, its.scores.result() if its.scores else claimed.judge())
            if on_decided:
                on_decided(its.camera, copy(view), its.counter, items)
            light.judge(its.lit, its.inspector.product, scene.colours, claimed.sight.places)
        else:
            items = []
            scene.glance(view)
            light.glance(its.lit)
        troubles = [light.trouble] if light.trouble else scene.troubles
        counter = claimed.counter if claimed else its.counter
        view.elsewhere = view.later = None  # the line keeps its latest view
        return Look(view, items, [*troubles, *filter(None, [counter.trouble])])

    def _begin_again(self, failed: Inspection) -> None:
        """What a failure leaves undecided is open to the next view, though that has passed it over already."""
        later, self.open = self.open, deque()
        wait([each.scores for each in later if each.scores])
        for each in (*reversed(later), failed):
            self._counters[each.camera] = each.counter
        for each in later:
            self.begin(each.inspector, each.camera, each.view)


def _failed(error: Exception) -> Failed:
    """Whatever a back end throws, the next view gets its chance."""
    if isinstance(error, CameraError):
        return Failed("camera", str(error))
    log.debug("inference failed", exc_info=error)
    return Failed("inference", f"inference failed: {error}")
