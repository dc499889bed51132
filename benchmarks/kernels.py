"""`python -m benchmarks kernels`: the whole line beside the usual way of doing its job."""

import time
from pathlib import Path
from statistics import median

import click

from edge.files import temporary_state
from edge.images import list_images
from edge.progress import track
from edge.settings import load_settings
from tools.bench.line import LINE_TOML

from .peer import SETTLE_S, peer_turns, yolo_python_option
from .process import Run, write_copy


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=LINE_TOML)
@yolo_python_option(required=True)
@click.option("--loops", type=click.IntRange(1), default=10, show_default=True, help="Times that we play the strips.")
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
def kernels(line_toml: Path, yolo_python: Path, loops: int, rounds: int) -> None:
    """Time `edgesort run --fast` on LINE.toml's folder of strips, taking turns with contours and yolo26n-cls."""
    strips = list_images(line_toml.parent / load_settings(line_toml).camera.source)
    rates: dict[str, list[float]] = {"peer": [], "edgesort": [], "edgesort, with start and exit": []}
    with temporary_state() as scratch, peer_turns(yolo_python, "kernel_peer.py", strips) as peer:
        looped = write_copy(line_toml, scratch, loops)
        for _ in track(range(rounds), "Timing"):
            rates["peer"].append(1 / peer())
            time.sleep(SETTLE_S)
            run = Run(looped, "--fast").watch()
            rates["edgesort"].append(run.items / (run.last_item_s - run.first_item_s))
            rates["edgesort, with start and exit"].append(run.items / run.ended_s)
    for name, each in rates.items():
        ratio = median(each) / median(rates["peer"])
        print(f"{name:30} {median(each):6,.0f} kernels a second ({min(each):,.0f} to {max(each):,.0f}): {ratio:.1f}x")
