"""What can be asked of a line, besides what any unit does. What it is told holds after a restart."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..background import Background
from ..images import Image
from ..journal.events import Stats
from ..journal.messages import About
from ..line.line import Line
from ..sorting.item import Item
from .actions import RollBack, RollOut, SwitchPack
from .answer import Answer
from .drift import Drift
from .overrides import OverrideFile
from .rates import LastMinute, Rates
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
        self._last_minute = LastMinute()
        self._writer = Background("overrides", 1)
        try:
            self._overrides = OverrideFile(self.home and self.home / "choices.toml", settings.product, folder)
            self._rollout = Rollout(line, folder, self.home, self._overrides)
        except BaseException:
            super().close()
            raise
        line.listen(self)
        ejectors = [ejector.name for ejector in settings.ejector]
        line.listen(Drift(ejectors, line.report, lambda: (line.inspector, line.inspector.min_score)))
        saved = self._overrides.now
        self.cut_short = saved.unanswered
        if self.cut_short:
            with suppress(OSError):
                self._overrides.save(unanswered=None)
        # Settings that have since lost every way to resume are the later word.
        if saved.paused and (settings.web or (settings.mqtt and settings.mqtt.command_keys)):
            log.warning("paused, as it was when it stopped; resume on the page, or with `edgesort fleet send`")
            line.pause()
        self._rollout.restore()
        if (name := line.inspector.pack.name) in saved.min_scores:
            log.info("min_score is %g, by command", saved.min_scores[name])

    @property
    def paused(self) -> bool:
        """The state `fault` hides a pause."""
        return self._line.paused

    @property
    def stats(self) -> Stats | None:
        return self._line.stats

    @property
    def labels(self) -> list[str]:
        return self._line.inspector.pack.labels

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

    def resume(self) -> None:
        self._line.resume()
        self._save_pause()

    def set_min_score(self, min_score: float) -> str:
        """For the pack that is deciding, whose name it returns."""
        return self._rollout.set_min_score(min_score)

    def change_pack(self, action: RollOut | SwitchPack | RollBack, answer: Answer) -> None:
        """Returns before it is done."""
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

    def _save_pause(self) -> None:
        try:
            while (paused := self.paused) != self._overrides.now.paused:
                self._overrides.save(paused=paused)
        except OSError as error:
            message = f"a restart would forget that the line was paused or resumed: {error.strerror}"
            self.report("disk", message, hold_s=UNSAVED_ALARM_S)
