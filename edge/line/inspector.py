"""From a view to decided items, with one pack."""

from ..capture.frame import CameraError
from ..capture.views import View
from ..errors import EdgesortError
from ..packs.pack import Pack
from ..packs.tasks import open_task
from ..settings import LineSettings
from ..sorting.counting import ItemCounter
from ..sorting.geometry import Geometry
from ..sorting.item import Item
from ..sorting.rules import Rules
from .succession import geometry_for, settings_for

FOREIGN = 0.35  # scores that sum to less say that a thing is not the product
OVERSIZE = 1.25  # times the pack's longest item: a pile, or not the product


class Inspector:
    def __init__(self, settings: LineSettings, geometries: list[Geometry], pack: Pack) -> None:
        """Refuses a pack that lacks a label of the settings."""
        self.pack = pack
        product = settings.product
        self.min_score = pack.manifest.min_score if product.min_score is None else product.min_score
        stated = product.unsure, product.reject, product.optional_labels
        self.rules = Rules(pack.labels, settings.ejector, settings.rule, settings.robot, *stated)
        if settings.second_camera and not self.rules.routes.reject_known:  # the good side might win
            raise EdgesortError(self.rules.routes.question)
        self.geometries, self._product = geometries, pack.name
        self._started = settings, geometries, pack
        # Small batches of small crops gain nothing from more threads, and capture needs a core.
        self.task = open_task(pack, product.backend, 1 if pack.manifest.input.fit == "cutout" else 0)
        self.finders = [self.task.finder(g.min_length_mm / g.mm_per_px, g.sideways) for g in geometries]

    def successor(self, pack: Pack) -> "Inspector":
        """For the same line, with `pack`'s own sizes and threshold. It shares nothing, so both may run at once."""
        written, geometries, written_for = self._started
        settings = settings_for(pack, written_for, written)
        inspector = Inspector(settings, [geometry_for(pack, settings, each) for each in geometries], pack)
        inspector._started = self._started
        return inspector

    def inspect(self, camera: int, view: View, counter: ItemCounter) -> list[Item]:
        """The view's new items, decided."""
        geometry, finder = self.geometries[camera], self.finders[camera]
        found = finder.find(view.picture, self.min_score)
        if found.boxes and view.repeat:
            raise CameraError("the picture is frozen: the belt moves but its items do not")
        sightings = [geometry.place(box, view.start_mm, view.end_mm) for box in found.boxes]
        new = counter.claim(sightings, view.start_mm, view.end_mm, last=view.last)
        if not new:
            return []
        found = found.only(new)
        blobs, scores = found.blobs, self.task.judge(found, camera)
        items, scale = [sightings[i] for i in new], geometry.mm_per_px
        for item, blob in zip(items, blobs, strict=True):
            item.length_mm, item.width_mm = blob.length_px * scale, blob.width_px * scale
            item.area_mm2, item.angle_deg = blob.area_px * scale**2, geometry.belt_angle(blob.angle_deg)
            oversize = item.length_mm > OVERSIZE * geometry.max_length_mm
            item.reason = "oversize" if oversize else "cut" if item.cut else ""
            item.unsure, item.product = bool(item.reason), self._product
        self.rules.decide(items, scores, self.min_score)
        # Colour alone would also drop a reddish product from a red belt, so the model must agree.
        foreign = scores.sum(1) < FOREIGN
        return [item for i, item in enumerate(items) if not (foreign[i] and finder.is_belt(view.picture, blobs[i]))]
