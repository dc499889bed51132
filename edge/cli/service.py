"""`edgesort reset-pins` and `edgesort rebuild`: the steps that systemd runs after and before a line."""

import subprocess
import sys
from pathlib import Path

import click

from ..errors import EdgesortError
from ..hardware.drivers import is_real
from ..hardware.switchboard import switch_off
from ..service import noted_wiring

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("line_toml", metavar="[LINE.toml]", type=FILE, required=False)
def reset_pins(line_toml: Path | None) -> None:
    """Switch off every output of LINE.toml or, in the service, of the line that it last ran."""
    if line_toml:
        from ..settings import load_settings

        wiring = load_settings(line_toml).wiring()
    else:
        wiring = noted_wiring()
    results = list(switch_off(wiring)) if is_real(wiring.driver) else []
    done = sum(count for count, problem in results if not problem)
    click.echo(f"{done} of {sum(count for count, _ in results)} outputs switched off")
    if problem := next((problem for _, problem in results if problem), None):
        raise EdgesortError(problem)


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=FILE)
def rebuild(line_toml: Path) -> None:
    """Build the engine for LINE.toml's pack, unless it already runs here. A JetPack upgrade calls for this."""
    from ..settings import load_settings

    product = load_settings(line_toml).product
    command = [sys.executable, "-m", "edge", "build", "--if-needed", "--backend", product.backend, "--", product.pack]
    sys.exit(subprocess.call(command, cwd=line_toml.parent))
