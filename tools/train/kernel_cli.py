"""`edgesort train kernel` and `kernel-paper`."""

from pathlib import Path
from typing import Any

import click

from .options import length_option


def _command(name: str, steps: int, summary: str) -> click.Command:
    @click.command(name, help=f"{summary}\n\nDATA has a folder for each class, and one item in each photo.")
    @click.argument("data", type=click.Path(path_type=Path))
    @click.option("--out", required=True, type=click.Path(path_type=Path), help="The pack's folder.")
    @length_option
    @click.option(
        "--favour",
        type=(str, click.FloatRange(0.01, 100)),
        metavar="LABEL FACTOR",
        help="Multiply one label's odds: above 1 for the good class loses less good product, and passes more defects.",
    )
    @click.option("--steps", type=click.IntRange(1), default=steps, show_default=True)
    @click.option("--batch", type=click.IntRange(2), default=64, show_default=True)
    @click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True)
    def command(**options: Any) -> None:
        from .kernels import train_kernels  # torch takes seconds to load, which help need not wait for

        train_kernels(name, **options)

    return command


kernel = _command("kernel", 4000, "Train a small, fast classifier for items on a plain belt.")
kernel_paper = _command("kernel-paper", 2000, "Train the peanut paper's network, in the paper's way.")
