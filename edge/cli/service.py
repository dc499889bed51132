"""`edgesort reset-pins` and `edgesort rebuild`: the steps that systemd runs after and before a unit."""

import subprocess
import sys
from pathlib import Path

import click

from ..errors import EdgesortError
from ..hardware.drivers import is_real
from ..hardware.switchboard import switch_off
from ..service import noted_wiring
from . import FILE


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
@click.argument("path", metavar="LINE.toml|UNIT.toml", type=FILE)
def rebuild(path: Path) -> None:
    """Build the engine of each pack that these settings use, unless it runs here. A JetPack upgrade calls for this."""
    command = [sys.executable, "-m", "edge", "build", "--if-needed", "--backend"]
    statuses = [subprocess.call([*command, backend, "--", pack], cwd=path.parent) for pack, backend in _packs_of(path)]
    sys.exit(1 if any(statuses) else 0)


def _packs_of(path: Path) -> list[tuple[str, str]]:
    """Each with its back end."""
    from ..packs.pack import bundled_packs, load_pack
    from ..packs.store import check_images
    from ..settings import load_settings
    from ..station.settings import StationSettings
    from ..strict import read_toml, validated

    if "belt" in (values := read_toml(path)):
        products = [recipe.product for recipe in load_settings(path).recipes().values()]
        return list(dict.fromkeys((product.pack, product.backend) for product in products))
    settings = validated(StationSettings, values, path)
    # Of the bundled packs, one that was never built here has no images to be built on, and the unit leaves it out.
    built = (name for name in bundled_packs() if check_images(load_pack(name)))
    return [(pack, settings.backend) for pack in settings.packs or built]
