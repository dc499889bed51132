"""A line changes product while it sorts."""

import numpy as np
import pytest
import tomli

from benchmarks.mosquitto import until
from edge.control import line_unit
from edge.errors import EdgesortError
from edge.packs.pack import load_pack
from edge.settings import LineSettings
from edge.sorting.item import Item
from edge.sorting.rules import Rules
from edge.sorting.settings import Ejector, Robot
from edge.strict import validated
from tests.control.rig import copy_of_demo, loop
from tests.line.rig import values_with
from tests.mqtt.rig import ROOT

INVERTED = {"reject": {"takes": ["intact"], "min_pulse_ms": 30, "max_pulse_ms": 30}}
RECIPES = [
    {"name": "strict", "pack": "demo", "min_score": 0.6},
    {"name": "花生 B", "pack": "other", "reject": "reject", "ejector": INVERTED},
]


@pytest.fixture
def start(start_line, tmp_path):
    copy_of_demo(tmp_path / "other")
    return lambda recipes=RECIPES, **values: start_line(recipe=recipes, **values)


def test_each_item_is_judged_and_blown_by_one_recipe(start, fleet, heard):
    running = start(product={"min_score": 1})
    for name in ["demo", "花生 B"] * 3:
        assert fleet("send", "one", "recipe", name).exit_code == 0
        heard.status(recipe=name)
        until(lambda name=name: running.collected.items[-1:] and running.collected.items[-1]["recipe"] == name)
    running.close()
    items = running.collected.items
    assert len(items) == running.camera.loops * len(loop()[0])
    for item in items:
        other = item["recipe"] == "花生 B"
        assert item["product"] == ("other" if other else "demo")
        assert bool(item["ejector"]) == (item["unsure"] or (item["label"] == "intact") == other)
    aimed = [item for item in items if item["ejector"]]
    assert {(item["product"], item["outcome"]) for item in aimed} == {("demo", "ejected"), ("other", "ejected")}
    speed, ejector = running.line.settings.belt.speed_mm_s, running.line.settings.ejector[0]
    for item in aimed:
        at_s = (item["along_mm"] + ejector.distance_mm) / speed - ejector.valve_delay_ms / 1000
        own = min(running.collected.pulses, key=lambda pulse: abs((pulse.on_s + pulse.off_s) / 2 - at_s))
        assert (own.off_s - own.on_s > 0.029) == (item["recipe"] == "花生 B")


def test_a_recipe_holds_across_a_restart_and_the_lot_records_every_change(start, fleet):
    running = start()
    running.unit.start_lot("a")
    for _ in range(2):
        running.unit.choose_recipe("strict")
    assert fleet("send", "one", "min-score", 0.7).exit_code == 0
    running.unit.choose_recipe("花生 B", "modbus")
    running.close()
    running = start([RECIPES[0], RECIPES[1] | {"min_score": 0.5}])
    assert (running.unit.recipe, running.pack, running.unit.recipes) == (
        "花生 B",
        "other",
        ["demo", "strict", "花生 B"],
    )
    running.unit.choose_recipe("strict")
    lot = running.unit.end_lot()
    assert (lot["recipe"], lot["settings"]["min_score"]) == ("demo", 0.4)
    assert [(each["by"], each["changed"].get("recipe"), each["changed"]["min_score"]) for each in lot["changes"]] == [
        ("page", "strict", 0.6),
        ("mqtt", None, 0.7),
        ("modbus", "花生 B", 0.4),
        ("restart", None, 0.5),
        ("page", "strict", 0.7),
    ]
    assert lot["changes"][2]["changed"]["ejector"]["reject"]["takes"] == ["intact"]
    assert running.unit.start_lot("b")["recipe"] == "strict"


def test_a_pack_that_is_switched_to_belongs_to_its_recipe(start, fleet, tmp_path):
    copy_of_demo(tmp_path / "newer")
    running = start()
    running.unit.choose_recipe("花生 B")
    assert fleet("send", "one", "switch-pack", "newer", "--trial-s", 0).exit_code == 0
    assert running.line.inspector.rules.untaken == ["broken", "skin_damaged"]
    running.unit.choose_recipe("demo")
    assert running.pack == "demo"
    running.close()
    (running := start()).unit.choose_recipe("花生 B")
    assert running.pack == "newer"


