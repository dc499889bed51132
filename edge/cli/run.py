"""`edgesort run`."""

import gc
import logging
import signal
from pathlib import Path
from typing import Any

import click

from ..control.line_unit import LineUnit
from ..errors import naming
from ..journal.events import Stats
from ..line.assemble import Options, open_line
from ..line.line import Line
from ..line.shot_counts import ShotCounter, ShotCounts
from ..service import notifiers, reserve
from ..settings import LineSettings, load_settings
from . import FILE, FOLDER
from .terminal import open_terminal, shortfalls, summary
from .units import start_unit

log = logging.getLogger(__name__)


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=FILE)
@click.option("--items", type=FILE, help="Write every item here, as JSON Lines.")
@click.option("--pulses", type=FILE, help="Write when each pin switched here, as CSV.")
@click.option("--alarms", type=FILE, help="Write every alarm that is raised here, as JSON Lines.")
@click.option("--record", type=FOLDER, help="Record into this new folder.")
@click.option("--record-jpeg", is_flag=True, help="Record JPEGs: a fifth of the size, but not exact.")
@click.option("--video", type=FILE, help="Save the belt, with its decisions drawn on it, as .mp4, .mkv or .avi.")
@click.option("--fast", is_flag=True, help="Play a recording unpaced, on a virtual clock and mock pins.")
@click.option("--drive", is_flag=True, help="Let a recording work real pins and send picks.")
def run(line_toml: Path, **options: Any) -> None:
    """Sort the line that LINE.toml describes, until its recording ends or Ctrl-C."""
    settings = load_settings(line_toml)
    _check_broker_files(settings, line_toml)
    reserve(settings, line_toml)
    with open_line(settings, line_toml, Options(**options)) as line:
        stats, unit = sort(line, line_toml.parent)
    conclude(line, stats, unit)


def conclude(line: Line, stats: Stats, unit: LineUnit) -> None:
    """Sum up a line that has closed. Fails if records were lost."""
    click.echo(summary(stats))
    for text in shortfalls(stats, line.reporter.uninspected_mm, line.alarms.active.values(), unit.lot):
        click.echo(text)
    lost = [
        f"{writer.name} lacks {writer.lost} of its writes: {writer.cause}" for writer in line.writers if writer.lost
    ]
    if line.video and not line.video.failure:
        click.echo(line.video.summary)
    if failures := list(filter(None, [*lost, unit.journal.failure, line.video.failure if line.video else None])):
        raise click.ClickException("; ".join(failures))


def sort(line: Line, folder: Path = Path()) -> tuple[Stats, LineUnit]:
    """Run a line with all that listens to it. `folder` holds its settings file."""
    before = {number: signal.signal(number, lambda *_: line.stop()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        unit = _add_listeners(line, folder)
        gc.freeze()  # a full collection of all that was loaded would hold every thread up
        return line.run(), unit
    finally:
        gc.unfreeze()
        for number, handler in before.items():
            signal.signal(number, handler)


def _check_broker_files(settings: LineSettings, path: Path) -> None:
    """Refuse a bad certificate or password file before the line touches a pin or a file."""
    if settings.mqtt:
        from ..mqtt.endpoint import Endpoint

        with naming(path):
            Endpoint(settings.mqtt, path.parent)


def _add_listeners(line: Line, folder: Path) -> LineUnit:
    unit = start_unit(LineUnit(line, folder), folder)
    inspector = line.inspector
    log.info("pack %s on %s", inspector.pack.name, inspector.task.backend)
    if inspector.rules.untaken:
        log.info("no ejector takes: %s", ", ".join(inspector.rules.untaken))
    unsure = inspector.rules.unsure or ("the robot" if inspector.rules.routes.robot_takes_unsure else None)
    log.info("unsure items: %s", f"to {unsure}" if unsure else "off the belt's end")
    if line.settings.real_pins and not line.pulser.real_time_priority:
        log.warning("no real-time priority, so pulses may be milliseconds late; `edgesort doctor` gives the fix")
    listeners = line.reporter.listeners
    if line.settings.web:
        from ..web.line_unit import LinePageServer

        listeners.append(LinePageServer(line.settings.web, unit))
    if line.settings.real_pins and unit.home:
        listeners.append(ShotCounter(ShotCounts(unit.home)))
    listeners.append(open_terminal())
    listeners.extend(notifiers(lambda: line.progressing))
    return unit
