"""`edgesort train classifier` and `detector`, and their presets. Torch is loaded late, so that help is instant."""

import copy
from typing import Any

import click

from .detection.design import BACKBONES, COARSEST_STRIDE_PX, USUAL_PX
from .names import ALEXNET_1024, FULL_SIDE_PX, SMALL_BACKBONE, SMALL_SIDE_PX
from .options import BACKBONE_PX, DATA_AND_OUT, LENGTH_MM, OTHERS, PATH, SEED, with_options

SIDE_PX = click.IntRange(2 * COARSEST_STRIDE_PX, 2048)
Size = tuple[int, int]
SHOWN = {"show_default": True}


def _preset(command: click.Command, name: str, **defaults: Any) -> click.Command:
    preset = copy.copy(command)
    preset.name, preset.context_settings = name, SHOWN | {"default_map": defaults}
    return preset


@click.command(context_settings=SHOWN)
@with_options(*DATA_AND_OUT, LENGTH_MM, OTHERS, SEED)
@click.option(
    "--network",
    type=click.Choice(["auto", "cutout", "paper", "photo", "banana", "banana-paper", "beef", "beef-paper"]),
    default="auto",
    help="`cutout` is small and fast, for items on a plain belt, and `paper` is the peanut paper's. "
    "The others take whole photos, whatever is behind the item: `photo` is for any product. "
    "`auto` takes `cutout` if the backgrounds are plain, and otherwise `photo`.",
)
@click.option(
    "--favour",
    type=(str, click.FloatRange(0.01, 100)),
    metavar="LABEL FACTOR",
    help="Multiply one label's odds: above 1 for the good class loses less good product, and passes more defects.",
)
@click.option("--steps", type=click.IntRange(1), default=4000)
@click.option("--batch", type=click.IntRange(2), default=64)
@click.option("--backbone", default=SMALL_BACKBONE, help="For whole photos: a timm or torchvision name.")
@click.option("--size", type=BACKBONE_PX, default=SMALL_SIDE_PX, help="The side, in pixels, of the backbone's input.")
@click.option("--fat-masks", type=PATH, metavar="DIR", help="For beef: images/ and masks/, to train the fat finder.")
@click.option(
    "--source",
    "sources",
    multiple=True,
    type=PATH,
    metavar="DIR",
    help="For `photo` and `banana`: other people's photos in class folders. Each is also left out in turn, and scored.",
)
@click.option("--spans", multiple=True, metavar="CLASS=LABEL,...", help="The labels that a source's class may be.")
@click.pass_context
def classifier(context: click.Context, network: str, **given: Any) -> None:
    """Train a classifier. DATA has a folder for each class, named so that any stages sort in order."""
    from .background import network_for

    network = network_for(given["data"]) if network == "auto" else network
    cuts_out = network in ("cutout", "paper")
    for name in ("others", "backbone", "size", "fat_masks", "sources", "spans") if cuts_out else ("favour", "batch"):
        del given[name]
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} is not for --network {network}")
    from .classifier import train_on_folder
    from .produce.stages import train_stages

    (train_on_folder if cuts_out else train_stages)(network, **given)


def _whole_cells(_context: click.Context, _option: click.Parameter, size_px: Size | None) -> Size | None:
    if any(side % COARSEST_STRIDE_PX for side in size_px or ()):
        raise click.BadParameter(f"both sides must be multiples of {COARSEST_STRIDE_PX}")
    return size_px


@click.command(context_settings=SHOWN)
@with_options(*DATA_AND_OUT, LENGTH_MM, OTHERS)
@click.option("--two-stage/--one-stage", default=False, help="Faster R-CNN, or a small and fast detector.")
@click.option("--backbone", type=click.Choice(list(BACKBONES)), default="mobilenetv4")
@click.option(
    "--nms", type=click.Choice(["linear", "gaussian", "hard"]), default="linear", help="Soft-NMS, or plain NMS."
)
@click.option(
    "--size", type=(SIDE_PX, SIDE_PX), metavar="WIDTH HEIGHT", callback=_whole_cells, help="Default: to suit the items."
)
@click.option("--steps", type=click.IntRange(1), help="Default: 2500, or 600 for two stages; more on a GPU.")
@click.option("--batch", type=click.IntRange(2), help="Default: 8, or 32 on a GPU.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Shorten the training to end by then.")
def detector(**given: Any) -> None:
    """Train a detector. DATA holds photos with VOC, YOLO, COCO, LabelMe, CVAT or CSV labels.

    If stopped, run it again to resume.
    """
    from .detection.pipeline import train_detector

    train_detector(**given)


kernel = _preset(classifier, "kernel", network="cutout")
kernel_paper = _preset(classifier, "kernel-paper", network="paper", steps=2000)
banana = _preset(
    classifier, "banana", network="banana", steps=700, size=FULL_SIDE_PX, spans=["unripe=1_green,2_turning"]
)
banana_paper = _preset(
    classifier, "banana-paper", network="banana-paper", steps=2500, backbone=ALEXNET_1024, size=FULL_SIDE_PX
)
beef = _preset(classifier, "beef", network="beef", steps=900)
beef_paper = _preset(classifier, "beef-paper", network="beef-paper", steps=1500)
shellfish = _preset(detector, "shellfish", two_stage=True, backbone="densenet121", size=USUAL_PX)
shellfish_fast = _preset(detector, "shellfish-fast", size=USUAL_PX)
