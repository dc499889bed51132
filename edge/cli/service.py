"""`edgesort reset-pins` and `edgesort rebuild`: the steps that systemd runs after and before a line."""

import subprocess
import sys
from pathlib import Path

import click

from ..errors import EdgesortError
from ..hardware.pins import open_output
from ..service import noted_outputs, real_outputs

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("line_toml", metavar="[LINE.toml]", type=FILE, required=False)
def reset_pins(line_toml: Path | None) -> None:
    """Switch off every output of LINE.toml or, in the service, of the line that it last ran."""
    if line_toml:
        from ..settings import load_settings

        outputs = real_outputs(load_settings(line_toml))
    else:
        outputs = noted_outputs()
    problems = []
    for pin, active_low in outputs:
        try:
            open_output("gpiod", pin, active_low=active_low).close()
        except (EdgesortError, OSError) as error:  # the other valves must still close
            problems.append(str(error))
    click.echo(f"{len(outputs) - len(problems)} of {len(outputs)} outputs switched off")
    if problems:
        raise EdgesortError(problems[0])


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=FILE)
def rebuild(line_toml: Path) -> None:
    """Build the engine for LINE.toml's pack, unless it already runs here. A JetPack upgrade calls for this."""
    from ..settings import load_settings

    product = load_settings(line_toml).product
    command = [sys.executable, "-m", "edge", "build", "--if-needed", "--backend", product.backend, "--", product.pack]
    sys.exit(subprocess.call(command, cwd=line_toml.parent))
