"""`edgesort tune`."""

import math
import os
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from edge.cli import FOLDER
from edge.cli.options import backend_option
from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.inference.runner import Backend
from edge.line.deciding import rules_for
from edge.packs.pack import Pack, load_pack
from edge.packs.samples import MAX_PER_CLASS, SAMPLE, read_sample, sample_of, write_sample
from edge.packs.tasks import open_task
from edge.settings import LineSettings, load_settings
from edge.sorting.routes import check_labels
from edge.sorting.thresholds import TOTAL, DefectGroups, Flags, Scores, rejects_of
from edge.sorting.to_grade import MAX_GOOD_LOST_PCT, states_of
from edge.sorting.tradeoff import OPEN, LabelledScores, TradeOff, Values
from edge.strict import suggest

from ..evaluate.cli import score_classes
from ..markdown import percent
from .plot import tradeoff_png
from .recordings import score_recording
from .report import chosen_table, curve_table, doubt, settings_text

PLOT = "tradeoff.png"
STEPS = 500  # of the estimate of a recording's classes
OWN_WORD_ITEMS = 20_000  # drawn for a recording with no labels: enough that the draw adds no noise


class _Subject(NamedTuple):
    pack: Pack
    rejects: Flags
    min_score: float
    line: LineSettings | None


def _percent(text: str) -> float:
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < 100:
        raise click.BadParameter(f"{text!r} is not a percentage from 0 to under 100, such as 2 or 0.5%")
    return value


