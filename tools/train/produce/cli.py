"""The commands that only one product has. Each loads torch late, so that help is instant."""

from pathlib import Path
from typing import Any

import click

from ..names import FULL_SIDE_PX, PAPER
from ..options import BACKBONE_PX, DATA_AND_OUT, OTHERS, PATH, SEED, with_options


@click.command("banana-compare")
@click.argument("data", type=PATH)
@click.argument("backbones", nargs=-1)
@click.option("--size", type=BACKBONE_PX, default=FULL_SIDE_PX, show_default=True, help="The backbones' input.")
def banana_compare(data: Path, backbones: tuple[str, ...], size: int) -> None:
    """Compare BACKBONES (default: the banana paper's) on DATA by accuracy, speed and size."""
    from .compare import compare_backbones

    compare_backbones(data, backbones or PAPER, size)


@click.command()
@with_options(*DATA_AND_OUT, OTHERS, SEED)
@click.option("--steps", type=click.IntRange(0), default=2000, show_default=True, help="0 keeps the bundled finder.")
@click.option("--grades", default="P,1,2", show_default=True, help="Best first.")
@click.option("--rot-masks", type=PATH, metavar="DIR", help="Has images/ and masks/: red on sound skin, blue on rot.")
def mango(grades: str, **options: Any) -> None:
    """Train the defect finder, and fit the grades' limits.

    DATA has photos of fruit on a white or grey table, and a grades.csv with the columns fruit, file and grade.
    """
    from .mango import train_mango

    train_mango(grades=[grade.strip() for grade in grades.split(",")], **options)


@click.command("beef-fat", context_settings={"show_default": True})
@click.argument("masks", type=PATH)
@with_options(*DATA_AND_OUT, SEED)
@click.option("--pack", "base", default="beef", help="The pack to copy.")
@click.option("--steps", type=click.IntRange(1), default=10000)
def beef_fat(**options: Any) -> None:
    """Train the fat finder alone. MASKS has images/ and masks/, white on fat; DATA has a folder for each level."""
    from .fat import train_fat

    train_fat(**options)


@click.command()
@with_options(*DATA_AND_OUT, OTHERS, SEED)
@click.option("--pack", "base", required=True, help="The pack to copy.")
@click.option("--product", required=True, help="Its name in a refusal, such as 'peanut kernels'.")
def recogniser(**options: Any) -> None:
    """Teach a copy of a pack to refuse photos of other products. DATA has photos of its own, and needs no labels."""
    from .recogniser import train_recogniser

    train_recogniser(**options)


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
