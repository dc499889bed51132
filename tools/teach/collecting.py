"""Filming what has been asked for, unless it has been filmed already."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from edge.errors import EdgesortError

from .rig import Rig
from .samples import LOOKS_LIKE, TAKES, Samples
from .takes import Take, film

log = logging.getLogger(__name__)

MAX_LABEL = 48
# Called before a live camera is opened for a label. It returns what says, from the seconds filmed, when to stop.
Cue = Callable[[str | None], Callable[[float], bool]]


class Wanted(NamedTuple):
    label: str | None  # None for the empty belt
    source: str


def check_label(label: str) -> str:
    """It names a folder."""
    is_plain = label.isprintable() and label == label.strip() and not {"/", "\\"} & set(label)
    if not (is_plain and 0 < len(label) <= MAX_LABEL) or label.startswith((".", LOOKS_LIKE)):
        raise EdgesortError(f"{label!r} can't name a class; use up to {MAX_LABEL} characters, no slash, no leading dot")
    return label


def collect(samples: Samples, rig: Rig, wanted: Sequence[Wanted], beside: Path, cue: Cue, refilm: bool) -> None:
    """Make `wanted` the takes in use, with the empty belt or the classes of before if it has none of its own.

    Paths are relative to the current folder or, failing that, to the folder `beside`.
    """
    old, chosen = samples.all_takes, list[Take]()
    plans = [(each.label, *_aimed(rig, each, beside, old)) for each in wanted]  # every path is checked first
    loaded = {aimed.camera.source for label, aimed, _ in plans if label}
    for label, aimed, stamp in plans:
        if not label and not aimed.camera.live and aimed.camera.source in loaded:
            continue  # the bare belt is to be found among the items
        alike = [take for take in old if (take.facts.label, take.facts.stamp) == (label, stamp)]
        if not aimed.camera.live and any(take in chosen for take in alike):
            continue
        take = next((take for take in alike if take not in chosen), None)
        if take and refilm and aimed.camera.live:
            take = None
        if take:
            log.info("%s: already filmed%s", label or "The empty belt", "; --refilm films it again" * aimed.camera.live)
        else:
            is_done = cue(label) if aimed.camera.live else lambda _: False
            take = film(aimed, label, stamp, samples.folder / TAKES, is_done)
            for stale in (each for each in alike if each not in chosen):
                shutil.rmtree(old.pop(old.index(stale)).folder)
            old.append(take)
        chosen.append(take)
    named = {bool(each.label) for each in wanted}
    takes = [take for take in samples.takes if bool(take.facts.label) not in named] + chosen
    check_alike(takes)
    samples.state.takes = [take.facts.name for take in takes]
    samples.save()


def _aimed(rig: Rig, wanted: Wanted, beside: Path, old: Sequence[Take]) -> tuple[Rig, str]:
    """The rig with that source, and what tells a take of it from any other."""
    camera, files = rig.aimed_at(wanted.source).camera, []
    if not camera.live:
        given = Path(wanted.source).expanduser()
        path = next((each for each in (given, beside / given) if each.exists()), None)
        if not path:  # the samples may have come from another machine
            for take in reversed(old):
                if take.facts.label == wanted.label and take.facts.source.endswith(str(given)):
                    return rig.aimed_at(camera.source), take.facts.stamp
            raise EdgesortError(f"there is no {given}, here or beside the settings file")
        camera = rig.aimed_at(str(path)).camera
        paths = sorted(path.iterdir()) if path.is_dir() else [path]
        files = [(each.name, each.stat().st_size, each.stat().st_mtime_ns) for each in paths if each.is_file()]
    settings = camera.model_dump(exclude={"source", "latency_ms"}), rig.belt.speed_mm_s
    stamp = hashlib.sha256(repr((settings, camera.name if camera.live else files)).encode()).hexdigest()[:16]
    return rig.aimed_at(camera.source), stamp


def check_alike(takes: Sequence[Take]) -> None:
    for take in takes[1:]:
        first, this = ((g.across_px, g.mm_per_px) for g in (takes[0].facts.geometry, take.facts.geometry))
        if this != first:
            raise EdgesortError(
                f"{take.facts.source} shows the belt {this[0]} pixels wide at {this[1]:g} mm a pixel, but "
                f"{takes[0].facts.source} shows it {first[0]} wide at {first[1]:g}; film all with the line's camera"
            )
