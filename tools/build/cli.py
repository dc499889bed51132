"""`edgesort build`."""

import csv
import math
import os
import re
from dataclasses import fields
from fractions import Fraction
from pathlib import Path
from typing import Any, get_args

import click

from edge.cli.options import backend_option
from edge.errors import EdgesortError
from edge.files import read_text
from edge.packs.pack import MANIFEST, Pack, load_pack
from edge.packs.store import check_images, read_reference
from edge.vision.inputs import Resample

from .bare import BareModel
from .contest import Precision
from .engine import WORKSPACE_MB
from .gate import MIN_AGREEMENT
from .hints import MAX_TEXT_MB, Hints, parse_labels
from .pipeline import Settings, build_pack, is_ready
from .study import study_import, study_pack


def _labels(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    if text is None:
        return None
    path = Path(text)
    if not os.access(path, os.R_OK) or not path.is_file():
        if path.suffix == ".txt":
            raise click.BadParameter(f"{path}: no such file")
        return [label.strip() for label in next(csv.reader([text], skipinitialspace=True), [])]
    try:
        return parse_labels(read_text(path, MAX_TEXT_MB))
    except EdgesortError as error:
        raise click.BadParameter(str(error)) from error


def _channels(_: click.Context, option: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        values = tuple(float(Fraction(part)) if "/" in part else float(part) for part in text.strip("[]()").split(","))
    except (ValueError, ZeroDivisionError):
        values = ()
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise click.BadParameter("give one number, or three as R,G,B")
    if max(map(abs, values)) > 2:
        raise click.BadParameter("it applies to RGB in 0..1; divide values meant for 0..255 by 255")
    if option.name == "std" and min(values) < 1e-6:
        raise click.BadParameter("it must be above 0")
    return values


def _size(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,5})(?:[xX]([1-9]\d{0,5}))?", text)):
        raise click.BadParameter("give it in pixels as WxH, such as 224x224")
    return int(match[1]), int(match[2] or match[1])


@click.command()
@click.argument("source", metavar="MODEL.onnx|PACK")
@click.option("--images", type=click.Path(path_type=Path), help="Your images. Default: those that the pack keeps.")
@click.option(
    "--precision",
    type=click.Choice(get_args(Precision)),
    default="auto",
    help="auto keeps the fastest that passes the check.",
)
@click.option("--labels", callback=_labels, metavar="A,B|FILE", help="A bare model's classes, in its outputs' order.")
@click.option("--mean", callback=_channels, metavar="R,G,B", help="What a bare model subtracts from RGB in 0..1.")
@click.option("--std", callback=_channels, metavar="R,G,B", help="What it then divides by; 1/255 gives it 0..255.")
@click.option("--size", "size_px", callback=_size, metavar="WxH", help="A bare model's input size, if that is free.")
@click.option("--bgr", is_flag=True, help="The bare model takes its channels as blue, green, red.")
@click.option(
    "--fit",
    type=click.Choice(["stretch", "crop", "letterbox"]),
    help="How a bare model's photos were made its shape. Default: what its files say, or else stretch.",
)
@click.option(
    "--resize",
    "resize_px",
    callback=_size,
    metavar="N|WxH",
    help="The size that they were given before their middle was kept.",
)
@click.option("--resample", type=click.Choice(get_args(Resample)), help="The filter that resized them.")
@click.option("--out", type=click.Path(path_type=Path), help="The pack to make. Default: the model's path, less .onnx.")
@click.option(
    "--min-agreement",
    type=click.FloatRange(0.9, 1),
    default=MIN_AGREEMENT,
    show_default=True,
    help="The share of the FP32 source's decisions to reproduce.",
)
@click.option(
    "--workspace-mb",
    type=click.IntRange(16, 1 << 17),
    default=WORKSPACE_MB,
    show_default=True,
    help="TensorRT's scratch memory.",
)
@click.option("--if-needed", is_flag=True, help="Do nothing if the pack already runs on this machine.")
@backend_option
def build(source: str, images: Path | None, out: Path | None, if_needed: bool, bgr: bool, **chosen: Any) -> None:
    """Convert a model to FP16 or INT8, and keep it only if it decides as the original does on your images."""
    settings = Settings(**{each.name: chosen.pop(each.name) for each in fields(Settings)})
    hints, path = Hints(bgr=bgr or None, **chosen), Path(source)
    if math.isnan(settings.min_agreement):
        raise click.BadParameter("give a number from 0.9 to 1", param_hint="--min-agreement")
    if path.is_file() or (path.suffix.lower() == ".onnx" and not path.is_dir()):
        model = BareModel(path)
        manifest, reference = model.convert(hints)
        pack = _new_pack(Pack(out or path.with_suffix(""), manifest), path)
        pack, notes = study_import(pack, reference, images, model, hints)
        report = build_pack(pack, images, settings, reference=reference, notes=notes)
    else:
        pack = load_pack(source)
        if hints != Hints():
            raise click.UsageError(
                "the options for labels, scaling and fitting are for a bare model; a pack has its own"
            )
        if out and out.resolve() != pack.folder.resolve():
            copy = _new_pack(Pack(out, pack.manifest.with_built({})), path)
            reference = read_reference(pack)
            notes, images = study_pack(pack, images), images or check_images(pack)
            report = build_pack(copy, images, settings, reference=reference, more_from=pack.folder, notes=notes)
        elif if_needed and is_ready(pack, settings.backend):
            print(f"{pack.name} already runs on this machine")
            return
        else:
            # A bundled pack that is called by its name belongs to the installation, not to the user.
            in_place = (path / MANIFEST).is_file()
            report = build_pack(pack, images, settings, in_place=in_place, notes=study_pack(pack, images))
    print(f"{report}\n\nSaved in {' and '.join(map(str, report.folders))}")


def _new_pack(pack: Pack, source: Path) -> Pack:
    """Refuse a folder that holds anything else, before the work. An earlier pack there hands on its item sizes."""
    folder = pack.folder
    if (folder / pack.manifest.graphs.reference).resolve() == source.resolve():
        raise EdgesortError(f"{folder}: the pack's graph would replace the model itself; choose another --out")
    if (folder / MANIFEST).is_file():
        return Pack(
            folder, pack.manifest.model_copy(update={"item": pack.manifest.item or load_pack(folder).manifest.item})
        )
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise EdgesortError(f"{folder}: exists and is not a pack; choose another place with --out")
    parent = next(each for each in folder.resolve().parents if each.exists())
    if not folder.exists() and not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise EdgesortError(f"{folder}: can't be made, since {parent} is not a writable folder; choose another --out")
    return pack
