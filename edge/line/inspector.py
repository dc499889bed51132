"""From a view to decided items, with one pack."""

from collections.abc import Callable
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..capture.frame import CameraError
from ..capture.views import FROZEN, View
from ..errors import EdgesortError
from ..packs.pack import Pack
from ..packs.tasks import open_task
from ..settings import LineSettings
from ..sorting.counting import ItemCounter
from ..sorting.geometry import Geometry
from ..sorting.item import Item
from ..sorting.routes import check_labels
from ..sorting.thresholds import rejects_of
from ..sorting.to_grade import Tolerances, ToleranceState
from ..vision.backdrop import Floats
from .deciding import open_decider, rules_for
from .scene import Scene, Sight

NO_SCORES = np.zeros((0, 1), np.float32)


class Claimed(NamedTuple):
    """A view's new items, ready for the model."""

    camera: int
    sight: Sight
    counter: ItemCounter
    items: list[Item]
    judge: Callable[[], Floats]


class Inspector:
    def __init__(self, settings: LineSettings, geometries: list[Geometry], pack: Pack, folder: Path = Path()) -> None:
        """Refuses a pack that lacks a label of the settings. Their files are named relative to `folder`."""
        self.pack = pack
        product = settings.product
        self.min_score = pack.manifest.min_score if product.min_score is None else product.min_score
        self.rules = rules_for(settings, pack)
        self.decider = open_decider(settings, pack, self.rules, folder, self.min_score)
        if settings.second_camera and not self.rules.routes.reject_known:  # the good side might win
            raise EdgesortError(self.rules.routes.question)
        check_labels(product.any_view or [], pack.labels, "product.any_view")
        self._any_view = rejects_of(self.rules) if product.any_view is None else np.isin(pack.labels, product.any_view)
        self.geometries, self.product = geometries, pack.name
        # Small batches of small crops gain nothing from more threads, and capture needs a core.
        self.task = open_task(pack, product.backend, 1 if pack.manifest.input.fit == "cutout" else 0)
        # Whether a view may be claimed before the last is decided. A detector leaves nothing to do meanwhile.
        self.can_overlap = not self.task.gives_boxes and not settings.belt.rolling
        checks, speed_mm_s = settings.checks, settings.belt.speed_mm_s
        self.scenes = [Scene(self.task, each, checks, speed_mm_s, not i) for i, each in enumerate(geometries)]

    @property
    def tolerances(self) -> dict[str, ToleranceState]:
        return self.decider.states if isinstance(self.decider, Tolerances) else {}

    def inspect(self, camera: int, view: View, counter: ItemCounter) -> list[Item]:
        """The view's new items, decided."""
        claimed = self.claim(camera, view, counter)
        return self.decide(claimed, claimed.judge())

    def claim(self, camera: int, view: View, counter: ItemCounter) -> Claimed:
        geometry = self.geometries[camera]
        found, sight = self.scenes[camera].find(view, self.min_score)
        if found.boxes and view.repeat:
            raise CameraError(FROZEN)
        sightings = [geometry.place(box, view.start_mm, view.end_mm) for box in found.boxes]
        new = counter.claim(sightings, view.start_mm, view.end_mm, last=view.last)
        found = found.only(new)
        items, scale = [sightings[i] for i in new], geometry.mm_per_px
        for item, blob in zip(items, found.blobs, strict=True):
            item.camera, item.blob = camera, blob
            item.length_mm, item.width_mm = blob.length_px * scale, blob.width_px * scale
            item.area_mm2, item.angle_deg = blob.area_px * scale**2, geometry.belt_angle(blob.angle_deg)
        return Claimed(camera, sight, counter, items, self.task.judging(found, camera) if new else lambda: NO_SCORES)

    def decide(self, claimed: Claimed, scores: Floats) -> list[Item]:
        """In the order of the claims."""
        camera, sight, counter, items, _ = claimed
        new = list(map(counter.is_new, items))
        if not all(real := self.scenes[camera].vet(sight, items, scores, self.min_score, new)):
            items, scores = list(compress(items, real)), scores[real]
        items, scores = counter.settle(items, scores, self.task, self._any_view)
        for item in items:
            item.unsure, item.product = bool(item.reason), self.product
        if items:
            self.decider.decide(items, scores, self.min_score)
        return items
