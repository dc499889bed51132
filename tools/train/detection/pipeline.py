"""From a folder of labelled photos to a detector's pack."""

import hashlib
import logging
from collections import Counter
from contextlib import closing
from pathlib import Path

import onnx
from torch import manual_seed, nn

from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.images import list_images
from edge.inference.pack import Input, ItemSize, Manifest, Suppression
from edge.inference.runner import open_runner

from ...build.graph import simplified, store_weights_as_fp16
from ...evaluate.detector import as_markdown, score_photos, summarise
from ...labels.folder import LabelledSet, labels_of, read_labelled
from ..export import CARD, check_out, export_graph, write_pack
from .loop import Training
from .models import build_model
from .recipe import Recipe
from .scenes import Scenes
from .stock import Stock, load_stock

log = logging.getLogger(__name__)

MIN_SCORE = 0.5


def train_detector(
    data: Path, out: Path, recipe: Recipe, suppression: Suppression, item: ItemSize | None, others: list[Path]
) -> None:
    """`others` are folders of pictures with no product in them."""
    check_out(out)
    photos = read_labelled(data).split()
    labels = _labels(data, photos)
    width_px, height_px = recipe.size_px
    spec = Input(width_px=width_px, height_px=height_px, fit="letterbox")
    manifest = Manifest(
        task="detect", labels=labels, min_score=MIN_SCORE, input=spec, item=item, suppression=suppression
    )
    counts = Counter(shape.label for photo in photos.train for shape in photo.shapes)
    learnt = f"{len(photos.train)} photos ({', '.join(f'{label} {counts[label]}' for label in labels)})"
    log.info("Training on %s; %d are held out", learnt, len(photos.val))
    stock = load_stock(photos.train, labels, [path for folder in others for path in _pictures(folder)], recipe.size_px)

    checkpoint = out.resolve().with_name(f"{out.resolve().name}.checkpoint")
    manual_seed(0)
    model = build_model(recipe, len(labels), stock.most_items, pretrained=not checkpoint.exists())
    training = Training(model, Scenes(stock, recipe), checkpoint, _fingerprint(recipe, labels, stock))
    training.run()

    design = "Faster R-CNN" if recipe.two_stage else "One-stage detector"
    card = (
        f"# {out.resolve().name}\n\n{design} on {recipe.backbone} at {width_px}x{height_px}, "
        f"trained for {training.step} steps of {recipe.batch} scenes made from {learnt}.\n"
    )
    pack = write_pack(out, manifest, export_detector(model, spec), card)
    checkpoint.unlink()
    if photos.val:
        with closing(open_runner(pack, "cpu")) as runner:
            report = as_markdown(summarise(score_photos(pack, runner, photos.val), labels))
        write_atomically(out / CARD, f"{card}\n## On held-out photos\n\n{report}\n".encode())
        print(f"\nOn held-out photos:\n\n{report}")
    print(f"\nWrote the pack {out}")


def export_detector(model: nn.Module, spec: Input) -> onnx.ModelProto:
    return store_weights_as_fp16(simplified(export_graph(model, spec, ("boxes", "scores"), batch=1)))


def _labels(data: Path, photos: LabelledSet) -> list[str]:
    labels = labels_of(photos.train)
    if not labels:
        raise EdgesortError(f"{data}: no training photo has a labelled item")
    if unknown := [label for label in labels_of(photos.val) if label not in labels]:
        raise EdgesortError(f"{data}: only the val photos have {unknown[0]!r}; add some to train, or correct the name")
    return labels


def _pictures(folder: Path) -> list[Path]:
    if not (paths := list_images(folder, recursive=True)):
        raise EdgesortError(f"--others {folder}: no pictures")
    return paths


def _fingerprint(recipe: Recipe, labels: list[str], stock: Stock) -> str:
    """Of what a resumed run must share with the one that was stopped. Its schedule and batch may change."""
    digest = hashlib.sha256(repr((recipe.backbone, recipe.two_stage, recipe.size_px, labels)).encode())
    for photo in stock.photos:
        for kind, points in photo.items:
            digest.update(b"%d" % kind + points.tobytes())
    return digest.hexdigest()
