"""A kind of product is one class, and the line, `grade`, `eval` and the gate all go through it."""

import json

import numpy as np
import pytest
from edge_tools.build.pipeline import Settings, build_pack
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from edge.errors import EdgesortError
from edge.packs.pack import Pack, load_pack
from edge.packs.task import Task
from edge.packs.tasks import TASKS, open_task
from edge.sorting.sureness import is_sure
from tests.build import models
from tests.line.rig import loaded, sort


class Contrary(Task):
    """Gives each label's score to the next."""

    def answer(self, inputs):
        return {"scores": np.roll(super().answer(inputs)["scores"], 1, axis=1)}


@pytest.fixture
def contrary(monkeypatch, tmp_path):
    monkeypatch.setitem(TASKS, "contrary", Contrary)

    def like(pack):
        (folder := tmp_path / "contrary").mkdir()
        for graph in pack.folder.glob("*.onnx"):
            (folder / graph.name).symlink_to(graph)
        Pack(folder, pack.manifest.model_copy(update={"task": "contrary"})).save()
        return load_pack(folder)

    return like


def test_a_new_kind_sorts_on_a_line(contrary):
    pack = contrary(load_pack("demo"))
    plain, new = (sort([loaded(0.3)[1]], product={"pack": name}).items for name in ("demo", str(pack.folder)))
    assert len(plain) > 10
    assert [item["label"] for item in new] == [pack.labels[pack.labels.index(item["label"]) - 2] for item in plain]


def test_a_new_kind_is_graded_scored_and_gated(contrary, edgesort, tmp_path):
    pack, images = contrary(models.write_pack(tmp_path / "plain")), models.write_pictures(tmp_path / "images")
    lines = edgesort("grade", pack.folder, images / pack.labels[0], "--json").stdout.splitlines()
    assert {json.loads(line)["items"][0]["label"] for line in lines} == {pack.labels[1]}
    assert "Accuracy 0.0% on 90 photos" in edgesort("eval", pack.folder, images, "--out", tmp_path / "eval").stdout
    _, int8 = build_pack(pack, images, Settings("int8", "cpu")).candidates
    assert (int8.verdict.agreement, int8.accuracy) == (1, 0)


def test_an_unknown_kind_is_refused_by_name(tmp_path):
    pack = models.write_pack(tmp_path / "pack")
    with pytest.raises(EdgesortError, match="no task 'clasify'; did you mean 'classify'"):
        open_task(Pack(pack.folder, pack.manifest.model_copy(update={"task": "clasify"})))


@settings(derandomize=True, max_examples=30)
@given(arrays(np.float32, (5, 3), elements=st.floats(0, 0.25, width=32)), st.floats(0, 1))
def test_labels_that_go_one_way_never_make_an_item_less_sure(scores, min_score):
    alone, ways = is_sure(scores, min_score), np.array([0, 0, 1])
    assert (alone == is_sure(scores, min_score, np.eye(3, dtype=bool))).all()
    assert (is_sure(scores, min_score, ways[:, None] == ways) >= alone).all()
    assert not is_sure(scores * np.nan, min_score).any()
