"""`python -m benchmarks detectors`: the shellfish packs beside their peers, from a decoded photo to its boxes."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import click
import numpy as np

from edge.errors import EdgesortError
from edge.images import Image, list_images, read_image
from edge.inference.runner import Runner
from edge.packs.detector import detect
from edge.packs.pack import Pack, load_pack
from edge.packs.tasks import open_task
from edge.progress import track

from .peer import SETTLE_S, peer_turns, yolo_python_option

Side = Callable[[Image], object]
Turn = Callable[[], float]  # gives the mean time a photo, in seconds

PHOTOS = 24
STOCK_PHOTOS = 2  # its time does not depend on the photo
STOCK, YOLO = "torchvision Faster R-CNN, DenseNet-121", "Ultralytics YOLO11n, ONNX, 416x320"
PEERS = {"shellfish": STOCK, "shellfish-fast": YOLO}


@click.command()
@click.argument("images", type=click.Path(path_type=Path))
@yolo_python_option()
@click.option("--rounds", type=click.IntRange(1), default=9, show_default=True)
def detectors(images: Path, yolo_python: Path | None, rounds: int) -> None:
    """Time the shellfish packs and their peers on the CPU, taking turns over photos from IMAGES.

    Without --yolo-python, YOLO is left out.
    """
    paths = list_images(images, recursive=True)
    if not paths:
        raise EdgesortError(f"{images}: no pictures")
    paths = paths[:: max(1, len(paths) // PHOTOS)][:PHOTOS]
    photos = [read_image(path) for path in paths]
    packs = {name: load_pack(name) for name in PEERS}
    with ExitStack() as stack:
        turns = {
            name: _turn(_ours(pack, stack.enter_context(closing(open_task(pack, "cpu"))).runner), photos)
            for name, pack in packs.items()
        }
        turns[STOCK] = _turn(_stock(packs["shellfish"]), photos[:STOCK_PHOTOS])
        if yolo_python:
            turns[YOLO] = stack.enter_context(peer_turns(yolo_python, "yolo_peer.py", paths))
        times_ms: dict[str, list[float]] = {name: [] for name in turns}
        for _ in track(range(rounds), "Timing"):
            for name, turn in turns.items():
                time.sleep(SETTLE_S)
                times_ms[name].append(1000 * turn())
    for name, times in times_ms.items():
        print(f"{name:40} {np.median(times):7.1f} ms a photo (rounds from {min(times):.1f} to {max(times):.1f})")
    for name, peer in PEERS.items():
        if peer in times_ms:
            print(f"{name} is {np.median(times_ms[peer]) / np.median(times_ms[name]):.1f} times as fast as {peer}")


def _turn(side: Side, photos: list[Image]) -> Turn:
    def turn() -> float:
        side(photos[0])  # the side before has emptied the caches
        start_s = time.perf_counter()
        for photo in photos:
            side(photo)
        return (time.perf_counter() - start_s) / len(photos)

    return turn


def _ours(pack: Pack, runner: Runner) -> Side:
    return lambda photo: detect(photo, pack.manifest, runner, pack.manifest.min_score)


def _stock(pack: Pack) -> Side:
    """As in torchvision's guide to other backbones, at the pack's size. Its weights are untrained."""
    import torch
    from torchvision.models import densenet121
    from torchvision.models.detection import FasterRCNN
    from torchvision.models.detection.rpn import AnchorGenerator

    torch.manual_seed(0)
    backbone = densenet121().features
    backbone.out_channels = 1024
    model = FasterRCNN(
        backbone,
        len(pack.labels) + 1,
        min_size=pack.manifest.input.height_px,
        max_size=pack.manifest.input.width_px,
        rpn_anchor_generator=AnchorGenerator(((32, 64, 128, 256, 512),), ((0.5, 1.0, 2.0),)),
    ).eval()
    return torch.inference_mode()(lambda photo: model([torch.from_numpy(photo).permute(2, 0, 1) / 255]))
