"""Joining a line to its journal and its fleet."""

import base64
import logging
from contextlib import suppress
from pathlib import Path

import cv2

from ..background import Background
from ..errors import EdgesortError
from ..line.line import Line
from ..telemetry import actions
from ..telemetry.commands import Answer
from ..telemetry.events import Listener, State
from ..telemetry.settings import UnitSettings
from ..telemetry.unit import Telemetry
from .choices import Choices
from .rollout import Rollout

log = logging.getLogger(__name__)

SNAPSHOT_PX = 960


def check_broker_files(settings: UnitSettings, path: Path) -> None:
    """Refuse a bad certificate or password file before the line touches a pin or a file."""
    if settings.mqtt:
        from ..telemetry.access import Access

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
    telemetry.start(picks=settings.robot is not None)
    return telemetry


class Remote(Listener):
    """Does on a line what commands say, and again after a restart."""

    def __init__(self, line: Line, folder: Path, telemetry: Telemetry) -> None:
        self._line, self._telemetry = line, telemetry
        home, mqtt = telemetry.home, line.settings.mqtt
        self._choices = choices = Choices(home and home / "choices.toml", line.settings.product)
        self._rollout = rollout = Rollout(line, folder, home, choices)
        self._writer = Background("choices", 1)
        telemetry.about = rollout.about
        if choices.now.min_score != choices.now.written_min_score:
            log.info("min_score is %g, by command", choices.now.min_score)
        if choices.now.paused and mqtt and mqtt.command_keys:
            log.warning("paused by command; `edgesort fleet send resume` starts the line")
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

    def on_state(self, state: State) -> None:
        if state == "running" and self._choices.now.paused:  # it was resumed at the machine
            self._writer.do(lambda: self._choices.save(paused=self._telemetry.state == "paused"))

    def close(self) -> None:
        self._rollout.close()
        self._writer.close()

    def _pause(self, _: actions.Pause, answer: Answer) -> None:
        self._line.pause()
        self._choices.save(paused=True)
        answer("done", "paused")

    def _resume(self, _: actions.Resume, answer: Answer) -> None:
        self._choices.save(paused=False)
        self._line.resume()
        answer("done", "resumed")

    def _set_min_score(self, action: actions.SetMinScore, answer: Answer) -> None:
        self._choices.save(min_score=action.min_score)
        self._rollout.set_min_score(action.min_score)
        answer("done", f"min_score is {action.min_score:g}")

    def _snapshot(self, _: actions.Snapshot, answer: Answer) -> None:
        if not (look := self._line.latest):
            raise EdgesortError("the camera has given no picture yet")
        picture = look.view.picture
        if (scale := SNAPSHOT_PX / max(picture.shape[:2])) < 1:
            size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
            picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
        answer("done", f"{picture.shape[1]}x{picture.shape[0]} pixels", jpeg=base64.b64encode(jpeg).decode())
