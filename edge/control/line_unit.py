"""What can be asked of a line, besides what any unit does. What it is told holds after a restart."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..background import Background
from ..errors import Cause, EdgesortError
from ..images import Image
from ..journal.events import Stats
from ..journal.lots import MAX_CHANGES
from ..journal.messages import About
from ..line.line import Line
from ..packs.pack import Pack
from ..sorting.item import Item
from .actions import RollBack, RollOut, SwitchPack
from .answer import Answer
from .changeover import Changeover
from .drift import Drift
from .gallery import Gallery
from .rates import LastMinute, Rates
from .recent_crops import RecentCrops
from .rollout import Rollout
from .unit import Unit

log = logging.getLogger(__name__)

UNSAVED_ALARM_S = 5


class LineUnit(Unit):
    def __init__(self, line: Line, folder: Path) -> None:
        """Make it before the line runs, which then feeds and closes it. `folder` holds the settings file."""
        settings, self._line = line.settings, line
        super().__init__(settings, role="line", replay=not settings.camera.live, report=line.report)
        self.has_robot = settings.robot is not None
        self.modbus, self.recipe_numbers = settings.modbus, settings.recipe_numbers()
        self._last_minute = LastMinute()
        self.loading_recipe: str | None = None
        self._changing = threading.Lock()  # one change of recipe or pack begins at a time
        self._writer = Background("overrides", 1)
        try:
            self._changeover = changeover = Changeover(line, folder, self.home, self.journal.set_recipe)
            self._overrides, self._rollout = changeover.overrides, Rollout(line, self.home, changeover)
        except BaseException:
            super().close()
            raise
        line.listen(self)
        ejectors = [ejector.name for ejector in settings.ejector]
        line.listen(Drift(ejectors, line.report, lambda: (line.inspector, line.inspector.min_score)))
        recent = RecentCrops(settings, line.inspector.geometries)
        self.gallery = Gallery(recent, self.home, lambda: self.pack)
        if settings.web:
            line.listen(recent)
            line.on_looks.append(recent.on_look)
            line.feed.on_look = recent.cut_out
        saved = self._overrides.now
        self.cut_short = saved.unanswered
        if self.cut_short:
            with suppress(OSError):
                self._overrides.save(unanswered=None)
        # Settings that have since lost every way to resume are the later word.
        commanded = (settings.mqtt and settings.mqtt.command_keys) or (settings.modbus and settings.modbus.allow_writes)
        can_be_told = bool(settings.web or commanded)
        if saved.paused and can_be_told:
            log.warning("paused, as it was when it stopped; resume on the page, by PLC or with `edgesort fleet send`")
            line.pause()
        if failure := changeover.restore(can_be_told):
            self._rollout.recover(failure)
        if settings.recipe:
            log.info("recipe %s", self.recipe)
        if line.inspector.pack.name in self._overrides.of(changeover.now.recipe).min_scores:
            log.info("min_score is %g, by command", line.inspector.min_score)

    @property
    def paused(self) -> bool:
        """The state `fault` hides a pause."""
        return self._line.paused

    @property
    def stats(self) -> Stats | None:
        return self._line.stats

    @property
    def pack(self) -> Pack:
        return self._line.inspector.pack

    @property
    def labels(self) -> list[str]:
        return self._line.inspector.pack.labels

    @property
    def recipes(self) -> list[str]:
        return list(self._changeover.recipes)

    @property
    def recipe(self) -> str:
        return self._changeover.recipe_name

    def rates(self) -> Rates:
        return self._last_minute.rates

    def about(self) -> About:
        return self._rollout.about()

    def latest(self) -> tuple[Image | None, Sequence[Item]]:
        """The first camera's last picture, and the items that were new in it."""
        return (look.view.picture, look.items) if (look := self._line.latest) else (None, ())

    def pause(self) -> None:
        """This and the methods below act at once, and then wait for the disk."""
        self._line.pause()
        self._save_pause()

    def check_again(self) -> None:
        """Let go of the faults that an empty belt can't disprove, as resuming does. It never ends a pause."""
        self._line.feed.forgive = True

    def resume(self) -> None:
        self._line.resume()
        self._save_pause()

    def choose_recipe(self, name: str, by: str = "page") -> None:
        """Returns once it is in force. Until then, and if it raises, the line sorts as before."""
        with self._changing:
            if name != self.recipe:
                self._check_room_in_lot()
                self._rollout.refuse_if_busy()
            self.loading_recipe = None if name == self.recipe else name
            try:
                self._changeover.choose(name, by)
            finally:
                self.loading_recipe = None
        self._tell_state()

    def set_min_score(self, min_score: float, by: str) -> str:
        """For the pack that is deciding, whose name it returns."""
        self._check_room_in_lot()
        return self._changeover.set_min_score(min_score, by)

    def change_pack(self, action: RollOut | SwitchPack | RollBack, answer: Answer) -> None:
        """Returns before it is done."""
        if not isinstance(action, RollBack):
            self._check_room_in_lot()
        with self._changing:
            self._rollout.obey(action, answer)

    def on_stats(self, stats: Stats) -> None:
        self._last_minute.add(stats)
        super().on_stats(stats)
        if self.paused != self._overrides.now.paused:  # the disk refused it
            self._writer.do(self._save_pause)

    def close(self) -> None:
        self._rollout.close()
        self._writer.close()
        self._save_pause()
        super().close()

    def _check_room_in_lot(self) -> None:
        if (lot := self.lot) and len(lot.get("changes", [])) >= MAX_CHANGES:
            message = (
                f"lot {lot['name']!r} has had {MAX_CHANGES} changes, which is all that it can record; end it first"
            )
            raise EdgesortError(Cause("lot_changes", message, name=lot["name"]))

    def _save_pause(self) -> None:
        try:
            while (paused := self.paused) != self._overrides.now.paused:
                self._overrides.save(paused=paused)
        except OSError as error:
            message = f"a restart would forget that the line was paused or resumed: {error.strerror}"
            self.report("disk", message, hold_s=UNSAVED_ALARM_S)
