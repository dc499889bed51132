"""`python -m benchmarks referee`: a pack on the outside referee's composite belts, in real time."""

import json
import subprocess
import sys
from pathlib import Path

import click

from edge.files import temporary_state
from edge.progress import track

from .process import Run

BELTS = {
    "peanut": [
        "--travel down",
        "--travel up --speed 600 --rate 70",
        "--travel left --speed 1500 --rate 180",
        "--travel right --light 0.8",
        "--kind line-scan",
        "--kind line-scan --speed 1500 --rate 180",
    ],
    "shellfish": [
        "--travel down --seconds 20",
        "--travel left --seconds 20 --light 0.6",
        "--travel right --seconds 20 --speed 450",
        "--kind line-scan --seconds 20 --distance 600 --light 0.6",
    ],
}
FIGURES = ["items", "found", "extra", "aimed_hit", "kept_blown", "removed", "good_kept"]


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("product", type=click.Choice(list(BELTS)))
@click.argument("images", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--pack", help="A bundled name or an absolute path. Default: the product's.")
@click.option("--seed", type=int, default=1, show_default=True, help="Of the first belt; each has its own.")
def referee(folder: Path, product: str, images: Path, pack: str | None, seed: int) -> None:
    """Score a pack on belts that the referee in FOLDER makes from IMAGES, and print a Markdown table."""
    print(f"| belt | {' | '.join(FIGURES)} |\n|{'---|' * (len(FIGURES) + 1)}")
    for belt_seed, options in enumerate(track(BELTS[product], "Sorting"), seed):
        with temporary_state() as scratch:
            belt, options = scratch / "belt", f"--seed {belt_seed} {options}"
            call(folder / "make_belt.py", product, images, belt, "--pack", pack or product, *options.split())
            run = Run(belt / "line.toml").watch()
            score = json.loads(call(folder / "score.py", belt, run.items_file, run.pulses_file))
        print(f"| `{options}` | {' | '.join(str(score[name]) for name in FIGURES)} |", flush=True)


def call(*command: Path | str) -> bytes:
    return subprocess.check_output([sys.executable, *command])
