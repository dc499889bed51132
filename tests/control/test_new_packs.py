"""What a change of pack keeps, changes and refuses."""

import threading
import time

import pytest

from benchmarks.mosquitto import until
from edge.control import rollout, shadow
from edge.control.changeover import Changeover
from edge.control.overrides import OverrideFile
from edge.errors import EdgesortError
from edge.packs.pack import ItemSize, load_pack
from edge.recipes import Product
from tests.control.rig import copy_of_demo, loop
from tests.line.rig import loaded, sort, switch_pack

LABELS = load_pack("demo").labels


def sizes(least_mm, most_mm=26):
    return {"min_length_mm": least_mm, "max_length_mm": most_mm}


def sort_after_switch(pack, **tables):
    belt, camera = loaded(0.4)
    return belt, sort([camera], before=lambda line: switch_pack(line, pack), **tables)


def assert_undisturbed(running):
    stats = running.close()
    assert (stats["items"], stats["unseen_mm"]) == (running.camera.loops * len(loop()[0]), 0)
    assert {(item["product"], item["unsure"]) for item in running.collected.items} == {("demo", False)}


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"min_score": 1.0}, "it was unsure of"), ({"labels": LABELS[1:] + LABELS[:1]}, "of items")],
)
def test_a_pack_that_decides_otherwise_never_sorts_unless_that_is_meant(start_line, fleet, tmp_path, changes, words):
    running = start_line()
    copy_of_demo(tmp_path / "odd", **changes)
    result = fleet("send", "one", "switch-pack", "odd")
    assert result.exit_code == 1
    assert all(each in result.output for each in ("kept demo, and refused odd in shadow", words, "--trial-s 0"))
    assert_undisturbed(running)
    running = start_line()
    assert (fleet("send", "one", "switch-pack", "odd", "--trial-s", 0).exit_code, running.pack) == (0, "odd")


@pytest.mark.parametrize("words", ["inference failed: division by zero", "it hung", "it is too slow"])
def test_a_shadow_that_throws_hangs_or_crawls_leaves_the_line_alone(start_line, fleet, monkeypatch, stack, words):
    released, load = threading.Event(), Changeover.load
    stack.callback(released.set)
    troubles = {"it hung": released.wait, "it is too slow": lambda: time.sleep(0.15)}

    def troubled(*args):
        run = (runner := (new := load(*args)).inspector.task.runner).run
        runner.run = lambda images: (troubles.get(words, lambda: 1 / 0)(), run(images))[1]
        return new

    monkeypatch.setattr(Changeover, "load", troubled)
    monkeypatch.setattr(shadow, "REST", 0)
    monkeypatch.setattr(shadow, "HUNG_S", 0.3 if words == "it hung" else 60)
    monkeypatch.setattr(rollout, "RETIRE_S", 0.1)
    running = start_line()
    assert f"in shadow: {words}" in fleet("send", "one", "switch-pack", "demo").output
    assert_undisturbed(running)


def test_a_pack_is_refused_until_each_label_has_a_route(tmp_path):
    # The label that `demo` lacks takes the place of one that it has.
    pack = copy_of_demo(tmp_path / "more", labels=[name.replace("skin_damaged", "stone") for name in LABELS])
    with pytest.raises(EdgesortError, match="no route for 'stone'"):
        sort_after_switch(pack, ejector={"takes": ["broken"]})
    _, run = sort_after_switch(pack, ejector={"takes": ["broken", "stone"]}, product={"optional_labels": ["stone"]})
    assert {item["ejector"] for item in run.items if item["label"] == "stone"} == {"reject"}


@pytest.mark.parametrize("written", [{}, {"item": sizes(23)}])
def test_sizes_come_with_the_pack(tmp_path, written):
    large = copy_of_demo(tmp_path / "large", item=ItemSize(**sizes(22)))
    belt, run = sort_after_switch(load_pack("demo"), product={"pack": str(large.folder), **written})
    assert len(run.items) == len(belt.kernels)
    _, run = sort_after_switch(copy_of_demo(tmp_path / "tiny", item=ItemSize(**sizes(5, 10))), product=written)
    assert {item["reason"] for item in run.items if item["length_mm"] > 12.6} == {"oversize"}


def test_the_settings_sizes_hold_for_a_pack_with_the_same_or_none_and_longer_items_are_refused(tmp_path):
    for name, changes in (("same", {}), ("none", {"item": None})):
        _, run = sort_after_switch(copy_of_demo(tmp_path / name, **changes), product={"item": sizes(15)})
        assert min(item["length_mm"] for item in run.items) >= 15
    with pytest.raises(EdgesortError, match="longer than this line was started for"):
        sort_after_switch(copy_of_demo(tmp_path / "long", item=ItemSize(**sizes(5, 40))), product={"item": sizes(5)})


def test_a_threshold_belongs_to_its_product(start_line, fleet, tmp_path):
    copy_of_demo(tmp_path / "other", min_score=0.3)
    copy_of_demo(tmp_path / "newer/demo")
    running = start_line(product={"min_score": 0.5})
    for command, min_score in [
        (["switch-pack", "other", "--trial-s", 0], 0.3),
        (["switch-pack", "newer/demo", "--trial-s", 0], 0.5),
        (["min-score", 0.7], 0.7),
        (["switch-pack", "other", "--trial-s", 0], 0.3),
        (["roll-back"], 0.7),
    ]:
        assert fleet("send", "one", *command).exit_code == 0
        assert running.line.inspector.min_score == min_score
    running.close()
    assert start_line(product={"pack": "other"}).line.inspector.min_score == 0.3


def test_choices_of_format_1_keep_their_pack_threshold_and_pause(tmp_path):
    path = tmp_path / "choices.toml"
    path.write_text('format = 1\nwritten_pack = "demo"\npack = "packs/b"\nmin_score = 0.7\npaused = true\n')
    chosen = OverrideFile(path, {"": Product(pack="demo")}, tmp_path)
    assert (chosen.of("").pack, chosen.of("").min_scores, chosen.now.paused) == ("packs/b", {"b": 0.7}, True)
    assert OverrideFile(path, {"": Product(pack="other")}, tmp_path).of("").min_scores == {}


def test_drift_is_a_warning_over_mqtt(start_line, heard):
    running = start_line()
    until(lambda: (running.line.reporter.stats or {}).get("running_s", 0) > 12)
    assert not running.unit.alarms
    run = (runner := running.line.inspector.task.runner).run
    runner.run = lambda images: {"scores": run(images)["scores"][:, [1, 0, 2]]}
    alarm = heard.alarm("drift_rejects")
    assert (alarm["fault"], "go to 'reject'" in alarm["message"], running.line.pulser.ready) == (False, True, True)
