"""Comparing backbones by the accuracy of a head on their frozen features, and by speed."""

import logging
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edge.errors import EdgesortError
from edge.images import Image
from edge.inference.cpu import CpuRunner
from edge.progress import track

from ...datasets import hold_out, read_classes
from ..backbones import WeightsMissing, check_name
from ..export import export_graph
from ..loop import as_planes
from .learning import paper_adam
from .networks import INPUT, Transfer
from .photos import read_fitted

log = logging.getLogger(__name__)

HEAD_STEPS, HEAD_BATCH = 1500, 64
FEATURE_BATCH = 16
TIMINGS = 15


def compare_backbones(data: Path, names: Sequence[str], side_px: int) -> None:
    """Scores on every third photo of the training folder, so that `val` stays unseen."""
    for name in names:
        check_name(name)
    classes = read_classes(data)
    train, held_out = hold_out(read_fitted(classes.train, classes.labels), unordered=True)
    if not held_out:
        raise EdgesortError(f"{data}: too few photos to hold any out")
    width = max(len(name) for name in [*names, "Backbone"])
    print(f"| {'Backbone':{width}} | Accuracy | CPU ms | Pack MB |\n| {'-' * width} | -------- | ------ | ------- |")
    compared = False
    for name in names:
        torch.manual_seed(0)
        try:
            model = Transfer(name, side_px, len(classes.labels), frozen=True)
        except WeightsMissing as error:
            log.warning("%s", error)
            print(f"| {name:{width}} | no pretrained weights | | |", flush=True)
            continue
        accuracy, compared = _probe(model, train, held_out), True
        size_mb = 2e-6 * sum(each.numel() for each in model.parameters())  # stored as FP16
        print(f"| {name:{width}} | {accuracy:8.1%} | {_time_ms(model):6.1f} | {size_mb:7.1f} |", flush=True)
    if not compared:
        raise EdgesortError("no backbone's weights could be had, so nothing was compared")
    print(f"\nHeads trained on {len(train)} photos and scored on {len(held_out)} others; times are for one photo.")


def _features(model: Transfer, photos: list[tuple[Image, int]]) -> tuple[Tensor, Tensor]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    images = torch.from_numpy(np.stack([photo for photo, _ in photos])).split(FEATURE_BATCH)
    model.to(device).eval()
    with torch.no_grad():
        features = torch.cat([model.features(as_planes(batch.to(device))).cpu() for batch in track(images, "Looking")])
    model.cpu()
    return features, torch.tensor([index for _, index in photos])


def _probe(model: Transfer, train: list[tuple[Image, int]], held_out: list[tuple[Image, int]]) -> float:
    """Features are worked out once, so the head trains in seconds."""
    (features, classes), (unseen, truth) = _features(model, train), _features(model, held_out)
    optimiser = paper_adam(HEAD_STEPS).optimiser(model.head.train())
    for chosen in torch.randint(len(classes), (HEAD_STEPS, HEAD_BATCH)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model.head(features[chosen]), classes[chosen]).backward()
        optimiser.step()
    return float((model.head.eval()(unseen).argmax(1) == truth).float().mean())


def _time_ms(model: Transfer) -> float:
    runner = CpuRunner(export_graph(model, INPUT).SerializeToString())
    photo, times_ms = np.zeros((1, INPUT.height_px, INPUT.width_px, 3), np.uint8), []
    for _ in range(TIMINGS):
        began_s = time.perf_counter()
        runner.run(photo)
        times_ms.append(1000 * (time.perf_counter() - began_s))
    return statistics.median(times_ms)
