"""Filming, cutting out and keeping the samples. None of it needs torch."""

import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from edge_tools.teach.cutting import cut_items, item_size
from edge_tools.teach.samples import Samples, open_samples
from edge_tools.teach.survey import Survey

from edge.simulator.kernels import MM_PER_PX
from edge.vision.belt_segmenter import BeltSegmenter
from tests.teach.belts import belt_of, write_rig, write_take


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def collect(edgesort):
    def run(*args, fails=False):
        result = edgesort("teach", "line.toml", "--out", "pack", "--collect-only", *args)
        assert bool(result.exit_code) == fails, result.output
        return result.output if fails else Samples(Path("pack.samples"))

    return run


def plainly_cut(take):
    [usual] = Survey.of([take]).sizes
    return cut_items(take, usual, lambda take, px: BeltSegmenter(px, sideways=take.facts.geometry.sideways))


@pytest.mark.parametrize("view", ["down", "left", "rolling", "line-scan"])
def test_every_item_is_cut_out_once_and_measured(collect, view):
    belt = belt_of(30, 1, "intact")
    if view == "line-scan":
        write_rig(".", kind=view, travel=None, fps=None)
        Path("good").mkdir()
        for top in range(0, 2600, 130):
            cv2.imwrite(f"good/{top // 130}.bmp", belt.picture(top, 130))
    elif view == "rolling":
        write_rig(".").write_text(Path("line.toml").read_text() + "rolling = true\n")
        write_take("good", belt)
    else:
        write_rig(".", travel=view)
        write_take("good", belt, view)
    [take] = collect("--class", "good=good").takes
    cuts = plainly_cut(take)
    assert len(cuts) == len(belt.kernels)
    assert sorted(cut.across_mm for cut in cuts) == pytest.approx(sorted(k.across_mm for k in belt.kernels), abs=2)
    size, spans = item_size([[cut.crop.blob for cut in cuts]], MM_PER_PX), [max(k.span_mm) for k in belt.kernels]
    assert 0.3 * min(spans) < size.min_length_mm < min(spans) and max(spans) < size.max_length_mm < 1.6 * max(spans)


@pytest.mark.parametrize(
    ("options", "plain"), [({}, True), ({"holes": True}, False), ({"colour": (105, 120, 185)}, False)]
)
def test_only_a_belt_that_needs_it_is_learnt_even_with_no_empty_take(collect, options, plain):
    write_rig(".")
    survey = Survey.of(collect("--class", f"good={write_take('good', belt_of(25, 2, **options))}").takes)
    assert survey.is_plain() == plain


def test_what_the_user_moves_deletes_or_adds_outlasts_a_new_cut(collect, monkeypatch):
    write_rig(".")
    samples = collect("--class", f"good={write_take('good', belt_of(12, 3))}")
    [take] = samples.takes
    cuts = plainly_cut(take)
    size = item_size([[cut.crop.blob for cut in cuts]], MM_PER_PX)
    samples.store([(take, cuts)], size, "first")
    items = samples.items()
    assert np.array_equal(items[0].crop.pixels, cuts[0].crop.pixels)
    assert items[0].crop.blob.length_px == pytest.approx(cuts[0].crop.blob.length_px, abs=0.2)
    (bad := Path("pack.samples/items/bad")).mkdir()
    shutil.move(samples.set_apart(items[2], "bad").path, bad)
    shutil.move(items[3].path, bad / "mine.png")
    samples.set_apart(items[4], "bad")

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("shutil.copy2", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        samples.store([(take, cuts[5:])], size, "interrupted")
    samples.store([(take, cuts[1:])], size, "second")  # so every number changes
    again = Samples(Path("pack.samples")).items()
    assert len(again) == len(cuts) - 1
    moved, mine = (item for item in again if item.label == "bad")
    assert np.array_equal(moved.crop.pixels, cuts[2].crop.pixels) and moved.chosen and mine.path.name == "mine.png"


def test_a_take_is_filmed_again_only_if_its_source_has_changed_and_an_interrupted_one_is_none(collect, monkeypatch):
    write_rig(".")
    sources = ["--empty", write_take("empty", belt_of(0, 0)), "--class", f"a={write_take('a', belt_of(5, 1))}"]
    more = ["--class", f"b={write_take('b', belt_of(5, 2))}"]
    first = collect(*sources).state.takes
    with monkeypatch.context() as patch:
        patch.setattr("simplejpeg.encode_jpeg", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        collect(*sources, *more, fails=True)
    assert len(list(Path("pack.samples/takes").iterdir())) == 2
    second = collect(*sources, *more).state.takes
    assert second[:2] == first and len(second) == 3
    shutil.rmtree("b")  # as on another machine
    assert collect(*sources, *more).state.takes == collect().state.takes == second
    Path("a/0009.bmp").unlink()
    assert [name in second for name in collect(*sources, *more).state.takes] == [True, False, True]


def test_a_unit_without_torch_films_its_live_camera_for_another_machine():
    source = "gst://videotestsrc pattern=snow is-live=true ! video/x-raw,width=160,height=120,framerate=30/1"
    write_rig(".", source=source)
    code = "import sys; sys.modules['torch'] = None; from edge.cli import main; main()"
    options = ["--out", "pack", "--class", f"good={source}", "--seconds", "0.5"]
    done = subprocess.run(
        [sys.executable, "-c", code, "teach", "line.toml", *options], capture_output=True, text=True, input=""
    )
    assert "no torch" in done.stdout and "--samples pack.samples" in done.stdout, done.stderr
    [take] = Samples(Path("pack.samples")).takes
    assert take.facts.label == "good" and take.picture(0).shape == (120, 160, 3)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--class", "good"], "LABEL=SOURCE"),
        (["--class", "../x=good"], "can't name a class"),
        (["--class", "good=nowhere"], "there is no nowhere"),
        (["--class", "good=line.toml"], "not a video"),
        (["--class", "good=good", "--samples", "good"], "other than samples"),
        (["--class", "good=good", "--samples", "pack/kept"], "outside the pack"),
        (["--class", "good=good", "--empty", "turned"], "film all with the line's camera"),
    ],
)
def test_mistakes_are_named(collect, args, words):
    write_rig(".")
    write_take("good", belt_of(1, 0))
    write_take("turned", belt_of(1, 0), "left")
    assert words in collect(*args, fails=True)


def test_two_lessons_do_not_share_a_folder(collect):
    write_rig(".")
    with open_samples(Path("pack.samples")):
        assert "is at work" in collect("--class", "good=good", fails=True)
