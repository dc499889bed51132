"""`edgesort eval`."""

import json
import os
from pathlib import Path

import click

from edge.cli import FOLDER
from edge.cli.options import backend_option
from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.inference.runner import Backend
from edge.packs.many import Each, in_turn, open_for_many
from edge.packs.pack import load_pack
from edge.packs.task import Task
from edge.sorting.routes import check_labels

from ..datasets import class_photos, hold_out, split_folders
from ..fingerprints import fingerprints, sifted
from .classifier import score_photos
from .held_out import Unseen
from .metrics import Results, as_markdown
from .picture import confusion_png


@click.command()
@click.argument("pack")
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--out", type=FOLDER, help="The folder for the picture and the figures. Default: eval-PACK.")
@click.option("--keep", multiple=True, metavar="LABEL", help="A label that rides on: also report kept and caught.")
@backend_option
def evaluate(pack: str, data: Path, out: Path | None, keep: tuple[str, ...], backend: Backend) -> None:
    """Score PACK on DATA's val folder or, if it has none, on all of DATA; never on what it was trained on."""
    opened = load_pack(pack)
    out = out or Path(f"eval-{opened.name}")
    check_labels(list(keep), opened.labels, "--keep")
    count = sum(len(names) for _, _, names in os.walk(data))  # roughly, and quickly
    with open_for_many(opened, backend, count) as (task, each):
        if task.gives_boxes:
            if keep:
                raise EdgesortError(f"--keep is for classifiers, and {opened.name} is a detector; leave it out")
            from .detector import evaluate_detector

            evaluate_detector(opened, task.runner, data, out, each)
        else:
            _evaluate_classifier(task, data, out, keep, each)


def score_classes(task: Task, data: Path, each: Each = in_turn) -> tuple[Results, Unseen]:
    train, val = split_folders(data)
    classes = class_photos(val or train)
    check_labels(list(classes), task.pack.labels, str(val or train))
    given = [photo for photos in classes.values() for photo in photos]
    usual_training = [] if val else [photo.path for photo in hold_out(given, lambda photo: photo.label)[0]]
    fingerprints((photo.path for photo in given), each)  # which are then remembered
    photos = sifted([], given)[1]
    unseen = Unseen.among(task.pack, data, [photo.path for photo in photos], usual_training)
    return score_photos(task, photos, unseen.trained or (), each), unseen


def _evaluate_classifier(task: Task, data: Path, out: Path, keep: tuple[str, ...], each: Each) -> None:
    results, unseen = score_classes(task, data, each)
    summary = results.summary(keep) | unseen.figures
    print(f"{as_markdown(summary)}\n{unseen.note}")
    out.mkdir(parents=True, exist_ok=True)
    write_atomically(out / "confusion.png", confusion_png(results))
    write_atomically(out / "metrics.json", json.dumps(summary, ensure_ascii=False, indent=1).encode())
    print(f"Wrote confusion.png and metrics.json in {out}")
