"""Options that several subcommands share."""

from typing import get_args

import click

from ..inference.runner import Backend

backend_option = click.option(
    "--backend",
    type=click.Choice(get_args(Backend)),
    default="auto",
    help="auto uses TensorRT where it is installed, and the CPU elsewhere.",
)
