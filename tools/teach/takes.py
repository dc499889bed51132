"""A take: the pictures of one run of the belt, empty or with one class on it. Filming needs no torch."""

import logging
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import simplejpeg
from pydantic import BaseModel, ValidationError

from edge.capture.frame import Source
from edge.capture.motion import Motion
from edge.capture.recording import Recording
from edge.capture.sources import open_source
from edge.capture.views import AreaViewer, Health, LineScanViewer, View, Viewer
from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.images import Image, read_image
from edge.progress import track
from edge.sorting.belt import FollowedBelt, SteadyBelt
from edge.sorting.follower import Follower
from edge.sorting.geometry import Geometry
from edge.sorting.speed_check import TOLERANCE, SpeedCheck

from .rig import Rig

log = logging.getLogger(__name__)

INDEX = "take.json"
MAX_VIEWS, MAX_EMPTY_VIEWS, MAX_GLANCES = 2000, 200, 120
STANDS = 0.03  # of a view; a belt that has moved less shows nothing new
QUALITY = 97


class Still(BaseModel):
    start_mm: float
    end_mm: float
    last: bool
    glance: bool  # it lies between two views, so it adds no item


class Facts(BaseModel):
    format: Literal[1] = 1
    name: str  # unique
    label: str | None  # None for the empty belt
    source: str
    stamp: str  # changes with the source's files, the camera's settings or the belt's
    geometry: Geometry
    line_scan: bool
    stills: list[Still] = []


@dataclass(frozen=True)
class Take:
    folder: Path
    facts: Facts

    @classmethod
    def open(cls, folder: Path) -> "Take":
        try:
            return cls(folder, Facts.model_validate_json((folder / INDEX).read_bytes()))
        except ValidationError as error:
            raise EdgesortError(f"{folder / INDEX}: damaged, or from a later release; delete {folder}") from error

    def picture(self, index: int) -> Image:
        return read_image(self.folder / f"{index:06}.jpg")

    def upright(self, most: int) -> Iterator[Image]:
        """Pictures from all through it, with the belt running along their columns."""
        for index in np.unique(np.linspace(0, len(self.facts.stills) - 1, most).round().astype(int)).tolist():
            picture = self.picture(index)
            yield cv2.transpose(picture) if self.facts.geometry.sideways else picture


def film(
    rig: Rig,
    label: str | None,
    stamp: str,
    folder: Path,
    is_done: Callable[[float], bool],
    show: Callable[[Image], None] = lambda _: None,
) -> Take:
    """From `rig.camera.source`, into a new folder in `folder`. `is_done` is asked with the seconds filmed so far.

    A take counts only once its index is written, so one that is interrupted is no take.
    """
    camera, name, stills = rig.camera, uuid.uuid4().hex[:8], list[Still]()
    shown, home = camera.name if camera.live else camera.source, folder / name
    with closing(open_source(camera, Path(), rig.belt.speed_mm_s)) as source:
        geometry, glances = rig.geometry(source.shape, source.period_s), 0
        home.mkdir(parents=True)
        try:
            for view in track(_views(rig, source, geometry, shown, is_done), f"Filming {label or 'the empty belt'}"):
                show(view.picture)
                stands = bool(stills) and abs(view.start_mm - stills[-1].start_mm) < STANDS * geometry.view_mm
                if view.glance and (stands or (glances := glances + 1) > MAX_GLANCES):
                    continue
                data = simplejpeg.encode_jpeg(np.ascontiguousarray(view.picture), QUALITY, "BGR", "444")
                write_atomically(home / f"{len(stills):06}.jpg", data)
                stills.append(Still(start_mm=view.start_mm, end_mm=view.end_mm, last=view.last, glance=view.glance))
                if len(stills) >= (MAX_VIEWS if label else MAX_EMPTY_VIEWS):
                    log.info("%s: its first %d pictures are enough", shown, len(stills))
                    break
            if not stills:
                raise EdgesortError(f"{shown}: gave no usable picture; check the lamp, the lens and the source")
        except BaseException:
            shutil.rmtree(home)
            raise
    line_scan = camera.kind == "line-scan"
    facts = Facts(name=name, label=label, source=shown, stamp=stamp, geometry=geometry, line_scan=line_scan)
    facts.stills = stills
    write_atomically(home / INDEX, facts.model_dump_json().encode())
    return Take(home, facts)


def _views(rig: Rig, source: Source, geometry: Geometry, name: str, is_done: Callable[[float], bool]) -> Iterator[View]:
    viewer, problems = _viewer(rig, source, geometry), set[str]()
    for frame in source.frames(time.monotonic()):
        if is_done(frame.capture_s):
            break
        for event in viewer.add(frame):
            if isinstance(event, View):
                yield event
            elif isinstance(event, Health):
                problem = event.problem or (event.motion and event.motion.fault and event.motion.message)
                if problem and (kind := getattr(problem, "code", "")) not in problems:
                    problems.add(kind)
                    log.warning("%s: %s", name, problem)
    yield from (event for event in viewer.finish() if isinstance(event, View))


def _viewer(rig: Rig, source: Source, geometry: Geometry) -> Viewer:
    """The line's own, led by the pictures: the encoder's pins may belong to a line that is running."""
    speed_mm_s, live = rig.belt.speed_mm_s, rig.camera.live
    if rig.camera.kind == "line-scan":
        strips = LineScanViewer(geometry, source.shape, live)
        strips.belt = SteadyBelt(speed_mm_s)
        return strips
    viewer, followed = AreaViewer(geometry, source.shape, live), FollowedBelt(speed_mm_s)
    check = SpeedCheck(geometry, TOLERANCE[1], 1 / source.period_s, "camera", encoder=False)
    if isinstance(source, Recording):
        viewer.belt, viewer.holds_first, follower = source.belt or SteadyBelt(speed_mm_s), source.has_second_frame, None
    elif geometry.rolling:
        viewer.belt, follower = SteadyBelt(speed_mm_s), None
    else:
        viewer.belt, follower = followed, Follower(followed)
    viewer.motion = Motion(geometry, source.period_s, check, viewer.belt, follower)
    return viewer
