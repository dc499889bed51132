import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.errors import EdgesortError
from edge.sorting.rules import Rules
from edge.sorting.settings import Robot, Rule
from edge.sorting.sides import TwoSides
from tests.sorting.test_decisions import LABELS, decided, ejector, item_at

SHELLS = ["cockle", "mussel", "tuatua"]
BINS = [ejector(label, label) for label in SHELLS]
GOOD, MOULD, SPOT = np.eye(3)


def small(to, labels=None):
    return Rule(name="small", ejector=to, labels=labels, below={"length_mm": 10})


def two_sides(rules, top, underside):
    sides = TwoSides(rules.worse, 30)
    for camera, scores in enumerate((top, underside)):
        sides.add(camera, [decided(rules, *scores)])
    (item,) = sides.take(0, 0)
    return item


@pytest.mark.parametrize(
    ("labels", "ejectors", "reject"),
    [
        (["bad", "good"], [ejector("bad", "bad")], "bad"),
        (["bad", "good"], [ejector("air", "bad")], "air"),
        (["mould", "good"], [ejector("mould", "mould")], "mould"),
        (["a", "b"], [ejector("Waste_2", "a")], "Waste_2"),
        (["bad", "good"], [ejector("good", "good")], None),
        (["bad", "good"], [ejector("accept", "good")], None),
        (LABELS, [ejector("waste", "spot"), ejector("reject", "mould")], "reject"),
        (SHELLS, BINS, None),
    ],
)
def test_doubt_goes_the_rejects_way_where_that_is_evident(labels, ejectors, reject):
    rules = Rules(labels, ejectors, [])
    item = decided(rules, *[0.1] * len(labels))
    assert (item.ejector, item.reason, rules.reject, rules.clears_gaps) == (reject, "low_score", reject, True)


@pytest.mark.parametrize(
    ("labels", "ejectors", "rules"),
    [
        (["a", "b"], [ejector("a", "a")], []),
        (["a", "b", "c"], [ejector("air", "a", "b")], []),
        (["a", "b"], [ejector("defect_free", "a")], []),
        (["normal", "jumbo", "mould"], [ejector("big", "jumbo"), ejector("air", "mould")], []),
        (SHELLS, BINS[:2], []),
        (SHELLS, BINS, [Rule(name="best", ejector="none", above={"length_mm": 90})]),
    ],
)
def test_a_line_that_leaves_the_rejects_way_open_is_refused_until_it_says(labels, ejectors, rules):
    with pytest.raises(EdgesortError, match=r"product\.reject: missing"):
        Rules(labels, ejectors, rules)
    name = ejectors[-1].name
    rules = [rule.model_copy(update={"labels": labels}) for rule in rules]
    assert (
        Rules(labels, ejectors, rules, reject=name).unsure == Rules(labels, ejectors, rules, unsure=name).reject == name
    )
    assert Rules(labels, ejectors, rules, reject="none").clears_gaps
    assert not Rules(labels, ejectors, rules, unsure="none").clears_gaps  # it may only mean to let doubt pass


def test_a_reject_that_is_no_ejector_is_named():
    with pytest.raises(EdgesortError, match=r"product\.reject: there is no ejector 'aire'; did you mean 'air'"):
        Rules(LABELS, [ejector("air", "mould")], [], reject="aire")


def test_a_robot_that_removes_the_bad_is_sent_the_unsure_too():
    rules = Rules(LABELS, [], [], Robot(distance_mm=500, takes=["mould", "spot"]))
    picked = [rules.for_robot(decided(rules, *scores)) for scores in (GOOD, MOULD, (0.5, 0.2, 0.2))]
    assert (picked, rules.clears_gaps) == ([False, True, True], False)
    assert rules.for_robot(two_sides(rules, GOOD, 0.7 * MOULD))


