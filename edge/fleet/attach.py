"""Joining a line to its journal and its fleet."""

from pathlib import Path

from ..line.line import Line
from ..telemetry.unit import Telemetry


def attach(line: Line, folder: Path) -> Telemetry:
    """`folder` holds the settings file. The line's listeners close what this opens."""
    settings = line.settings
    telemetry = Telemetry(settings, folder, role="line", replay=not settings.camera.live, report=line.report)
    line.reporter.listeners.append(telemetry)
    telemetry.start(picks=settings.robot is not None)
    return telemetry
