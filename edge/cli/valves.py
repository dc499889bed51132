"""`edgesort valves`."""

from pathlib import Path

import click

from ..commissioning.nozzles import BETWEEN_S, Nozzle, fire_nozzles, list_nozzles
from ..errors import EdgesortError
from ..journal.home import unit_folder
from ..line.shot_counts import ShotCounts
from ..settings import load_settings
from ..sorting.settings import expand_pins
from ..strict import suggest
from . import FILE


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=FILE)
@click.argument("pins", nargs=-1)
@click.option("--fire", is_flag=True, help="Open each in turn, briefly. Keep hands and eyes clear.")
@click.option("--times", type=click.IntRange(1, 1000), default=1, help="Rounds to fire.")
@click.option("--gap-s", type=click.FloatRange(0, 60), default=BETWEEN_S, show_default=True, help="Before each shot.")
@click.option("--replaced", is_flag=True, help="Count PINS from 0 again: their valves are new.")
def valves(line_toml: Path, pins: tuple[str, ...], fire: bool, times: int, gap_s: float, replaced: bool) -> None:
    """Show how often each valve has fired, or test the nozzles. PINS, such as OUT3 or OUT9..OUT16, choose some."""
    settings = load_settings(line_toml)
    nozzles = _chosen(list_nozzles(settings), pins)
    counts = ShotCounts(unit_folder(settings, "line"))
    nothing_kept = f"no shots have been counted in {counts.path.parent}; for a service's, use sudo -u edgesort"
    if replaced:
        if not pins:
            raise click.UsageError("name the PINS whose valves were replaced")
        if not counts.path.exists():
            raise EdgesortError(nothing_kept)
        counts.reset([nozzle.pin for nozzle in nozzles])
    if fire:
        if not settings.real_pins:
            raise click.UsageError("--fire needs real pins, and this file's are mock ones")
        if not gap_s >= 0:
            raise click.BadParameter("give a number of seconds", param_hint="--gap-s")
        fire_nozzles(settings, nozzles * times, click.echo, gap_s)
        return
    if not (known := counts.read()):
        click.echo(nothing_kept, err=True)
    click.echo(f"{'shots':>13}  {'since':10}  valve")
    for nozzle in nozzles:
        shots, since = known.get(nozzle.pin.upper(), (0, ""))
        click.echo(f"{shots:13,}  {since[:10]:10}  {nozzle}")


def _chosen(nozzles: list[Nozzle], pins: tuple[str, ...]) -> list[Nozzle]:
    by_pin = {nozzle.pin.upper(): nozzle for nozzle in nozzles}
    if not by_pin:
        raise EdgesortError("this line has no valves")
    try:
        return [by_pin[pin.upper()] for pin in expand_pins(list(pins))] or nozzles
    except ValueError as error:
        raise EdgesortError(str(error)) from error
    except KeyError as error:
        raise EdgesortError(f"no valve is on pin {error}; {suggest(error.args[0], by_pin)}") from None
