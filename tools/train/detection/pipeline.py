"""From a folder of labelled photos to a detector's pack."""

import hashlib
import logging
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import onnx
from torch import manual_seed, nn

from edge.errors import EdgesortError
from edge.images import list_images
from edge.inference.cpu import CpuRunner
from edge.inference.runner import Runner
from edge.packs.pack import Input, ItemSize, Manifest, Suppression

from ...build.graph import simplified, store_weights_as_fp16
from ...build.pooling import with_plain_pooling
from ...evaluate.detector import as_markdown, score_photos, summarise
from ...labels.folder import LabelledSet, labels_of, read_labelled
from ...labels.photo import LabelledPhoto
from ..export import check_out, export_graph, write_pack
from .loop import Training
from .models import build_model
from .recipe import Recipe
from .scenes import Scenes
from .stock import Stock, load_stock

log = logging.getLogger(__name__)

MIN_SCORES = (0.5, 0.45, 0.4, 0.35, 0.3, 0.25)
MIN_SCORE_PHOTOS = 60


def train_detector(
    data: Path, out: Path, recipe: Recipe, suppression: Suppression, item: ItemSize | None, others: list[Path]
) -> None:
    """`others` are folders of pictures with no product in them."""
    check_out(out)
    photos = read_labelled(data).split()
    labels = _labels(data, photos)
    width_px, height_px = recipe.size_px
    spec = Input(width_px=width_px, height_px=height_px, fit="letterbox")
    manifest = Manifest(task="detect", labels=labels, input=spec, item=item, suppression=suppression)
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
    graph = export_detector(model, spec)
    with closing(CpuRunner(graph.SerializeToString())) as runner:
        manifest = manifest.model_copy(update={"min_score": _min_score(manifest, runner, photos.train)})
        if photos.val:
            report = as_markdown(summarise(score_photos(manifest, runner, photos.val), labels))
            card += f"\n## On held-out photos\n\n{report}\n"
            print(f"\nOn held-out photos:\n\n{report}")
    write_pack(out, manifest, graph, card)
    checkpoint.unlink()
    print(f"\nWrote the pack {out}")


def export_detector(model: nn.Module, spec: Input) -> onnx.ModelProto:
    graph = simplified(export_graph(model, spec, ("boxes", "scores"), batch=1))
    return store_weights_as_fp16(with_plain_pooling(graph))


def _min_score(manifest: Manifest, runner: Runner, photos: list[LabelledPhoto]) -> float:
    """The one with the fewest mistakes on training photos: a short training leaves every score lower."""
    results = score_photos(manifest, runner, photos[:: 1 + len(photos) // MIN_SCORE_PHOTOS])
    return min(MIN_SCORES, key=lambda score: sum(replace(each, min_score=score).mistakes for each in results))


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
