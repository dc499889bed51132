"""`python -m benchmarks timing`: a line in real time, with every core busy."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from edge.files import temporary_state
from tools.bench.line import LINE_TOML

from .process import Run, with_interfaces, write_copy

BUSY = "import numpy\nwhile True: numpy.sort(numpy.random.rand(1 << 20))"
# Root keeps real-time priority whatever its limit, unless it gives up the capability too.
WITHOUT_PRIORITY = ["prlimit", "--rtprio=0", *(["setpriv", "--bounding-set=-sys_nice"] if os.geteuid() == 0 else [])]


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=LINE_TOML)
@click.option("--loops", type=click.IntRange(1), default=5, show_default=True, help="Times that the frames play.")
def timing(line_toml: Path, loops: int) -> None:
    """Play LINE.toml's folder of frames in real time, with MQTT and the page: alone, then with every core busy."""
    with temporary_state() as scratch, ExitStack() as stack:
        looped = stack.enter_context(with_interfaces(write_copy(line_toml, scratch, loops)))
        run = Run(looped).watch()
        print(f"first decision {run.first_item_s:.2f} s after start; {run.peak_mb:.0f} MB at most, in all processes")
        print(f"alone: {run.pulse_summary}")
        for _ in os.sched_getaffinity(0):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", BUSY])).kill)
        print(f"every core busy: {Run(looped).watch().pulse_summary}")
        print(f"the same, without real-time priority: {Run(looped, through=WITHOUT_PRIORITY).watch().pulse_summary}")
