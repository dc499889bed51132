"""Working out each camera's views from the settings, and refusing a line that can't work."""

import math
from pathlib import Path

from ..capture.frame import Source
from ..capture.settings import Camera, SecondCamera
from ..errors import EdgesortError, naming
from ..packs.pack import Pack, load_pack
from ..packs.tasks import task_for
from ..settings import LineSettings
from ..sorting.geometry import Geometry
from .deciding import rules_for

FASTEST_DECISION_S = 0.02  # no line decides faster, so nearer nozzles are refused
EASY_DECISION_S = 0.08  # views are made shorter, where they can be, to leave this long
ROLLING_VIEWS = 9  # in the picture's length
# For a pack that does not state its items' size.
DEFAULT_MIN_LENGTH_PX = 20
DEFAULT_MAX_LENGTH = 0.4  # of the picture's length, or a line-scan's width


def lay_out_for_recipes(settings: LineSettings, camera: Camera, source: Source, pack: Pack, folder: Path) -> Geometry:
    """Views in which the items of every recipe are whole. Packs are named relative to `folder`."""
    laid = [(lay_out(settings, camera, source, pack), settings, pack)]
    for name, each in list(settings.recipes().items())[1:]:
        with naming(f"recipe {name!r}"):
            rules_for(each, pack := load_pack(each.product.pack, folder))
            laid.append((lay_out(each, camera, source, pack), each, pack))
    _, longest, pack = max(laid, key=lambda each: each[0].max_length_mm)
    return lay_out(longest, camera, source, pack, max(geometry.edge_mm for geometry, *_ in laid))


def lay_out(settings: LineSettings, camera: Camera, source: Source, pack: Pack, least_edge_mm: float = 0) -> Geometry:
    scale, speed = camera.mm_per_px, settings.belt.speed_mm_s
    along_px, across_px = source.shape[::-1] if camera.travel in ("left", "right") else source.shape
    offset_mm, mirrored = (camera.offset_mm, camera.mirrored) if isinstance(camera, SecondCamera) else (0.0, False)
    frame_mm = speed * source.period_s
    spare_mm = _spare_mm(settings, offset_mm, frame_mm) - speed * (EASY_DECISION_S - FASTEST_DECISION_S)

    area, detects = camera.kind == "area", task_for(pack.manifest).gives_boxes
    min_mm, max_mm = DEFAULT_MIN_LENGTH_PX * scale, DEFAULT_MAX_LENGTH * scale * (along_px if area else across_px)
    if not area:  # a line-scan camera must wait for the longest item to pass
        max_mm = min(max_mm, max(spare_mm / 2, 8 * min_mm))
    if size := settings.product.item or pack.manifest.item:
        min_mm, max_mm = size.min_length_mm, size.max_length_mm
    # A detector's box may stop short of the edge that cuts its item; an outline does so by a cell at most.
    edge_mm = 0.012 * scale * max(source.shape if area else [across_px]) if detects else min_mm / 5
    edge_mm = max(edge_mm, least_edge_mm)
    overlap_mm = max_mm + 2 * edge_mm

    eager, rolling = False, settings.belt.rolling
    if area:
        view_px, view_mm = along_px, along_px * scale
        overlap_mm = min(overlap_mm, 0.75 * view_mm)  # the pack's largest items may not occur on this line
        if frame_mm > view_mm - overlap_mm:
            raise EdgesortError(
                f"belt.speed_mm_s: the belt moves {frame_mm:.0f} mm between frames, so an item of {max_mm:.0f} mm may "
                f"never be whole in a picture {view_mm:.0f} mm long; film at {speed / (view_mm - overlap_mm):.1f} fps "
                "or more, slow the belt, or set product.item to the real sizes"
            )
        step_mm = view_mm - overlap_mm + min(0, spare_mm)
        step_px = round(max(frame_mm, min(step_mm, view_mm / ROLLING_VIEWS) if rolling else step_mm) / scale)
    else:
        spec, overlap_px = pack.manifest.input, math.ceil(overlap_mm / scale)
        spare_px = spare_mm / scale - overlap_px
        if detects:  # it sees items at the scale that it would in a frame
            step_px = max(overlap_px, round(across_px * spec.height_px / spec.width_px) - overlap_px)
        else:
            step_px = int(min(3 * overlap_px, spare_px if spare_px > overlap_px / 2 else along_px))
        view_px, eager = step_px + overlap_px, step_px > spare_px
    return Geometry(
        camera.travel or "up",
        scale,
        across_px,
        view_px,
        step_px,
        edge_mm,
        min_mm,
        max_mm,
        offset_mm,
        mirrored,
        eager,
        rolling,
    )


def _spare_mm(settings: LineSettings, offset_mm: float, frame_mm: float) -> float:
    """The belt that is left before the nearest nozzles or robot, after a frame and the fastest decision."""
    speed = settings.belt.speed_mm_s
    takers = [(f"ejector[{i}]", each.distance_mm, each.valve_delay_ms) for i, each in enumerate(settings.ejector, 1)]
    takers += [("robot", settings.robot.distance_mm, 0)] if settings.robot else []
    spare_mm = math.inf
    for place, distance_mm, delay_ms in takers:
        needed_mm = offset_mm + frame_mm + speed * (delay_ms / 1000 + FASTEST_DECISION_S)
        if distance_mm < needed_mm:
            raise EdgesortError(
                f"{place}.distance_mm: {distance_mm:g} mm is too near at {speed:g} mm/s, since an item would pass "
                f"before it is decided; make it at least {math.ceil(needed_mm)} mm, or slow the belt"
            )
        spare_mm = min(spare_mm, distance_mm - needed_mm)
    return spare_mm
