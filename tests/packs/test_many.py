"""Grading on every core."""

import os
import signal

import pytest

from edge.errors import EdgesortError
from edge.packs import many
from edge.packs.pack import load_pack
from edge.simulator.kernels import write_photos


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


def test_grade_and_eval_answer_as_on_one_core(edgesort, tmp_path, monkeypatch):
    write_photos(photos := tmp_path / "photos", 12, 0)
    (next(photos.iterdir()) / "cut.jpg").write_bytes(b"\xff\xd8")
    answers = []
    for least in (2, 1000):
        monkeypatch.setattr(many, "MANY", least)
        out = tmp_path / str(least)
        graded = edgesort("grade", "demo", photos, "--json", "--overlay", out)
        assert (graded.exit_code, len(graded.stdout.splitlines())) == (1, 37)
        assert edgesort("eval", "demo", photos, "--out", out).exit_code == 0
        answers.append((graded.stdout, {path.name: path.read_bytes() for path in out.iterdir()}))
    assert answers[0] == answers[1]


def test_a_worker_that_is_killed_is_an_error():
    parent = os.getpid()
    with (
        pytest.raises(EdgesortError, match="was killed"),
        many.open_for_many(load_pack("demo"), "cpu", 99) as (_, each),
    ):
        list(each(lambda _: os.getpid() == parent or signal.raise_signal(signal.SIGKILL), range(4)))
