"""`edgesort grade`."""

import json
from itertools import count
from pathlib import Path

import click
import cv2
import PIL.Image

from ..files import write_atomically
from ..images import Image, ImageError, list_images, read_image
from ..inference.runner import Backend
from ..packs.defects import DefectTask
from ..packs.grades import Grade
from ..packs.many import open_for_many
from ..packs.overlay import draw_overlay
from ..packs.pack import Words, load_pack
from ..packs.task import Task
from ..progress import track
from . import FOLDER
from .options import backend_option

Region = tuple[float, float, float, float]


@click.command()
@click.argument("pack")
@click.argument("images", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line an image.")
@click.option("--min-score", type=click.FloatRange(0, 1), help="Default: the pack's.")
@click.option("--region", type=(float,) * 4, metavar="X1 Y1 X2 Y2", help="Grade only this part, in pixels.")
@click.option("--other-side", type=click.Path(path_type=Path), help="A second photo of the same fruit.")
@click.option(
    "--limit",
    "limits",
    multiple=True,
    type=float,
    help="The highest defect ratio of a grade, once for each but the worst. Default: the pack's.",
)
@click.option(
    "--overlay",
    type=FOLDER,
    metavar="DIR",
    help="Write each photo there, with its boxes and its fat or defects drawn on it.",
)
@backend_option
def grade(
    pack: str,
    images: tuple[str, ...],
    as_json: bool,
    min_score: float | None,
    region: Region | None,
    other_side: Path | None,
    limits: tuple[float, ...],
    overlay: Path | None,
    backend: Backend,
) -> None:
    """Grade IMAGES (files or folders) with PACK. Exits 1 if a file could not be read."""
    opened = load_pack(pack)
    names = [
        str(path)
        for name in images
        for path in (list_images(Path(name), recursive=True) if Path(name).is_dir() else [name])
    ]
    if not names:
        raise click.ClickException(f"no pictures in {', '.join(images)}")
    if other_side and len(names) > 1:
        raise click.ClickException("--other-side belongs to one fruit; give one image with it")
    unread = False
    with open_for_many(opened, backend, len(names)) as (grader, each):
        if min_score is not None:
            grader.min_score = min_score
        if limits:
            if not isinstance(grader, DefectTask):
                raise click.ClickException(f"the pack {opened.name} does not grade by limits; leave --limit out")
            grader.limits = grader.check_limits(limits)
        other = read_image(other_side, short_side_px=grader.short_side_px) if other_side else None
        results = each(lambda name: _grade_file(grader, Path(name), region, other, bool(overlay)), names)
        for name, (result, drawn) in zip(names, track(results, "Grading", len(names)), strict=True):
            unread |= result.reason_code == "unreadable"
            if overlay and drawn:
                _save_overlay(drawn, overlay, Path(name).stem)
            print(_json(name, result) if as_json else _text(name, result, opened.manifest.words.get("en")), flush=True)
    raise SystemExit(int(unread))


def _grade_file(
    grader: Task, path: Path, region: Region | None, other: Image | None, draw: bool
) -> tuple[Grade, bytes | None]:
    """With the overlay as a JPEG, if there is one to `draw`."""
    short_side_px = None if region else grader.short_side_px
    try:
        photo = read_image(path, short_side_px=short_side_px)
        result = grader.grade(photo, region=region, other_side=other)
    except ImageError as error:
        return Grade([], str(error).removeprefix(f"{path}: "), "unreadable"), None
    drawn = cv2.imencode(".jpg", draw_overlay(photo, result.items))[1].tobytes() if draw and result.items else None
    if not short_side_px or min(photo.shape[:2]) < short_side_px:  # so it was decoded whole
        return result, drawn
    with PIL.Image.open(path) as header:  # whose sides are swapped if EXIF turns the photo
        width, height = sorted(header.size, reverse=photo.shape[1] > photo.shape[0])
    return result.moved((width / photo.shape[1], height / photo.shape[0])), drawn


def _save_overlay(jpeg: bytes, folder: Path, stem: str) -> None:
    """Under a name that is free: photos in different folders often share one."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / f"{stem}.overlay{f'-{number}' if number > 1 else ''}.jpg" for number in count(1))
    write_atomically(next(path for path in paths if not path.exists()), jpeg)


def _json(name: str, result: Grade) -> str:
    items = [{key: value for key, value in vars(item).items() if key != "outlines"} for item in result.items]
    reason = {"reason": result.reason, "reason_code": result.reason_code} if result.reason else {}
    return json.dumps({"image": name, "items": items, **reason})


def _text(name: str, result: Grade, words: Words | None) -> str:
    named = words.labels if words else {}
    items = [
        f"{item.label} {item.score:.2f}{' (unsure)' if item.unsure else ''}"
        + "".join(f" {measure}={value:g}" for measure, value in item.measures.items())
        + (f" [{named[item.label]}]" if item.label in named else "")
        for item in result.items
    ]
    return f"{name}: " + (", ".join(items) or f"can't grade: {result.reason}")
