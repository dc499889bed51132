"""From a folder of labelled photos to a detector's pack."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import onnx
import torch
from torch import nn

from edge.errors import EdgesortError
from edge.packs.pack import Input, ItemSize, Manifest, Pack, Suppression
from edge.packs.tasks import open_task

from ...build.graph import simplified, store_weights_as_fp16
from ...build.pooling import with_plain_pooling
from ...evaluate.detector import Scored, as_markdown, score_photos, summarise
from ...fingerprints import sifted
from ...labels.folder import LabelledSet, labels_of, read_labelled
from ...labels.photo import LabelledPhoto
from ..export import check_out, export_graph
from ..finish import finish_pack
from .design import DetectorDesign
from .loop import Training
from .models import build_model
from .scenes import DetectorScenes
from .sizing import input_size, tile_side
from .stock import Stock, load_stock

log = logging.getLogger(__name__)

STEPS = {False: (2500, 12000), True: (600, 5000)}  # on a CPU and on a GPU, by whether it has two stages
BATCHES = (8, 32)
MIN_SCORES = (0.5, 0.45, 0.4, 0.35, 0.3, 0.25)
MIN_SCORE_PHOTOS = 60


def train_detector(
    data: Path,
    out: Path,
    item: ItemSize | None,
    others: Sequence[Path],
    two_stage: bool,
    backbone: str,
    nms: Literal["linear", "gaussian", "hard"],
    size: tuple[int, int] | None,
    steps: int | None,
    batch: int | None,
    minutes: float | None,
) -> None:
    """`others` are folders of pictures with no product in them. What is None is chosen to suit the data."""
    check_out(out)
    given = read_labelled(data).split()
    photos = LabelledSet(*sifted(given.train, given.val))
    labels = _labels(data, photos)
    width_px, height_px = size = size or input_size(photos.train)
    on_gpu, tile_px = torch.cuda.is_available(), tile_side(photos.train, size)
    steps, batch = steps or STEPS[two_stage][on_gpu], batch or BATCHES[on_gpu]
    design = DetectorDesign(backbone, two_stage, size, steps, batch, minutes, tile_px)
    spec = Input(width_px=width_px, height_px=height_px, fit="letterbox")
    manifest = Manifest(task="detect", labels=labels, input=spec, item=item, suppression=Suppression(method=nms))
    counts = Counter(shape.label for photo in photos.train for shape in photo.shapes)
    learnt = f"{len(photos.train)} photos ({', '.join(f'{label} {counts[label]}' for label in labels)})"
    log.info("Training on %s; %d are held out", learnt, len(photos.val))
    stock = load_stock(photos.train, labels, others, design.size_px)

    checkpoint = out.resolve().with_name(f"{out.resolve().name}.checkpoint")
    torch.manual_seed(0)
    pupil = build_model(
        replace(design, size_px=design.scene_px), len(labels), stock.most_items, not checkpoint.exists()
    )
    training = Training(pupil, DetectorScenes(stock, design), checkpoint, _fingerprint(design, labels, stock))
    training.run()
    model = build_model(design, len(labels), stock.most_items, pretrained=False)  # with the whole input's anchors
    model.load_state_dict(pupil.state_dict())

    made_by = (
        f"{'Faster R-CNN' if design.two_stage else 'One-stage detector'} on {design.backbone} at "
        f"{width_px}x{height_px}, trained for {training.step} steps of {design.batch} scenes made from {learnt}."
    )
    finish_pack(
        out,
        manifest,
        export_detector(model, spec),
        made_by,
        [(photo.path, "") for photo in photos.train],
        adjust=partial(_with_min_score, photos=photos.train),
        score=partial(_score, photos=photos.val) if photos.val else None,
    )
    checkpoint.unlink()


def export_detector(model: nn.Module, spec: Input) -> onnx.ModelProto:
    graph = simplified(export_graph(model, spec, ("boxes", "scores"), batch=1))
    return store_weights_as_fp16(with_plain_pooling(graph))


def _with_min_score(pack: Pack, photos: list[LabelledPhoto]) -> Manifest:
    """The one with the fewest mistakes on training photos: a short training leaves every score lower."""
    results = _scored(pack, photos[:: 1 + len(photos) // MIN_SCORE_PHOTOS])
    best = min(MIN_SCORES, key=lambda score: sum(replace(each, min_score=score).mistakes for each in results))
    return pack.manifest.model_copy(update={"min_score": best})


def _score(pack: Pack, photos: list[LabelledPhoto]) -> str:
    return as_markdown(summarise(_scored(pack, photos), pack.labels))


def _scored(pack: Pack, photos: list[LabelledPhoto]) -> list[Scored]:
    with closing(open_task(pack, "cpu")) as task:
        return score_photos(pack.manifest, task.runner, photos)


def _labels(data: Path, photos: LabelledSet) -> list[str]:
    labels = labels_of(photos.train)
    if not labels:
        raise EdgesortError(f"{data}: no training photo has a labelled item")
    if unknown := [label for label in labels_of(photos.val) if label not in labels]:
        raise EdgesortError(f"{data}: only the val photos have {unknown[0]!r}; add some to train, or correct the name")
    return labels


def _fingerprint(design: DetectorDesign, labels: list[str], stock: Stock) -> str:
    """Of what a resumed run must share with the one that was stopped. Its schedule and batch may change."""
    digest = hashlib.sha256(repr((design.backbone, design.two_stage, design.size_px, design.tile_px, labels)).encode())
    for photo in stock.photos:
        for kind, points in photo.items:
            digest.update(b"%d" % kind + points.tobytes())
    return digest.hexdigest()
