"""The scores of a recording's items, as the line itself finds and judges them."""

import logging
from pathlib import Path

import numpy as np

from edge.errors import EdgesortError
from edge.journal.events import Alarm, Listener
from edge.line.assemble import Options, open_line
from edge.settings import LineSettings
from edge.sorting.item import Item
from edge.sorting.rules import Rules
from edge.sorting.thresholds import Scores

log = logging.getLogger(__name__)


class _Scorekeeper(Listener):
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.scores: list[Scores] = []
        self.fault: str | None = None

    def decide(self, items: list[Item], scores: Scores, min_score: float) -> None:
        self.scores.append(scores[[not item.unsure for item in items]])  # a pile is rejected whatever it scores
        self._rules.decide(items, scores, min_score)

    def on_alarm(self, alarm: Alarm) -> None:
        self.fault = self.fault or (alarm["message"] if alarm["fault"] else None)


def score_recording(settings: LineSettings, path: Path, source: str) -> Scores:
    """`source` takes the place of the first camera's, in the settings that were read from `path`."""
    camera = settings.camera.model_copy(update={"source": source})
    if camera.live:
        raise EdgesortError(f"{source}: is a live camera; record it with `edgesort run --record`, and name that")
    product = settings.product.model_copy(update={"thresholds": None, "tolerance_pct": None})
    plain = settings.model_copy(update={"camera": camera, "second_camera": None, "product": product, "recipe": []})
    with open_line(plain.with_mock_pins(), path, Options(fast=True)) as line:
        line.inspector.decider = keeper = _Scorekeeper(line.inspector.rules)
        line.listen(keeper)
        line.run()
    if keeper.fault:
        log.warning("%s: the line would have stopped, so these items may not be typical: %s", source, keeper.fault)
    if not sum(map(len, keeper.scores)):
        raise EdgesortError(f"{source}: no item was found in it")
    return np.concatenate(keeper.scores)
