"""`edgesort teach`. Its parts are loaded late, so that help is instant and filming needs no torch."""

import select
import shlex
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from .lesson import Lesson
    from .rig import Rig
    from .samples import Samples

PATH = click.Path(path_type=Path)
ONLY_CLASS = "item"
EMPTY_S, CLASS_S = 10, 20  # from a live camera, where nobody is there to say when


def _classes(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = [value.partition("=")[::2] for value in values]
    if not all(label and source for label, source in pairs):
        raise click.BadParameter("write it as LABEL=SOURCE, such as good=good.mp4")
    return pairs


@click.command(context_settings={"show_default": True})
@click.argument("line", type=PATH, metavar="LINE.toml")
@click.option("--out", type=PATH, required=True, metavar="PACK", help="The pack's folder.")
@click.option("--empty", metavar="SOURCE", help="The belt running with nothing on it.")
@click.option(
    "--class",
    "classes",
    multiple=True,
    callback=_classes,
    metavar="LABEL=SOURCE",
    help="The belt with one class on it.",
)
@click.option("--samples", "folder", type=PATH, help="Where the work is kept. Default: PACK.samples")
@click.option("--corrected", metavar="PACK|DIR", help="Whose corrections from the gallery. Default: those of --out.")
@click.option("--seconds", type=click.FloatRange(0.1, 3600), help="Of a live camera. Default: until Enter.")
@click.option("--refilm", is_flag=True, help="Film a live camera again, in place of what was filmed before.")
@click.option("--collect-only", is_flag=True, help="Only film, for another machine to finish.")
@click.option(
    "--doubted",
    type=click.Choice(["keep", "drop", "move"]),
    default="keep",
    help="What training does with the items that look like another class.",
)
@click.option(
    "--finder", type=click.Choice(["auto", "plain", "learnt"]), default="auto", help="How items are told from the belt."
)
@click.option("--page", "port", type=click.IntRange(0, 65535), metavar="PORT", help="Film and teach from a page.")
@click.option("--page-host", default="127.0.0.1", help="On any other address it needs its token.")
@click.option("--steps", type=click.IntRange(1), help="For the classes. Default: 500 to 2400, by the samples.")
@click.option("--belt-steps", type=click.IntRange(1), default=2000, help="For a belt that has to be learnt.")
def teach(
    line: Path,
    out: Path,
    empty: str | None,
    classes: list[tuple[str, str]],
    folder: Path | None,
    corrected: str | None,
    seconds: float | None,
    refilm: bool,
    collect_only: bool,
    port: int | None,
    page_host: str,
    **options: Any,
) -> None:
    """Teach a pack from the empty belt and a handful of each class.

    SOURCE is whatever camera.source takes. With no --class, it asks for each in turn at the line's own camera, or
    takes the line's recording as one class. Run it again to go on after an interruption, or after moving or deleting
    pictures in PACK.samples/items.
    """
    from .collecting import Wanted, check_label, collect
    from .corrections import copy_corrections, find_corrections
    from .report import REPORT
    from .rig import read_rig
    from .samples import open_samples

    rig = read_rig(line)
    wanted = [Wanted(None, empty)] if empty else []
    wanted += [Wanted(check_label(label), source) for label, source in classes]
    folder = folder or Path(f"{out}.samples")
    if folder.resolve().is_relative_to(out.resolve()):
        raise click.BadParameter("keep the samples outside the pack", param_hint="--samples")
    corrections = find_corrections(line, out, corrected)
    with open_samples(folder) as samples:
        if corrections:
            copy_corrections(corrections, folder)
        if port is not None:
            collect(samples, rig, wanted, line.parent, partial(_cue, seconds), refilm)
            return _serve(line, rig, samples, out, options, {"host": page_host, "port": port})
        if not classes and (refilm or not any(take.facts.label for take in samples.takes)):
            source = rig.beside(line).camera.source
            if not rig.camera.live:
                wanted.append(Wanted(ONLY_CLASS, source))
            elif sys.stdin.isatty():
                labels = click.prompt("Name the classes, with commas between", default="good, bad").split(",")
                wanted = (wanted or [Wanted(None, source)]) + [Wanted(check_label(x.strip()), source) for x in labels]
            else:
                raise click.UsageError("name each class to film with --class LABEL=SOURCE")
        collect(samples, rig, wanted, line.parent, partial(_cue, seconds), refilm)
        if collect_only or not find_spec("torch"):
            click.echo(
                f"The samples are in {folder}. {'' if collect_only else 'This machine has no torch. '}Copy that folder "
                f"and {line.name} to a machine with edgesort[train], and there run:\n\n    "
                + shlex.join(["edgesort", "teach", line.name, "--out", out.name, "--samples", folder.name])
            )
            return
        _lesson(options).teach(samples, out)
    click.echo(f"See what to expect, and the items that disagree with their class, in {folder / REPORT}")


def _lesson(options: dict[str, Any]) -> "Lesson":
    from .lesson import Lesson

    return Lesson(**options)


def _serve(line: Path, rig: "Rig", samples: "Samples", out: Path, options: dict[str, Any], web: dict[str, Any]) -> None:
    from edge.files import state_folder
    from edge.strict import validated
    from edge.unit_settings import Web
    from edge.web.server import Server

    from .page import TeachPage

    (home := state_folder() / "teach").mkdir(parents=True, exist_ok=True, mode=0o700)
    page = TeachPage(rig.beside(line), samples, out, partial(_lesson, options))
    with closing(page), closing(Server(validated(Web, web, "--page-host"), page, home)) as server:
        server.announce()
        with suppress(KeyboardInterrupt):
            threading.Event().wait()


def _cue(seconds: float | None, label: str | None) -> Callable[[float], bool]:
    what = f"spread {label} on it, and nothing else" if label else "keep it empty"
    if sys.stdin.isatty():
        click.prompt(f"Start the belt and press Enter; then {what}", default="", show_default=False)
        if not seconds:
            click.echo(f"Press Enter when {'it' if label else 'the belt'} has all passed.")
            return lambda _: bool(select.select([sys.stdin], [], [], 0)[0] and sys.stdin.readline() is not None)
    limit_s = seconds or (CLASS_S if label else EMPTY_S)
    click.echo(f"Filming for {limit_s:g} s: run the belt, and {what}")
    return lambda filmed_s: filmed_s > limit_s
