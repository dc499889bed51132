"""`edgesort build`."""

from pathlib import Path
from typing import get_args

import click

from edge.commands.options import backend_option
from edge.inference.pack import load_pack
from edge.inference.runner import Backend

from .pipeline import build_pack
from .trial import Precision


@click.command()
@click.argument("source")
@click.option("--images", type=click.Path(path_type=Path))
@click.option("--precision", type=click.Choice(get_args(Precision)), default="auto")
@backend_option
def build(source: str, images: Path | None, precision: Precision, backend: Backend) -> None:
    """Convert a pack to FP16 or INT8, and check it."""
    print(build_pack(load_pack(source), images, precision, backend))
