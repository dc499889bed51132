"""Putting a line together. Everything that can be refused is checked before a pin is touched or a file written."""

import ctypes
import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy.ma  # noqa: F401  (or numpy would load it in the middle of the first view)

from ..capture.frame import Source
from ..capture.live import LiveCamera
from ..capture.motion import Motion
from ..capture.recording import Recording
from ..capture.sources import open_source
from ..capture.views import AreaViewer, LineScanViewer
from ..clock import Clock, VirtualClock
from ..errors import EdgesortError, naming
from ..hardware.encoder import EncoderBelt
from ..hardware.pins import check_pins
from ..hardware.pulser import ProcessPulser, VirtualPulser
from ..journal.events import Listener
from ..packs.pack import load_pack
from ..settings import LineSettings
from ..sorting.belt import Belt, FollowedBelt, SteadyBelt, TrackedBelt
from ..sorting.follower import Follower
from ..sorting.speed_check import SpeedCheck, tolerance_for
from .feed import CameraRig, Feed, UnpacedFeed
from .inspector import Inspector
from .layout import lay_out_for_recipes
from .line import Line
from .logs import Logs
from .reporter import Reporter
from .video import BeltVideo

log = logging.getLogger(__name__)

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
REUSED_BYTES = 32 << 20  # a 4K frame fits


@dataclass(frozen=True)
class Options:
    items: Path | None = None
    pulses: Path | None = None
    alarms: Path | None = None
    record: Path | None = None
    record_jpeg: bool = False
    video: Path | None = None
    fast: bool = False
    drive: bool = False  # let a replay work real pins and robots


@contextmanager
def open_line(
    settings: LineSettings, path: Path, options: Options, sources: list[Source] | None = None, belt: Belt | None = None
) -> Iterator[Line]:
    """`path` is the settings file. `sources` and `belt` stand in for those that it names."""
    replay = not settings.camera.live
    if options.fast and (settings.real_pins or options.drive or not replay):
        raise EdgesortError('--fast is for a recording and mock pins only: set gpio.driver = "mock", or leave it out')
    if options.record_jpeg and not options.record:
        raise EdgesortError("--record-jpeg needs --record, to name the folder")
    if replay and settings.real_pins and not options.drive:
        raise EdgesortError(f'{path}: a recording would work real pins; pass --drive, or set gpio.driver = "mock"')
    if settings.gpio:
        with naming(path):
            check_pins(settings.gpio.driver, settings.board_pins())
    cv2.setNumThreads(1)  # the line's own threads fill the cores, and small pictures gain nothing from more
    _reuse_frame_memory()

    with ExitStack() as stack:
        feed = _open_feed(UnpacedFeed if options.fast else Feed, settings, path, sources, stack)
        clock = VirtualClock() if options.fast else Clock()
        robot = settings.robot if options.drive or not replay else None
        reporter = Reporter(clock, replay=replay, robot_mm=robot.distance_mm if robot else None)
        stack.callback(_close_all, reporter.listeners)
        reporter.listeners.append(logs := Logs(options.items, options.pulses, options.alarms, path, clock))
        if replay:
            logs.refuse_to_replace_live_items()
        video = _open_video(settings, path, options, feed.rigs, clock) if options.video else None
        recorder = logs.record(options.record, feed.rigs, jpeg=options.record_jpeg) if options.record else None
        follower = None
        if belt is None:
            with naming(f"{path}: belt.encoder"):
                belt, follower = _open_belt(settings, feed.rigs[0].source, clock, stack)
        _join_belt(settings, feed.rigs, belt, follower)
        if recorder and isinstance(belt, FollowedBelt):
            belt.tell_all(recorder.belt)
        wiring, pulses = settings.wiring(), options.pulses and options.pulses.absolute()
        pulser = (
            VirtualPulser(wiring, clock)
            if isinstance(clock, VirtualClock)
            else stack.enter_context(closing(ProcessPulser(wiring, pulses, logs.will)))
        )
        logs.start(keep=not replay)
        line = Line(settings, feed, belt, pulser, clock, reporter)
        line.writers = logs.writers
        if video:
            line.video, feed.on_frame, video.report = video, video.on_frame, line.report
            line.listen(video)
            line.on_looks.append(video.on_look)
        if isinstance(belt, EncoderBelt):
            belt.report, belt.on_samples = line.report, [recorder.encoder] if recorder else []
        yield line


