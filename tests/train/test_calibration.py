import numpy as np
import pytest
import timm
import torch
from edge_tools.train.calibration import ANOTHER_LOT, set_aside, temperature
from edge_tools.train.loop import _Beliefs
from edge_tools.train.teacher import describe

from tests.train.beans import bean_photo


@pytest.mark.parametrize("too_sure_by", [0.7, 2.5])
def test_the_temperature_undoes_false_confidence_and_allows_for_another_lot(too_sure_by):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (4000, 1, 1, 3), np.uint8)
    odds = np.exp(4.0 * images[:, 0, 0, ::-1] / 255)
    classes = rng.multinomial(1, odds / odds.sum(1, keepdims=True)).argmax(1)
    found = temperature(lambda planes: 4 * too_sure_by * planes.flatten(1), images, classes.tolist())
    assert found == pytest.approx(ANOTHER_LOT * too_sure_by, rel=0.1)


@pytest.mark.parametrize(("count", "aside"), [(300, 0), (1400, 100), (60_000, 600)])
def test_few_items_are_set_aside_and_none_is_on_both_sides(count, aside):
    learnt, others = set_aside(range(count))
    assert len(others) == aside
    assert sorted(learnt + others) == list(range(count))


def test_a_label_gives_way_to_the_item_s_views_but_a_drawn_thing_s_does_not():
    beliefs, chosen = _Beliefs(np.array([0, 1, -1]), torch.tensor([0, 1, 1])), torch.arange(3)
    all_look_like_0 = torch.tensor([[9.0, 0]] * 3)
    assert beliefs.targets(chosen, all_look_like_0, done=0).tolist() == [[1, 0], [0, 1], [0, 1]]
    for _ in range(20):
        targets = beliefs.targets(chosen, all_look_like_0, done=0.5)
    np.testing.assert_allclose(targets, [[1, 0], [0.5, 0.5], [0, 1]], atol=0.01)


def test_the_teacher_describes_like_items_alike():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    hints = describe([bean_photo(rng, spotted=index >= 32) for index in range(64)], most=32)
    described = hints[hints.any(1)]
    assert described.shape == (32, 8)
    leanings = described @ (described[:8].mean(0) - described[-8:].mean(0))
    assert leanings[8:16].min() > leanings[16:24].max()


def test_without_the_teacher_s_weights_training_goes_on_and_says_so(monkeypatch, caplog):
    def unreachable(*args, **options):
        raise OSError("no route to host")

    monkeypatch.setattr(timm, "create_model", unreachable)
    assert describe([np.zeros((48, 96, 3), np.uint8)] * 40, 40) is None
    assert "without a teacher" in caplog.text
