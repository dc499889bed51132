"""`edgesort train shellfish` and `shellfish-fast`."""

from pathlib import Path
from typing import Any

import click

from edge.packs.pack import ItemSize, Suppression

from ..options import length_option
from .recipe import Recipe

SIZE_PX = (416, 320)
COARSEST_STRIDE_PX = 32
CPU_BATCH, GPU_BATCH = 8, 32
DATA_HELP = "DATA holds photos with VOC, YOLO, COCO, LabelMe, CVAT or CSV labels. If stopped, run it again to resume."


def _whole_cells(_context: click.Context, _option: click.Parameter, size_px: tuple[int, int]) -> tuple[int, int]:
    if any(side % COARSEST_STRIDE_PX for side in size_px):
        raise click.BadParameter(f"both sides must be multiples of {COARSEST_STRIDE_PX}")
    return size_px


def _command(name: str, summary: str, backbones: list[str], two_stage: bool, steps: tuple[int, int]) -> click.Command:
    """`steps` are the defaults on a CPU and on a GPU."""
    folder, side = click.Path(path_type=Path), click.IntRange(2 * COARSEST_STRIDE_PX, 2048)

    @click.command(name, help=f"{summary}\n\n{DATA_HELP}", context_settings={"show_default": True})
    @click.argument("data", type=folder)
    @click.option("--out", required=True, type=folder, help="The pack's folder.")
    @click.option("--others", multiple=True, type=folder, help="A folder of pictures of what is not the product.")
    @length_option
    @click.option("--backbone", type=click.Choice(backbones), default=backbones[0])
    @click.option(
        "--nms",
        type=click.Choice(["linear", "gaussian", "hard"]),
        default="linear",
        help="Soft-NMS of either kind, or plain NMS.",
    )
    @click.option("--size", type=(side, side), default=SIZE_PX, metavar="WIDTH HEIGHT", callback=_whole_cells)
    @click.option("--steps", type=click.IntRange(1), help=f"Default: {steps[0]}, or {steps[1]} on a GPU.")
    @click.option("--batch", type=click.IntRange(2), help=f"Default: {CPU_BATCH}, or {GPU_BATCH} on a GPU.")
    @click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Shorten the training to end by then.")
    def command(data: Path, out: Path, item: ItemSize | None, **given: Any) -> None:
        import torch  # takes seconds, which help and a mistyped option need not wait for

        from .pipeline import train_detector

        usual_steps, usual_batch = (steps[1], GPU_BATCH) if torch.cuda.is_available() else (steps[0], CPU_BATCH)
        schedule = given["steps"] or usual_steps, given["batch"] or usual_batch, given["minutes"]
        recipe = Recipe(given["backbone"], two_stage, given["size"], *schedule)
        train_detector(data, out, recipe, Suppression(method=given["nms"]), item, list(given["others"]))

    return command


shellfish = _command(
    "shellfish", "Train Faster R-CNN for any list of species.", ["densenet121", "resnet50"], True, (600, 5000)
)
shellfish_fast = _command(
    "shellfish-fast", "Train a small one-stage detector.", ["mobilenetv4", "resnet50"], False, (2500, 12000)
)
