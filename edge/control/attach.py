"""Joining a line to its journal and its fleet."""

import base64
import logging
from contextlib import suppress
from pathlib import Path

import cv2

from ..background import Background
from ..errors import EdgesortError
from ..journal.events import Listener, State, Stats
from ..journal.settings import UnitSettings
from ..line.line import Line
from ..mqtt.commands import Answer
from . import actions
from .choices import Choices
from .drift import Drift
from .rollout import Rollout
from .unit import Telemetry

log = logging.getLogger(__name__)

SNAPSHOT_PX = 960
UNSAVED_ALARM_S = 5


def check_broker_files(settings: UnitSettings, path: Path) -> None:
    """Refuse a bad certificate or password file before the line touches a pin or a file."""
    if settings.mqtt:
        from ..mqtt.access import Access

        try:
            Access(settings.mqtt, path.parent)
        except EdgesortError as error:
            raise EdgesortError(f"{path}: {error}") from error


def attach(line: Line, folder: Path) -> Telemetry:
    """Call it before the line runs. `folder` holds the settings file. The line's listeners close what this opens."""
    settings, listeners = line.settings, line.reporter.listeners
    telemetry = Telemetry(settings, folder, role="line", replay=not settings.camera.live, report=line.report)
    listeners.append(telemetry)
    listeners.append(Remote(line, folder, telemetry))  # listeners are closed last first
    ejectors, feed = [ejector.name for ejector in settings.ejector], line.feed
    listeners.append(Drift(ejectors, line.report, lambda: (feed.inspector, feed.inspector.min_score)))
    telemetry.start(picks=settings.robot is not None)
    return telemetry


class Remote(Listener):
    """Does on a line what commands say, and again after a restart."""

    def __init__(self, line: Line, folder: Path, telemetry: Telemetry) -> None:
        self._line = line
        home, mqtt = telemetry.home, line.settings.mqtt
        self._choices = choices = Choices(home and home / "choices.toml", line.settings.product, folder)
        self._rollout = rollout = Rollout(line, folder, home, choices)
        self._writer = Background("choices", 1)
        telemetry.about = rollout.about
        # Settings that have since lost every way to resume are the later word.
        if choices.now.paused and (line.settings.web or (mqtt and mqtt.command_keys)):
            log.warning("paused, as it was when it stopped; resume on the page, or with `edgesort fleet send`")
            line.pause()
        if telemetry.publisher:
            commands = telemetry.publisher.commands
            commands.handlers |= dict.fromkeys([actions.RollOut, actions.SwitchPack, actions.RollBack], rollout.obey)
            commands.handlers |= {actions.Pause: self._pause, actions.Resume: self._resume}
            commands.handlers |= {actions.SetMinScore: self._set_min_score, actions.Snapshot: self._snapshot}
            if choices.now.unanswered:
                commands.answer(choices.now.unanswered)("failed", "the unit restarted, and kept its pack")
                with suppress(OSError):
                    choices.save(unanswered=None)
        rollout.restore()
        if (name := line.feed.inspector.pack.name) in choices.now.min_scores:
            log.info("min_score is %g, by command", choices.now.min_scores[name])

    def on_state(self, state: State) -> None:
        self._keep_pause()

    def on_stats(self, stats: Stats) -> None:
        self._keep_pause()  # during a fault, a pause changes no state

    def close(self) -> None:
        self._rollout.close()
        self._writer.close()
        self._save_pause()

    def _keep_pause(self) -> None:
        """Whoever paused or resumed the line."""
        if self._line.paused != self._choices.now.paused:
            self._writer.do(self._save_pause)

    def _save_pause(self) -> None:
        try:
            if (paused := self._line.paused) != self._choices.now.paused:
                self._choices.save(paused=paused)
        except OSError as error:
            message = f"a restart would forget that the line was paused or resumed: {error.strerror}"
            self._line.report("disk", message, hold_s=UNSAVED_ALARM_S)

    def _pause(self, _: actions.Pause, answer: Answer) -> None:
        self._line.pause()
        self._choices.save(paused=True)
        answer("done", "paused")

    def _resume(self, _: actions.Resume, answer: Answer) -> None:
        self._choices.save(paused=False)
        self._line.resume()
        answer("done", "resumed")

    def _set_min_score(self, action: actions.SetMinScore, answer: Answer) -> None:
        name = self._rollout.set_min_score(action.min_score)
        answer("done", f"min_score is {action.min_score:g} for {name}")

    def _snapshot(self, _: actions.Snapshot, answer: Answer) -> None:
        if not (look := self._line.latest):
            raise EdgesortError("the camera has given no picture yet")
        picture = look.view.picture
        if (scale := SNAPSHOT_PX / max(picture.shape[:2])) < 1:
            size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
            picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
        answer("done", f"{picture.shape[1]}x{picture.shape[0]} pixels", jpeg=base64.b64encode(jpeg).decode())
