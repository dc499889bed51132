"""The `edgesort` command."""

import io
import logging
import shlex
import sys
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from .. import __version__
from ..errors import EdgesortError

# Import name -> the extra that installs it.
EXTRAS = dict.fromkeys(["torch", "torchvision", "timm", "matplotlib", "pycocotools", "onnxscript"], "train")
EXTRAS["psycopg"] = "postgres"
FILE, FOLDER = click.Path(dir_okay=False, path_type=Path), click.Path(file_okay=False, path_type=Path)


class LazyGroup(click.Group):
    """Imports a subcommand only when it is called, so that help is instant and `run` never loads torch."""

    def __init__(self, *args: Any, table: dict[str, tuple[str, str]], **kwargs: Any) -> None:
        """`table` maps each name to its `module:attribute` and its line of help."""
        super().__init__(*args, **kwargs)
        self.table = table

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.table)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(self.table[cmd_name][0]) if cmd_name in self.table else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in self.table.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader has left
        except (EdgesortError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:
            if error.name not in EXTRAS:
                raise
            fix = shlex.join([sys.executable, "-m", "pip", "install", f"edgesort[{EXTRAS[error.name]}]"])
            raise click.ClickException(f"this needs {error.name}, which is not installed: run {fix}") from error


RUNTIME = {
    "demo": ("edge.cli.demo:demo", "Sort a simulated belt, end to end."),
    "run": ("edge.cli.run:run", "Sort a line."),
    "grade": ("edge.cli.grade:grade", "Grade photos."),
    "serve": ("edge.cli.serve:serve", "Grade by hand, from a phone or a screen."),
    "calibrate": ("edge.cli.calibrate:calibrate", "Measure a camera and its belt, and write a LINE.toml."),
    "doctor": ("edge.cli.doctor:doctor", "Check this machine and a line, with a fix for each failure."),
    "valves": ("edge.cli.valves:valves", "Test a line's nozzles, and show how often each valve has fired."),
    "rebuild": ("edge.cli.service:rebuild", "Build a unit's engines again, if they no longer run here."),
    "reset-pins": ("edge.cli.service:reset_pins", "Switch a line's outputs off after a crash."),
}
SUMMARIES = {
    "bench": "Measure speed on this machine.",
    "build": "Convert a model to FP16 or INT8, and check it.",
    "eval": "Score a pack on labelled images.",
    "tune": "Set thresholds from a buyer's tolerances.",
    "fleet": "Watch, command and update units, and collect their results.",
    "teach": "Teach a pack from the empty belt and a handful of each class.",
    "train": "Train a pack on your images.",
}
OFFLINE = {
    point.name: (point.value, SUMMARIES.get(point.name, "")) for point in entry_points(group="edgesort.commands")
}


@click.group(cls=LazyGroup, table=RUNTIME | OFFLINE, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="edgesort")
def main() -> None:
    """Sort and grade food: camera in, timed air jets and MQTT out."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name or a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    for package in ("edge", "edge_tools"):
        logging.getLogger(package).setLevel(logging.INFO)
