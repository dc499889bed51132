"""`python -m benchmarks troubles`: the referee's troubled belts, each beside the same belt without its trouble."""

import json
from pathlib import Path

import click

from edge.files import temporary_state
from edge.progress import track

from .referee import call

AT_S = 1
TROUBLES = [
    *("--trouble slow --amount 0.85", "--trouble slow --amount 1.1", "--trouble stop", "--trouble dim"),
    *("--trouble flicker", "--trouble tint", "--trouble stain", "--rails 90", "--belt pale"),
    *("--trouble blur", "--trouble fog", "--light 0.2", "--belt slatted", "--belt perforated"),
]
FIGURES = ["found", "extra", "removed", "good_kept", "fault_after_s"]


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("images", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--belt", "shared", default="--seed 1 --seconds 5", show_default=True, help="The referee's options.")
def troubles(folder: Path, images: Path, shared: str) -> None:
    """Score `peanut` on belts that the referee in FOLDER makes from IMAGES, and print a Markdown table."""
    print(f"| belt | {' | '.join(FIGURES)} | alarms |\n|{'---|' * (len(FIGURES) + 2)}")
    # A trouble of nothing, so that the clean belt is scored on the same items.
    for options in track(["--trouble slow --amount 1", *TROUBLES], "Sorting"):
        with temporary_state() as scratch:
            belt, files = scratch / "belt", {name: scratch / name for name in ("items", "pulses", "alarms")}
            call(folder / "make_belt.py", "peanut", images, belt, *f"{shared} --trouble-at {AT_S} {options}".split())
            logs = [f"--{name}={path}" for name, path in files.items()]
            call("-m", "edge", "run", belt / "line.toml", "--fast", *logs)
            score = json.loads(call(folder / "score.py", belt, *files.values()))
            codes = dict.fromkeys(json.loads(line)["code"] for line in files["alarms"].read_text().splitlines())
        print(f"| `{options}` | {' | '.join(str(score[name]) for name in FIGURES)} | {', '.join(codes)} |", flush=True)