def _reuse_frame_memory() -> None:
    """Or malloc hands each frame's pages back to the kernel, which must fault and zero them again for the next."""
    for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
        ctypes.CDLL(None).mallopt(option, REUSED_BYTES)
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)  # or each thread keeps spare frames of its own


def _open_feed(
    kind: type[Feed], settings: LineSettings, path: Path, sources: list[Source] | None, stack: ExitStack
) -> Feed:
    speed = settings.belt.speed_mm_s
    with naming(f"{path}: product.pack"):
        pack = load_pack(settings.product.pack, path.parent)
    rigs = []
    for i, camera in enumerate(settings.cameras):
        with naming(f"{path}: {'second_' * i}camera.source"):
            source = sources[i] if sources else stack.enter_context(closing(open_source(camera, path.parent, speed)))
        with naming(path):
            geometry = lay_out_for_recipes(settings, camera, source, pack, path.parent)
        viewer = (AreaViewer if camera.kind == "area" else LineScanViewer)(geometry, source.shape, camera.live)
        rigs.append(CameraRig(source, geometry, viewer))
    with naming(path):
        inspector = Inspector(settings, [rig.geometry for rig in rigs], pack, path.parent)
    reaches_mm = [each.distance_mm - speed * each.valve_delay_ms / 1000 for each in settings.ejector]
    reaches_mm += [settings.robot.distance_mm] if settings.robot else []
    # With nothing to hit, belt counts as unseen once it is a few frames overdue.
    overdue_mm = speed * (1 + 2 * rigs[0].source.period_s) + rigs[0].geometry.step_mm
    return kind(rigs, inspector, min(reaches_mm, default=overdue_mm), settings.checks)


def _open_video(settings: LineSettings, path: Path, options: Options, rigs: list[CameraRig], clock: Clock) -> BeltVideo:
    assert options.video
    sources = [path.parent / Path(camera.source).expanduser() for camera in settings.cameras if not camera.live]
    others = filter(None, [*sources, options.items, options.pulses, options.alarms])
    if options.video.resolve() in [each.resolve() for each in others]:
        raise EdgesortError(f"{options.video}: this run already reads or writes it; give --video another file")
    return BeltVideo(options.video, rigs, settings.belt.speed_mm_s, clock)


def _open_belt(settings: LineSettings, source: Source, clock: Clock, stack: ExitStack) -> tuple[Belt, Follower | None]:
    """With a follower if the pictures are to lead it."""
    if isinstance(source, Recording):
        return source.belt or SteadyBelt(settings.belt.speed_mm_s), None
    if settings.belt.encoder and settings.camera.live:
        if settings.real_pins:
            return stack.enter_context(closing(EncoderBelt(settings.belt.encoder, clock))), None
        log.warning("mock pins can't read the encoder, so this line runs as if it had none")
    if settings.camera.kind == "area" and not settings.belt.rolling:
        return (belt := FollowedBelt(settings.belt.speed_mm_s)), Follower(belt)
    return SteadyBelt(settings.belt.speed_mm_s), None


def _join_belt(settings: LineSettings, rigs: list[CameraRig], belt: Belt, follower: Follower | None) -> None:
    """The first camera may lead the belt. Every other area camera checks it."""
    furthest_mm = max([settings.robot.distance_mm if settings.robot else 0, *(e.distance_mm for e in settings.ejector)])
    for (source, geometry, viewer), table in zip(rigs, ("camera", "second_camera"), strict=False):
        viewer.belt = belt
        if isinstance(source, LiveCamera):
            source.belt = belt
        if isinstance(viewer, AreaViewer):
            tolerance, encoder = tolerance_for(geometry, furthest_mm), isinstance(belt, TrackedBelt)
            check = SpeedCheck(geometry, tolerance, 1 / source.period_s, table, encoder=encoder)
            viewer.holds_first = not isinstance(source, Recording) or source.has_second_frame
            viewer.motion = Motion(geometry, source.period_s, check, belt, follower if table == "camera" else None)


def _close_all(listeners: list[Listener]) -> None:
    with ExitStack() as stack:
        for listener in listeners:
            stack.callback(listener.close)