def _percent_option(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is not None and not _percent(text):
        raise click.BadParameter("it must be above 0")
    return None if text is None else _percent(text)


def _tolerances(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    pairs = [(name.strip() or TOTAL, _percent(value)) for name, _, value in (text.rpartition("=") for text in texts)]
    if len(dict(pairs)) < len(pairs):
        raise click.BadParameter("a defect is given twice")
    return dict(pairs)


def _classes(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = [(label, source) for label, _, source in (text.partition("=") for text in texts)]
    if not all(label and source for label, source in pairs):
        raise click.BadParameter("give it as LABEL=SOURCE, such as mouldy=mouldy.mp4")
    return pairs


@click.command()
@click.argument("subject", metavar="LINE.toml|PACK")
@click.argument("data", required=False, type=click.Path(path_type=Path))
@click.option(
    "--class", "classes", multiple=True, callback=_classes, metavar="LABEL=SOURCE", help="A recording of one class."
)
@click.option(
    "--tolerance",
    "tolerance_pct",
    multiple=True,
    callback=_tolerances,
    metavar="DEFECT=PCT",
    help="The most that may be left of a label, of several joined by +, or of all the rejects, as total.",
)
@click.option("--keep", multiple=True, metavar="LABEL", help="With a PACK: a label that is good product.")
@click.option("--incoming", callback=_percent_option, metavar="PCT", help="The defects' share before sorting.")
@click.option("--max-good-lost", callback=_percent_option, metavar="PCT", help=f"Default: {MAX_GOOD_LOST_PCT}.")
@click.option("--recipe", metavar="NAME", help="One of the line's recipes. Default: its [product].")
@click.option("--out", type=FOLDER, help="Default: tune-PACK.")
@backend_option
def tune(
    subject: str,
    data: Path | None,
    classes: list[tuple[str, str]],
    tolerance_pct: dict[str, float],
    keep: tuple[str, ...],
    incoming: float | None,
    max_good_lost: float | None,
    recipe: str | None,
    out: Path | None,
    backend: Backend,
) -> None:
    """Show the trade between defects left and good product lost, and set thresholds from tolerances.

    DATA has a folder of photos for each class. Exits 1 if a tolerance can't be held.
    """
    path = Path(subject)
    pack, rejects, min_score, line = _open(path, keep, recipe, bool(classes))
    if line:
        tolerance_pct = tolerance_pct or line.product.tolerance_pct or {}
        max_good_lost = max_good_lost or line.product.max_good_lost_pct
    groups = DefectGroups(tolerance_pct or [TOTAL], pack.labels, rejects, "--tolerance" if tolerance_pct else subject)
    check_labels([label for label, _ in classes], pack.labels, "--class")
    earlier = None if data or classes else sample_of(pack, line.product.sample if line else None, path.parent)
    recorded, labelled = line and not line.camera.live, bool(data or classes or earlier)
    if not labelled and (tolerance_pct or not recorded):  # the model's own word is too rough to hold a tolerance by
        raise EdgesortError(
            f"{pack.name} has no sample, so give labelled items: a folder of photos for each class, or "
            "a line with --class recordings"
        )

    parts = [_photos(pack, data, backend)] if data else [read_sample(earlier, pack)] if earlier else []
    for label, source in classes if line else ():
        assert line
        scores = score_recording(line, path, source if "://" in source else str(Path(source).expanduser().absolute()))
        parts.append(LabelledScores(scores, np.full(len(scores), pack.labels.index(label))))
    stream = None
    if line and recorded and not (labelled and incoming):
        stream = score_recording(line, path, line.camera.source)
    sample = _joined(parts) if stream is None or parts else _own_word(stream)
    trade = TradeOff(sample, groups, min_score)
    shares, said = _incoming(trade, incoming, stream if labelled else None, labelled)

    most = (max_good_lost or MAX_GOOD_LOST_PCT) / 100
    steps = trade.choose([each / 100 for each in tolerance_pct.values()], shares, most) if tolerance_pct else [OPEN]
    curves = {
        name: [trade.outlook([*steps[:index], step, *steps[index + 1 :]], shares, index) for step in range(OPEN + 1)]
        for index, name in enumerate(groups.names)
    }
    chosen = trade.outlook(steps, shares) if tolerance_pct else None
    out = out or Path(f"tune-{pack.name}")
    out.mkdir(parents=True, exist_ok=True)
    write_atomically(out / PLOT, tradeoff_png(curves, tolerance_pct, chosen))
    if labelled:
        write_sample(out / SAMPLE, pack, sample)

    texts = [said, *(curve_table(name, index, curve, labelled) for index, (name, curve) in enumerate(curves.items()))]
    texts += [doubt(dict(zip(pack.labels, trade.sizes.tolist(), strict=True)))] * labelled
    states = states_of(tolerance_pct, chosen) if chosen else {}
    if states:
        named = Path(os.path.relpath(out / SAMPLE, path.parent)) if line else (out / SAMPLE).absolute()
        texts += [
            chosen_table(states),
            settings_text(states, named, max_good_lost).strip(),
        ]
    print(*texts, f"Wrote {PLOT}{f' and {SAMPLE}' * labelled} in {out}", sep="\n\n")
    raise SystemExit(int(not all(state["held"] for state in states.values())))


def _open(path: Path, keep: tuple[str, ...], recipe: str | None, has_recordings: bool) -> _Subject:
    if path.suffix.lower() != ".toml":
        if recipe or has_recordings:
            raise EdgesortError("--class and --recipe need a line: give its settings file in place of the pack")
        pack = load_pack(path)
        check_labels(list(keep), pack.labels, "--keep")
        if not keep:
            raise EdgesortError(f"--keep: missing; name the good product among {', '.join(pack.labels)}")
        return _Subject(pack, ~np.isin(pack.labels, keep), pack.manifest.min_score, None)
    if keep:
        raise EdgesortError(f"--keep is for a pack; {path} says which labels are rejected")
    line = load_settings(path)
    if recipe:
        if recipe not in (recipes := line.recipes()):
            raise EdgesortError(f"--recipe: there is no recipe {recipe!r}; {suggest(recipe, recipes)}")
        line = recipes[recipe]
    pack = load_pack(line.product.pack, path.parent)
    min_score = pack.manifest.min_score if line.product.min_score is None else line.product.min_score
    return _Subject(pack, rejects_of(rules_for(line, pack)), min_score, line)


def _photos(pack: Pack, data: Path, backend: Backend) -> LabelledScores:
    with closing(open_task(pack, backend)) as task:
        if task.gives_boxes:
            raise EdgesortError(f"{pack.name} is a detector, so give it recordings with --class, and no photos")
        results, unseen = score_classes(task, data)
    print(f"{unseen.note}\n")
    return LabelledScores(results.scores, results.truth)


def _joined(parts: list[LabelledScores]) -> LabelledScores:
    """With each class thinned evenly to the most that a sample keeps."""
    scores, truth = (np.concatenate(each) for each in zip(*parts, strict=True))
    rows = [np.flatnonzero(truth == each) for each in np.unique(truth)]
    kept = np.concatenate([each[:: math.ceil(len(each) / MAX_PER_CLASS)] for each in rows])
    return LabelledScores(scores[kept], truth[kept])


def _own_word(stream: Scores) -> LabelledScores:
    """Labels drawn from the scores, which are taken for probabilities."""
    stream = stream[stream.sum(1) > 0]
    chances = stream / stream.sum(1, keepdims=True)
    rng = np.random.default_rng(0)
    rows = np.arange(OWN_WORD_ITEMS) * len(stream) // OWN_WORD_ITEMS
    return LabelledScores(stream[rows], (chances[rows].cumsum(1)[:, :-1] < rng.random((len(rows), 1))).sum(1))


def _incoming(trade: TradeOff, given_pct: float | None, stream: Scores | None, labelled: bool) -> tuple[Values, str]:
    bad = trade.groups.rejects
    shares = trade.mixed(given_pct / 100 if given_pct else trade.sizes[bad].sum() / trade.sizes.sum())
    source = "as given" if given_pct else "as in the sample; give --incoming if the real share is another"
    if stream is not None:
        shares, source = trade.shares_in(trade.count(stream), shares, STEPS), f"in the {len(stream)} items recorded"
    said = f"Before sorting, {percent(shares[0, bad].sum())} are defects"
    if labelled:
        return shares, f"{said}, {source}."
    return shares, f"{said}. With no labelled items, each figure here is only the model's own word: check it by hand."
