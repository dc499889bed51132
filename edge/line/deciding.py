"""Choosing what turns a line's scores into decisions: its rules alone, fixed thresholds, or tolerances."""

from pathlib import Path
from typing import Protocol

from ..errors import EdgesortError
from ..packs.pack import Pack
from ..packs.samples import read_sample, sample_of
from ..settings import LineSettings
from ..sorting.item import Item
from ..sorting.routes import Way
from ..sorting.rules import Rules
from ..sorting.thresholds import DefectGroups, Scores, Thresholds, rejects_of
from ..sorting.to_grade import MAX_GOOD_LOST_PCT, Tolerances
from ..sorting.tradeoff import TradeOff


class Decider(Protocol):
    def decide(self, items: list[Item], scores: Scores, min_score: float) -> None: ...


def rules_for(settings: LineSettings, pack: Pack) -> Rules:
    """Refuses a pack that lacks a label of the settings."""
    product = settings.product
    stated = product.unsure, product.reject, product.optional_labels
    return Rules(pack.labels, settings.ejector, settings.rule, settings.robot, *stated)


def open_decider(settings: LineSettings, pack: Pack, rules: Rules, folder: Path, min_score: float) -> Decider:
    """The sample is named relative to `folder`."""
    product = settings.product
    if not (limits := product.tolerance_pct or product.thresholds):
        return rules
    place = "product.tolerance_pct" if product.tolerance_pct else "product.thresholds"
    if product.tolerance_pct and product.thresholds:
        raise EdgesortError(f"{place} moves the thresholds itself; leave product.thresholds out, or make it {{}}")
    if settings.robot or settings.second_camera:
        raise EdgesortError(f"{place}: is for a line with one camera and no robot; leave it out")
    groups = DefectGroups(limits, pack.labels, rejects_of(rules), place)
    if any(way == Way(rules.unsure) and not rules.routes.rejects(way) for way in rules.routes.ways.values()):
        raise EdgesortError(f"{place}: can't be kept while unsure items join the good ones; change product.unsure")
    if not product.tolerance_pct:
        return Thresholds(rules, groups, list(limits.values()))
    if not (sample := sample_of(pack, product.sample, folder)):
        raise EdgesortError("product.sample: missing, and tolerances are held by it; make one with `edgesort tune`")
    trade = TradeOff(read_sample(sample, pack), groups, min_score)
    return Tolerances(rules, trade, limits, product.max_good_lost_pct or MAX_GOOD_LOST_PCT)
