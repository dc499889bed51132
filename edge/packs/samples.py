"""A sample file: what one model scored on labelled items. Tolerances are held by it."""

import json
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ..errors import EdgesortError
from ..files import write_atomically
from ..sorting.tradeoff import LabelledScores
from ..strict import Table, validated
from .pack import Pack
from .store import read_graph, sha256

SAMPLE = "sample.json"
MAX_PER_CLASS = 2000
MAX_BYTES = 32 << 20
RETUNE = "make it again with `edgesort tune`"


class _SampleFile(Table):
    format: Literal[1]
    model: str
    scores: dict[str, list[list[Annotated[float, Field(ge=0, le=1)]]]]  # of each true label's items


def sample_of(pack: Pack, named: str | None, folder: Path) -> Path | None:
    """The file that the settings in `folder` name, or else the pack's own, if it has one."""
    if named:
        return folder / Path(named).expanduser()
    return pack.folder / SAMPLE if (pack.folder / SAMPLE).is_file() else None


def write_sample(path: Path, pack: Pack, sample: LabelledScores) -> None:
    rows = {label: sample.scores[sample.truth == index] for index, label in enumerate(pack.labels)}
    scores = {label: each.astype(float).clip(0, 1).round(5).tolist() for label, each in rows.items()}
    write_atomically(path, json.dumps({"format": 1, "model": _model(pack), "scores": scores}).encode())


def read_sample(path: Path, pack: Pack) -> LabelledScores:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"larger than {MAX_BYTES >> 20} MB")
        file = validated(_SampleFile, json.loads(path.read_bytes()), path)
        if file.model != _model(pack):
            raise EdgesortError(f"{path} was scored by another model than {pack.name}'s; {RETUNE}")
        rows = [
            (row, index) for label, each in file.scores.items() for index in [pack.labels.index(label)] for row in each
        ]
        scores = np.array([row for row, _ in rows], np.float32).reshape(len(rows), len(pack.labels))
    except OSError as error:
        raise EdgesortError(f"{path}: {error.strerror}; {RETUNE}") from error
    except (ValueError, RecursionError) as error:
        raise EdgesortError(f"{path} is not a sample ({error}); {RETUNE}") from error
    return LabelledScores(scores, np.array([index for _, index in rows], np.intp))


def _model(pack: Pack) -> str:
    """A hash of what makes the scores. A faster form is gated to decide as its source does, so it has no part."""
    manifest = pack.manifest.with_built({})
    settings = manifest.model_dump_json(include={"labels", "input", "defects"}, exclude_defaults=True)
    return sha256(b"".join([settings.encode(), *(read_graph(pack, name) for name in manifest.graph_files)]))
