"""An item's outcome is what the valves really did."""

from edge.simulator.outcome import match
from tests.line.rig import loaded, sort

EVERY_LABEL = ["intact", "skin_damaged", "broken"]


def test_rejects_that_air_met_are_ejected_and_the_rest_passed():
    run = sort([loaded(1)[1]])
    assert {(item["ejector"], item["outcome"], item["product"]) for item in run.items} == {
        ("reject", "ejected", "demo"),
        (None, "passed", "demo"),
    }


def test_rejects_that_a_tired_valve_lets_by_are_missed_and_a_fault():
    belt, camera = loaded(3)
    run = sort([camera], ejector={"takes": EVERY_LABEL, "pins": ["GPIO4"], "max_duty": 0.05})
    missed = [item["outcome"] == "missed" for item in match(belt.kernels, run.items)]
    assert sum(missed) > 20
    assert sum(missed) == len(missed) - run.stats["ejected"]["reject"]
    assert ("missed", True) in [(alarm["code"], alarm["fault"]) for alarm in run.alarms]
