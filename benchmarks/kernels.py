"""`python -m benchmarks kernels`: the whole line beside the usual way of doing its job."""

import os
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import click

from edge.files import temporary_state
from edge.images import list_images
from edge.progress import track
from edge.settings import load_settings
from tools.bench.line import LINE_TOML

from .peer import SETTLE_S, peer_turns, yolo_python_option
from .process import RUN, Run, with_interfaces, write_copy

RAW_FORMATS = ["RGB", "BGRx"]  # of a colour line-scan camera, and of a Jetson's CSI camera


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=LINE_TOML)
@yolo_python_option(required=True)
@click.option("--raw", type=click.Choice(RAW_FORMATS), help="Both sides get the frames in memory, in this format.")
@click.option("--loops", type=click.IntRange(1), default=10, show_default=True, help="Times that we play the frames.")
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
def kernels(line_toml: Path, yolo_python: Path, raw: str | None, loops: int, rounds: int) -> None:
    """Time `edgesort run --fast` on LINE.toml's folder of frames, taking turns with contours and yolo26n-cls.

    The checks, the journal, --items, --pulses, MQTT and the page's server are all on.
    """
    frames = list_images(line_toml.parent / load_settings(line_toml).camera.source)
    command = ("benchmarks.raw_camera", raw) if raw else RUN
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    rates: defaultdict[str, list[float]] = defaultdict(list)
    with temporary_state() as scratch, ExitStack() as stack:
        peer = stack.enter_context(peer_turns(yolo_python, "kernel_peer.py", frames, raw or "encoded"))
        looped = stack.enter_context(with_interfaces(write_copy(line_toml, scratch, loops)))
        for _ in track(range(rounds), "Timing"):
            rates["peer"].append(1 / peer())
            time.sleep(SETTLE_S)
            for name, through in (("edgesort", []), ("edgesort on one core", one_core)):
                run = Run(looped, "--fast", through=through, command=command).watch()
                rates[name].append(run.items / (run.last_item_s - run.first_item_s))
                if not raw and not through:  # raw frames are decoded as it starts
                    rates["edgesort, with start and exit"].append(run.items / run.ended_s)
    for name, each in rates.items():
        ratio = median(ours / peers for ours, peers in zip(each, rates["peer"], strict=True))
        print(f"{name:30} {median(each):6,.0f} kernels a second ({min(each):,.0f} to {max(each):,.0f}): {ratio:.1f}x")
    gains = (every / one for every, one in zip(rates["edgesort"], rates["edgesort on one core"], strict=True))
    print(f"{len(os.sched_getaffinity(0))} cores give {median(gains):.2f} times one")
