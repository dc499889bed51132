"""`python -m benchmarks grade`: sorting to grade beside the best fixed threshold, as the incoming quality moves."""

import csv
import json
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np

from edge.cli import main
from edge.files import temporary_state
from edge.sorting.tradeoff import THRESHOLDS
from tools.markdown import markdown_table, percent

DEFECTIVE = (0.03, 0.15, 0.03, 0.15)  # of each stretch of belt
SECONDS, RATE, FPS = 8, 200, 20
TOLERANCE = 0.02
GOOD = "normal"
SAMPLE_SECONDS = 4, 1  # of the good class, and of each defect


class _Mix(np.random.Generator):
    """Chooses the referee's labels in our own shares."""

    defective = 0.0

    def choice(self, labels: Any, size: Any, p: Any) -> Any:  # type: ignore[override]
        shares = np.where(np.equal(labels, GOOD), 1 - self.defective, self.defective / (len(labels) - 1))
        return super().choice(labels, size, p=shares)


def _film(images: Path, out: Path, seed: int, *options: object, stretches: tuple[float, ...] = ()) -> None:
    maker = import_module("make_belt")
    lay_belt = maker.lay_belt

    def lay_stretches(args: Any, _: Any) -> Any:
        rng, truth = _Mix(np.random.PCG64(seed)), []
        belts: list[np.ndarray] = []
        for rng.defective in stretches:
            belt, rows, labels = lay_belt(args, rng)
            truth += [[row[0] + sum(len(each) for each in belts) * args.mm_per_px, *row[1:]] for row in rows]
            belts.append(belt)
        args.seconds *= len(stretches)
        return np.concatenate(belts), truth, labels

    argv = ["", "peanut", *map(str, (images, out, "--seed", seed, "--rate", RATE, *options))]
    maker.SETUPS["peanut"]["fps"] = FPS
    with patch.object(sys, "argv", argv), patch.object(maker, "lay_belt", lay_stretches if stretches else lay_belt):
        maker.main()


def _edgesort(*args: object) -> None:
    try:
        main(list(map(str, args)))
    except SystemExit as end:
        if end.code:
            raise


def _sorted(belt: Path, keys: str) -> tuple[list[float], float, float]:
    """The defects' share of what is kept, in each stretch and in all, and the good product lost: judged by the air."""
    score, text = import_module("score"), (belt / "line.toml").read_text()
    (belt / "try.toml").write_text(text.replace("[product]\n", f"[product]\n{keys}\n"))
    _edgesort("run", belt / "try.toml", "--fast", "--pulses", belt / "pulses.csv")
    pulses = defaultdict(list)
    for pulse in score.rows(belt / "pulses.csv"):
        pulses[pulse["pin"]].append((float(pulse["on_s"]), float(pulse["off_s"])))
    line, facts = score.tomllib.loads(text), json.loads((belt / "belt.json").read_text())
    facts |= {key: np.array(facts[key]) for key in ("times_s", "travel_mm")}
    truth = list(csv.DictReader((belt / "truth.csv").read_text().splitlines()))
    kept = np.array([not score.landed(item, line, facts, pulses) for item in truth])
    bad = np.array([item["label"] != GOOD for item in truth])
    parts = np.array_split(np.arange(len(truth)), len(DEFECTIVE))
    return [bad[part][kept[part]].mean() for part in parts], bad[kept].mean(), 1 - kept[~bad].mean()


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("images", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seed", type=int, default=1, show_default=True)
def grade(folder: Path, images: Path, seed: int) -> None:
    """Hold a 2% tolerance with `peanut` on a belt that the referee in FOLDER makes from IMAGES."""
    sys.path.append(str(folder))
    with temporary_state() as scratch:
        classes = []
        _film(images, belt := scratch / "belt", seed, "--seconds", SECONDS, stretches=DEFECTIVE)
        for number, label in enumerate(sorted(each.name for each in images.iterdir() if each.is_dir()), 1):
            _film(
                images,
                scratch / label,
                100 * seed + number,
                "--only",
                label,
                "--seconds",
                SAMPLE_SECONDS[label != GOOD],
            )
            classes += ["--class", f"{label}={scratch / label / 'frames'}"]
        _edgesort("tune", belt / "line.toml", *classes, "--incoming", 9, "--out", scratch / "recordings")
        _edgesort("tune", belt / "line.toml", images, "--incoming", 9, "--out", scratch / "photos")
        results = {"The pack as it comes": _sorted(belt, "")}
        for source in ("recordings", "photos"):
            keys = f'tolerance_pct = {{total = {100 * TOLERANCE}}}\nsample = "../{source}/sample.json"'
            results[f"To grade, tuned on {source}"] = _sorted(belt, keys)
        tried: dict[int, Any] = {}
        for title, worst in (("in every stretch", lambda got: max(got[0])), ("overall", lambda got: got[1])):
            low, high = 40, 104  # of THRESHOLDS: the first holds, and the second does not
            while high - low > 1:
                if (step := (low + high) // 2) not in tried:
                    tried[step] = _sorted(belt, f"thresholds = {{total = {THRESHOLDS[step]}}}")
                low, high = (step, high) if worst(tried[step]) <= TOLERANCE else (low, step)
            if low in tried:
                results[f"The best fixed threshold that holds {title}, {THRESHOLDS[low]}"] = tried[low]
    heads = ["", *(f"Left of {share:.0%}" for share in DEFECTIVE), "Left overall", "Good lost"]
    print(markdown_table([heads, *([title, *map(percent, (*got[0], *got[1:]))] for title, got in results.items())]))
