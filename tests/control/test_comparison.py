import numpy as np
import pytest

from edge.control.comparison import RIDES_ON, Comparison
from edge.control.fingerprint import pack_sha256
from edge.packs.pack import Defects, HandFed, Input, Manifest, Marbling, Pack, Rot
from tests.sorting.test_decisions import item_at

GOOD, BAD, UNSURE, UNSEEN = range(4)


def compare(old, new, length_mm=10, new_least_mm=5):
    """As a trial does: it may fail at any item, and pass from the 150th on."""
    comparison = Comparison(5, new_least_mm)
    for count, kinds in enumerate(zip(old, new, strict=True), 1):
        sides = [(item_at(length_mm=length_mm, unsure=k == UNSURE), "to 'reject'" if k else RIDES_ON) for k in kinds]
        comparison.add(*([side] * int(kind != UNSEEN) for side, kind in zip(sides, kinds, strict=True)))
        if comparison.failure or (count >= 150 and comparison.agreed):
            return comparison.failure or "agreed"
    return "undecided"


def product(rng, bad=0.2):
    return rng.choice([GOOD, BAD, UNSURE], 1500, p=[0.98 - bad, bad, 0.02])


def changed(rng, kinds, share, to):
    return np.where(rng.random(len(kinds)) < share, to, kinds)


@pytest.mark.parametrize("bad", [0.02, 0.2, 0.5])
def test_a_retrained_pack_that_differs_here_and_there_is_kept(bad):
    rng = np.random.default_rng(0)
    for _ in range(10):
        old = product(rng, bad)
        assert compare(old, changed(rng, old, 0.2, product(rng, bad))) == "agreed"


@pytest.mark.parametrize(
    ("bad", "share", "to", "words"),
    [
        (0.2, 1, UNSURE, "unsure of 100%"),
        (0.2, 0.3, UNSURE, "of items"),
        (0.2, 1, BAD, "sent 100.0% of items to 'reject'"),
        (0.2, 1, GOOD, "sent 0.0% of items to 'reject'"),
        (0.03, 1, GOOD, "sent 0.0% of items to 'reject'"),
        (0.03, 0.15, BAD, "of items to 'reject'"),
        (0.2, 1, UNSEEN, "found none"),
        (0.02, 0.5, UNSEEN, "missed"),
    ],
)
def test_a_pack_that_decides_far_otherwise_is_refused(bad, share, to, words):
    old = product(rng := np.random.default_rng(0), bad)
    assert words in compare(old, changed(rng, old, share, to))


def test_swapped_labels_are_refused_though_as_many_are_ejected():
    old = np.arange(500) % 2
    assert "another way" in compare(old, 1 - old)


def test_a_pack_is_kept_where_the_old_one_does_not_know_the_product():
    new = product(np.random.default_rng(0))
    assert compare([UNSURE] * len(new), new) == compare([UNSEEN] * len(new), new, 4, new_least_mm=2) == "agreed"
    assert "unsure of 100%" in compare([UNSURE] * 99, [UNSURE] * 99)


@pytest.mark.parametrize("part", [{"marbling": Marbling()}, {"defects": Defects(limits=[0.1], rot=Rot())}])
def test_the_hash_covers_every_graph_and_setting(tmp_path, part):
    values = {"task": "classify", "labels": ["a", "b"], "input": Input(width_px=8, height_px=8)}
    manifest = Manifest(**values, **part, hand_fed=HandFed(product="x"), graphs={"cpu": "int8.onnx"})
    names = ["model", "int8", *(["fat"] if "marbling" in part else ["masks", "rot"])]
    for name in names:
        (tmp_path / f"{name}.onnx").write_text("old")
    hashes = {pack_sha256(Pack(tmp_path, each)) for each in (manifest, manifest.model_copy(update={"min_score": 0.9}))}
    for name in names:
        (tmp_path / f"{name}.onnx").write_text("new")
        hashes.add(pack_sha256(Pack(tmp_path, manifest)))
    assert len(hashes) == 2 + len(names)
