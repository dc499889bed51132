"""The field recipes' commands. Each imports its recipe late: torch takes seconds, which help need not wait for."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..options import DATA_AND_OUT, PATH, SEED, with_options
from .names import ALEXNET_1024, FULL_SIDE_PX, PAPER, SMALL_BACKBONE, SMALL_SIDE_PX

MASKS = "A folder with images/ and masks/"


def _size_option(default_px: int) -> Callable[[Any], Any]:
    text = "The side, in pixels, at which the backbone sees a photo."
    return click.option("--size", type=click.IntRange(32, 1024), default=default_px, show_default=True, help=text)


def _training_options(steps: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    text = "Photos to refuse: empty tables and other products. Without any, only drawn ones are used."
    others = click.option("--others", multiple=True, type=PATH, metavar="DIR", help=text)
    return with_options(
        *DATA_AND_OUT, others, click.option("--steps", type=click.IntRange(1), default=steps, show_default=True), SEED
    )


def _stages_command(
    name: str, summary: str, steps: int, backbone: tuple[str, int] | None = None, *, meat: bool = False
) -> click.Command:
    """`backbone` is the default one's name and its input's side."""

    @click.command(name, help=f"{summary}\n\nDATA has a folder for each stage, named so that they sort in order.")
    @_training_options(steps)
    def command(**options: Any) -> None:
        from .stages import train_stages

        train_stages(name, **options)

    if backbone:
        text = f"A timm or torchvision name, such as {', '.join(PAPER)}."
        command.params.append(click.Option(["--backbone"], default=backbone[0], show_default=True, help=text))
        _size_option(backbone[1])(command)
    if meat:
        text = f"{MASKS}, white on the fat, to train the fat finder. Default: use the bundled one."
        command.params.append(click.Option(["--fat-masks"], type=PATH, metavar="DIR", help=text))
    return command


SMALL, PAPERS_BEST = (SMALL_BACKBONE, SMALL_SIDE_PX), (ALEXNET_1024, FULL_SIDE_PX)
banana = _stages_command("banana", "Fine-tune an ImageNet backbone on stages of ripeness.", 4000, SMALL)
banana_paper = _stages_command("banana-paper", "Train a head on a frozen backbone, as in the paper.", 2500, PAPERS_BEST)
beef = _stages_command("beef", "Fine-tune an ImageNet backbone on levels of marbling.", 900, SMALL, meat=True)
beef_paper = _stages_command("beef-paper", "Train the beef paper's four convolutions.", 1500, meat=True)


@click.command("banana-compare")
@click.argument("data", type=PATH)
@click.argument("backbones", nargs=-1)
@_size_option(FULL_SIDE_PX)
def banana_compare(data: Path, backbones: tuple[str, ...], size: int) -> None:
    """Compare BACKBONES (default: the banana paper's) on DATA by accuracy, speed and size."""
    from .compare import compare_backbones

    compare_backbones(data, backbones or PAPER, size)


@click.command()
@_training_options(2000)
@click.option("--grades", default="P,1,2", show_default=True, help="Best first.")
@click.option("--rot-masks", type=PATH, metavar="DIR", help=f"{MASKS}, red on sound skin and blue on rot.")
def mango(grades: str, **options: Any) -> None:
    """Train the defect finder, and fit the grades' limits.

    DATA has photos of fruit on a white or grey table, and a grades.csv with the columns fruit, file and grade.
    """
    from .mango import train_mango

    train_mango(grades=[grade.strip() for grade in grades.split(",")], **options)


@click.command("mango-rot")
@click.argument("pairs", type=PATH)
@click.option("--out", type=PATH, default="mango-rot", show_default=True, help="The new pack's folder.")
@click.option("--pack", default="mango", show_default=True, help="The pack that measures the defects.")
@click.option(
    "--limit",
    "limits",
    multiple=True,
    type=click.FloatRange(0, 1, max_open=True),
    help="Grade by rot: the highest rot ratio of a grade, once for each but the worst. Default: grade by defects.",
)
def mango_rot(pairs: Path, out: Path, pack: str, limits: tuple[float, ...]) -> None:
    """Fit the 1-3-1 network to PAIRS, a CSV file with the columns defect_ratio and rot_ratio."""
    from .rot import train_rot

    train_rot(pairs, out, pack, list(limits) or None)