@pytest.mark.parametrize("unsure", [None, "none", "again"])
@pytest.mark.parametrize("name", ["bad", "air", "reject"])
def test_the_bad_side_of_two_wins_however_sure_the_good_one_is(name, unsure):
    ejectors = [ejector(name, "mould", "spot"), *([ejector("again")] if unsure == "again" else [])]
    rules = Rules(LABELS, ejectors, [], unsure=unsure, reject=name if len(ejectors) > 1 else None)
    for sides in ((GOOD, 0.7 * MOULD), (0.7 * MOULD, GOOD)):
        assert two_sides(rules, *sides).ejector == rules.reject == name
    assert two_sides(rules, GOOD, 0.2 * GOOD).unsure
    assert two_sides(rules, GOOD, 0.7 * GOOD).ejector is None


def test_sides_that_call_for_different_bins_make_an_unsure_item():
    item = two_sides(Rules(LABELS, [ejector("a", "good"), ejector("b", "mould", "spot")], []), GOOD, 0.7 * MOULD)
    assert (item.unsure, item.reason, item.ejector) == (True, "sides", None)


@pytest.mark.parametrize("to", ["seconds", "none"])
def test_a_size_rule_rescues_only_a_reject_that_it_names(to):
    ejectors = [ejector("reject", "mould", "spot"), ejector("seconds")]
    target = None if to == "none" else to

    def sent(rule, *scores):
        return [(item.ejector, item.reason) for item in (decided(Rules(LABELS, ejectors, [rule]), *s) for s in scores)]

    assert sent(small(to), GOOD, MOULD, SPOT) == [(target, "rule"), ("reject", "label"), ("reject", "label")]
    either = 0, 0.45, 0.55
    assert sent(small(to, ["spot"]), SPOT, MOULD, either) == [
        (target, "rule"),
        ("reject", "label"),
        ("reject", "label"),
    ]
    assert sent(small("reject"), GOOD, either) == [("reject", "rule")] * 2


def test_a_size_rule_does_not_rescue_what_rides_off_the_end_as_a_reject():
    rules = Rules(LABELS, [ejector("first", "good"), ejector("seconds")], [small("seconds")], reject="none")
    assert [decided(rules, *scores).ejector for scores in (GOOD, MOULD)] == ["seconds", None]


def test_a_size_rule_must_list_its_labels_where_a_bin_may_hold_rejects():
    with pytest.raises(EdgesortError, match=r"rule\[1\]\.labels: missing"):
        Rules(LABELS, [ejector("reject", "mould"), ejector("spot", "spot"), ejector("seconds")], [small("seconds")])
    for to in ("seed", "none"):
        rules = Rules(SHELLS, [*BINS, ejector("seed")], [small(to)])
        assert {decided(rules, *scores).rule for scores in np.eye(3)} == {"small"}


def test_an_item_that_comes_unsure_keeps_its_reason():
    items = [item_at(unsure=True, reason="pile"), item_at(unsure=True, reason="foreign")]
    Rules(LABELS, [ejector("reject", "mould")], [small("none")]).decide(items, np.array([GOOD, 0.1 * GOOD]), 0.6)
    assert [(item.ejector, item.reason) for item in items] == [("reject", "pile"), ("reject", "foreign")]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.permutations(["good", "mould", "spot", "air", "bad", "reject", "left"]),
    st.lists(st.sampled_from([None, 0, 1, 2]), min_size=3, max_size=3, unique=True),
    st.sampled_from([0, 1, 2, None]),
)
def test_whatever_the_names_no_line_that_starts_sends_doubt_or_small_rejects_to_the_good(names, takers, rule_to):
    names = names[:3]
    if takers[0] is not None and names[takers[0]] in ("bad", "reject"):
        return  # settings that send the good to the rejects
    ejectors = [
        ejector(name, *[x for x, at in zip(LABELS, takers, strict=True) if at == i]) for i, name in enumerate(names)
    ]
    try:
        rules = Rules(LABELS, ejectors, [small("none" if rule_to is None else names[rule_to])])
    except EdgesortError:
        return
    large = item_at(length_mm=20)
    rules.decide([large], GOOD[None], 0.6)
    assert decided(rules, 0.3, 0.3, 0.3).ejector != large.ejector
    assert large.ejector not in {decided(rules, *scores).ejector for scores in (MOULD, SPOT)}
