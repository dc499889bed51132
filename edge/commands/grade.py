"""`edgesort grade`."""

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import click

from ..images import ImageError, list_images, read_image
from ..inference.grader import Grade, Grader
from ..inference.pack import load_pack
from ..inference.runner import Backend, open_runner
from ..progress import track
from .options import backend_option


@click.command()
@click.argument("pack")
@click.argument("images", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line an image.")
@click.option("--min-score", type=click.FloatRange(0, 1), help="Default: the pack's.")
@backend_option
def grade(pack: str, images: tuple[str, ...], as_json: bool, min_score: float | None, backend: Backend) -> None:
    """Grade IMAGES (files or folders) with PACK. Exits 1 if a file could not be read."""
    opened = load_pack(pack)
    names = [
        str(each)
        for name in images
        for each in (list_images(Path(name), recursive=True) if Path(name).is_dir() else [name])
    ]
    if not names:
        raise click.ClickException(f"no pictures in {', '.join(images)}")
    unread = False
    with closing(open_runner(opened, backend)) as runner:
        grader = Grader(opened, runner, min_score)
        for name in track(names, "Grading"):
            try:
                result = grader.grade(read_image(Path(name)))
            except ImageError as error:
                result, unread = Grade([], str(error).removeprefix(f"{Path(name)}: ")), True
            print(_json(name, result) if as_json else _text(name, result), flush=True)
    raise SystemExit(int(unread))


def _json(name: str, result: Grade) -> str:
    reason = {"reason": result.reason} if result.reason else {}
    return json.dumps({"image": name, "items": [asdict(item) for item in result.items], **reason})


def _text(name: str, result: Grade) -> str:
    items = [f"{item.label} {item.score:.2f}{' (unsure)' if item.unsure else ''}" for item in result.items]
    return f"{name}: " + (", ".join(items) or f"can't grade: {result.reason}")