def test_a_refused_change_leaves_the_line_as_it_was(start, fleet, tmp_path, monkeypatch):
    running = start()
    assert "did you mean 'strict'" in fleet("send", "one", "recipe", "strikt").output
    for graph in (tmp_path / "other").glob("*.onnx"):
        graph.write_bytes(b"damaged")
    with pytest.raises(EdgesortError, match="kept 'demo'"):
        running.unit.choose_recipe("花生 B")
    monkeypatch.setattr(line_unit, "MAX_CHANGES", 1)
    running.unit.start_lot("a")
    running.unit.choose_recipe("strict")
    with pytest.raises(EdgesortError, match="end it first"):
        running.unit.choose_recipe("demo")
    running.close()
    assert start().unit.recipe == "strict"


def test_a_line_that_has_lost_its_recipe_keeps_the_feeder_off_until_one_is_chosen(start):
    (running := start()).unit.choose_recipe("花生 B")
    running.close()
    for _ in range(2):
        running = start(RECIPES[:1])
        assert (running.unit.state, running.line.pulser.ready) == ("fault", False)
        running.close()
    (running := start(RECIPES[:1])).unit.choose_recipe("demo")
    until(lambda: running.line.pulser.ready)


@pytest.mark.parametrize(
    ("recipe", "told"),
    [
        ({"name": "demo"}, r"recipe\[2\].name: 'demo' is taken"),
        ({"name": "a\nb"}, "printable"),
        ({"number": 1}, r"recipe\[2\].number: 1 is taken"),
        ({"pack": "peanut"}, "ejector.reject.takes: missing"),
        ({"pack": "./demo", "rule": [{"name": "a", "ejector": "reject", "below": {"aspect": 2}}]}, "takes: missing"),
        ({"ejector": {"rejet": {}}}, "did you mean 'reject'"),
        ({"ejector": {"reject": {"min_pulse_ms": 900}}}, "its valves give pulses of"),
        ({"ejector": {"reject": {"pins": ["GPIO4"]}}}, "unknown key"),
        ({"unsure": "bin"}, r"recipe\[2\].unsure: there is no ejector"),
        ({"rule": [{"name": "a", "ejector": "bin", "below": {"aspect": 2}}]}, r"recipe\[2\].rule\[1\].ejector"),
        ({"robot": {"takes": []}}, r"no \[robot\]"),
    ],
)
def test_mistakes_in_a_recipe_are_refused_at_the_start(recipe, told):
    with pytest.raises(EdgesortError, match=told):
        validated(LineSettings, values_with(recipe=[RECIPES[0], {"name": "b", "pack": "demo"} | recipe]), "line")


def test_the_manuals_recipes_keep_the_products_settings_only_with_its_pack():
    line, recipes = (
        tomli.loads((ROOT / "docs" / page).read_text().split("```toml")[1].split("```")[0])
        for page in ("settings.md", "plant.md")
    )
    line["product"] |= {"min_score": 0.3, "unsure": "none"}
    first, export, other = validated(LineSettings, line | recipes, "line").recipes().values()
    assert (export.ejector[0].takes, export.product.unsure) == (first.ejector[0].takes, "none")
    assert (export.product.min_score, [rule.name for rule in export.rule]) == (0.8, ["small"])
    assert (other.product.min_score, other.product.unsure, other.rule) == (None, None, [])


def test_two_sides_are_never_joined_across_a_change():
    def side(rules, *scores):
        rules.decide([item := Item(0, 0, 10, 10, (0, 0, 1, 1))], np.float32([scores]), 0.5)
        return item

    ejector = Ejector(name="reject", takes=["bad"], pins=["1"], distance_mm=100)
    old = Rules(["good", "bad"], [ejector], [], Robot(distance_mm=200, takes=["good"]))
    new = Rules(["bad", "ok"], [ejector], [], Robot(distance_mm=200, takes=["ok"]))
    mixed = new.worse(side(old, 1, 0), side(new, 0, 1))
    assert (mixed.ejector, mixed.reason, mixed.label) == ("reject", "changeover", "ok")
    late = new.worse(side(old, 1, 0), side(old, 1, 0))
    assert (late.unsure, new.for_robot(late)) == (False, True)


def test_views_are_laid_out_for_the_longest_recipe_and_each_keeps_its_own_sizes(start):
    running = start([{"name": "long", "pack": "demo", "item": {"min_length_mm": 30, "max_length_mm": 45}}])
    assert running.line.inspector.geometries[0].max_length_mm == load_pack("demo").manifest.item.max_length_mm < 45
    until(lambda: running.collected.items)
    running.unit.choose_recipe("long")
    assert running.line.inspector.geometries[0].max_length_mm == 45


def test_a_recipe_with_a_label_that_its_pack_lacks_is_refused_at_the_start(start):
    with pytest.raises(EdgesortError, match=r"recipe 'b': .* no label 'brokn'"):
        start([{"name": "b", "pack": "demo", "ejector": {"reject": {"takes": ["brokn"]}}}])
