"""The line's own thread: it aims at what the feed decides, and drops `ready` when anything is wrong.

It never waits for a camera, a model, a disk or a network, so it can tell when one of them has stuck.
"""

import math
import queue
import time
from collections.abc import Callable
from functools import partial

from ..background import Background
from ..capture.views import Began, Health
from ..clock import Clock
from ..errors import Cause
from ..hardware.pulser import Pulser
from ..journal.events import Listener, Stats
from ..settings import LineSettings
from ..sorting.aim import Aim
from ..sorting.belt import Belt, Position
from ..sorting.coverage import Coverage, Gap
from ..sorting.item import Item
from ..sorting.sides import TwoSides
from .camera_watch import CameraWatch
from .feed import Ended, Feed, FeedEvent
from .inspections import Failed, Look, OnDecided
from .inspector import Inspector
from .reporter import Reporter
from .video import BeltVideo

TICK_S = 0.01
HUNG_S = 2.0  # on one view
CLOCK_JUMP_S = 1.0
STANDS_S = 1.0
STANDS = Cause("encoder_stands", "the encoder stands, so the feeder waits; if the belt runs, check its wheel and wire")


class Line:
    """Any thread may call the public methods but `run`."""

    def __init__(
        self, settings: LineSettings, feed: Feed, belt: Belt, pulser: Pulser, clock: Clock, reporter: Reporter
    ) -> None:
        self.settings, self.feed, self.pulser, self.reporter = settings, feed, pulser, reporter
        self.alarms = reporter.alarms
        self.latest: Look | None = None  # of the first camera
        self.on_looks: list[Callable[[int, Look], None]] = []  # told of each view, before its items are sorted
        self.video: BeltVideo | None = None
        self.writers: list[Background] = []  # watched for a full disk
        self._belt, self._clock = belt, clock
        geometry = feed.rigs[0].geometry
        self._aim = Aim(settings.ejector, geometry.width_mm)
        sides = TwoSides(lambda a, b: feed.inspector.rules.worse(a, b), geometry.max_length_mm)  # the pack may change
        self._sides = sides if feed.rigs[1:] else None
        self._watches: dict[int, CameraWatch] = {}  # by camera, from its first frame to its last
        self._playing = len(feed.rigs)  # cameras whose recording has not ended
        self._lost: dict[str, int] = {}
        self._inbox: queue.SimpleQueue[tuple[float, Callable[[], None]]] = queue.SimpleQueue()
        self._paused = self._stopping = False
        self._moved_s = 0.0
        self._wall_s = time.time() - time.monotonic()

    @property
    def progressing(self) -> bool:
        """Frames arrive and nothing has hung: what a watchdog should be fed by."""
        now_s, busy_s = self._clock.now_s(), self.feed.busy_since_s
        blind = any(watch.blind(now_s) for watch in list(self._watches.values()))
        return not blind and (busy_s is None or now_s - busy_s < HUNG_S)

    @property
    def paused(self) -> bool:
        """The state `fault` hides a pause."""
        return self._paused

    @property
    def inspector(self) -> Inspector:
        return self.feed.inspector

    @property
    def stats(self) -> Stats | None:
        """The latest."""
        return self.reporter.stats

    def stop(self) -> None:
        self._stopping = True

    def pause(self) -> None:
        self._paused = True

    def resume(self) -> None:
        self.feed.forgive = True
        self._paused = False

    def report(self, code: str, message: str | None, *, fault: bool = False, hold_s: float = math.inf) -> None:
        """Raise an alarm, or clear it with None. A fault holds `ready` low."""
        if message is None:
            self._inbox.put((0, partial(self.alarms.clear, code)))
        else:
            self._inbox.put((0, partial(self.alarms.report, code, message, fault=fault, hold_s=hold_s)))

    def listen(self, listener: Listener) -> None:
        """Before the line runs. Listeners are closed with it, last first."""
        self.reporter.listeners.append(listener)

    def use(self, inspector: Inspector) -> None:
        """From the next view on."""
        self.feed.inspector = inspector

    def shadow(self, offer: OnDecided | None) -> None:
        self.feed.shadow = offer

    def retire(self, inspector: Inspector) -> None:
        """Close it once the views that may be using it are done. A hung one can't be closed."""
        begun, deadline_s = self.feed.views_begun, time.monotonic() + HUNG_S
        while self.feed.views_finished < begun:
            if time.monotonic() > deadline_s:
                return
            time.sleep(0.005)
        inspector.task.close()

    def run(self) -> Stats:
        """Sort until a recording's last pulse, or until stopped. However it ends, every pin is off."""
        try:
            self._clock.start()
            self.pulser.start(self._clock, self._belt)
            self.feed.start(self._clock, self._belt, self._post)
            while not self._stopping and not self._finished():
                self._step()
        finally:
            self.pulser.close()
            self.feed.close()
            self._collect_pulses()
            self.reporter.cancel_waiting()
            self._watch_machine()
            if unsorted_mm := self._unsorted_mm():
                self.reporter.uninspected(unsorted_mm, "stopped")
            self.reporter.set_state("stopped")
            stats = self.reporter.send_stats(self._position())
        return stats

    def _post(self, at_s: float, camera: int, event: FeedEvent) -> None:
        self._inbox.put((at_s, partial(self._hear, camera, event)))

    def _position(self) -> Position:
        return self._belt.position(self._clock.now_s())

    def _finished(self) -> bool:
        return not self._playing and (self.pulser.idle or not self._position().speed_mm_s)

    def _unsorted_mm(self) -> float:
        """Belt between the camera and the nozzles, if the line stopped with pulses still planned."""
        return max(ejector.distance_mm for ejector in self.settings.ejector) if self.reporter.tally.cancelled else 0

    def _step(self) -> None:
        try:
            at_s, act = self._inbox.get(timeout=TICK_S if self._playing else 0)
        except queue.Empty:
            at_s, act = self._clock.now_s() + (0 if self._playing else TICK_S), lambda: None
        while self._clock.now_s() < at_s:
            self._clock.wait_until(min(at_s, self._clock.now_s() + TICK_S))
            self._supervise()
        act()
        self._supervise()

    def _hear(self, camera: int, event: FeedEvent) -> None:
        match event:
            case Began() if camera in self._watches:
                self._watches[camera].coverage.resume(event.start_mm)
            case Began():
                coverage = Coverage(event.start_mm, self.settings.belt.max_unseen_mm)
                self._watches[camera] = CameraWatch(self.feed, camera, coverage, self.alarms)
            case Health():
                self.reporter.bad_frames += event.problem is not None
                self._watches[camera].checked(event, self._clock.now_s())
            case Failed():
                self.feed.view_done()
                self._watches[camera].trouble = event
            case Look():
                self.feed.view_done()
                self._looked(camera, event)
            case Ended(error=Exception() as error):
                raise error
            case Ended():
                self._playing -= 1
                if watch := self._watches.pop(camera, None):
                    self._unseen(watch, watch.coverage.give_up(event.end_mm))

    def _looked(self, camera: int, look: Look) -> None:
        view, watch = look.view, self._watches[camera]
        if not camera:
            self.latest = look
        watch.findings = look.troubles
        if view.glance:
            return
        for tell in self.on_looks:
            tell(camera, look)
        new_from_mm = max(view.start_mm, watch.coverage.settled_mm)
        end_mm = view.end_mm - (0 if view.last else self.feed.rigs[camera].geometry.undecided_mm)
        self._unseen(watch, watch.coverage.saw(view.start_mm, end_mm))
        if not view.last:  # that one may be the flush before a bad frame
            watch.trouble = None
        if self._paused:
            self._count_unseen(0 if camera else max(0, end_mm - new_from_mm), "paused")
        elif self._sides:
            self._sides.add(camera, look.items)
        else:
            self._sort(look.items, view.capture_s)

    def _sort(self, items: list[Item], capture_s: float) -> None:
        if items:
            shots = [self._aim.at(item) for item in items]
            self.pulser.fire([shot for some in shots for shot in some])
            rules = self.inspector.rules
            self.reporter.items(items, shots, [rules.for_robot(item) for item in items], capture_s, self._position())

    def _unseen(self, watch: CameraWatch, gap: Gap | None) -> None:
        """A short stretch goes where rejects go. A long one is a fault, since closed valves pass everything."""
        if not gap:
            return
        rules = self.feed.inspector.rules
        cleared, reject = gap.short and not self._paused and rules.clears_gaps, rules.reject
        if cleared and reject:
            self.pulser.fire(self._aim.across(reject, gap.start_mm, gap.end_mm, self._position().speed_mm_s))
        code = watch.alarm(gap)
        self._count_unseen(gap.end_mm - gap.start_mm, None if cleared else code)

    def _count_unseen(self, length_mm: float, cause: str | None) -> None:
        """`cause` is None for belt that was blown clear."""
        self.reporter.unseen_mm += length_mm
        if cause:
            self.reporter.uninspected(length_mm, cause)

    def _supervise(self) -> None:
        position = self._position()
        self._watch_cameras(position)
        self._collect_pulses()
        self._watch_machine()
        self.alarms.expire()
        began = self.latest is not None
        self.pulser.ready = began and not self._paused and not self.alarms.fault and not self._stands_unseen(position)
        self.reporter.dropped_views, self.reporter.tolerances = self.feed.dropped_views, self.inspector.tolerances
        self.reporter.set_state(
            "fault" if self.alarms.fault else "paused" if self._paused else "running" if began else "starting"
        )
        self.reporter.tick(position)

    def _stands_unseen(self, position: Position) -> bool:
        """A line-scan camera can't tell a belt that stands from a broken encoder, so the feeder must wait."""
        if position.speed_mm_s or self.settings.camera.kind == "area":
            self._moved_s = position.at_s
        if stands := position.at_s - self._moved_s > STANDS_S:
            self.alarms.report("encoder", STANDS)
        return stands

    def _watch_cameras(self, position: Position) -> None:
        # Belt is given up just before it reaches the nozzles, while it can still be blown clear.
        lost_mm = position.travel_mm + position.speed_mm_s * 1.5 * TICK_S - self.feed.nearest_mm
        for watch in self._watches.values():
            self._unseen(watch, watch.coverage.give_up(lost_mm))
            watch.keep_alarms(position.at_s)
        if self._sides:
            seen_mm = min((watch.coverage.settled_mm for watch in self._watches.values()), default=math.inf)
            capture_s = self.latest.view.capture_s if self.latest else position.at_s
            self._sort(self._sides.take(seen_mm, lost_mm), capture_s)

    def _collect_pulses(self) -> None:
        while self.pulser.reports:
            pulses, tally, *_ = self.pulser.reports.popleft()
            self.reporter.pulses(pulses, tally)
        self.reporter.air(*self.pulser.take_air())

    def _watch_machine(self) -> None:
        while self.pulser.faults:
            self.alarms.report(*self.pulser.faults.popleft(), fault=True)
        for writer in self.writers:
            if writer.lost > self._lost.get(writer.name, 0) or writer.failing:
                self._lost[writer.name] = writer.lost
                self.alarms.report("disk", f"{writer.name} can't be written: {writer.cause}", fault=writer.failing)
        before_s, self._wall_s = self._wall_s, time.time() - time.monotonic()
        if abs(self._wall_s - before_s) > CLOCK_JUMP_S:
            message = f"the wall clock jumped by {self._wall_s - before_s:+.0f} s; times just reported may be wrong"
            self.alarms.report("clock", message, fault=True)
