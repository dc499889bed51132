"""The next view is searched while the model judges the last, and no decision shows it."""

import threading

import cv2
import pytest

from edge.line import feed
from edge.simulator.outcome import match
from tests.line.rig import Changed, loaded, sort
from tests.line.test_faults import Meddled


def decisions(run):
    return [{key: value for key, value in item.items() if key not in ("id", "time")} for item in run.items], run.pulses


def sorted_with(camera, meddle=lambda count: None):
    """The run, and the threads that the model ran on."""
    threads = set()

    def noting(count):
        threads.add(threading.current_thread().name)
        meddle(count)

    return sort([camera], before=lambda line: Meddled(line, noting)), threads


@pytest.mark.parametrize("share", [1, 0.6])
def test_decisions_are_those_of_one_view_at_a_time_though_the_lamp_dims(monkeypatch, share):
    def camera():
        return Changed(loaded(3, rate=120)[1], lambda picture: cv2.convertScaleAbs(picture, alpha=share), 1.5)

    overlapped, threads = sorted_with(camera())
    monkeypatch.setattr(feed, "OVERLAPPED", 0)
    in_turn, lone = sorted_with(camera())
    assert "model" in threads and lone == {"vision"}
    assert len(in_turn.items) == 360 and decisions(overlapped) == decisions(in_turn)


def test_a_failed_view_leaves_its_items_to_a_later_one_that_was_already_begun(monkeypatch):
    def fail_once(count):
        if count == 8:
            raise RuntimeError

    belt, camera = loaded(2, rate=150)
    overlapped, _ = sorted_with(camera, fail_once)
    monkeypatch.setattr(feed, "OVERLAPPED", 0)
    in_turn, _ = sorted_with(loaded(2, rate=150)[1], fail_once)
    found = [[bool(item) for item in match(belt.kernels, run.items)] for run in (overlapped, in_turn)]
    assert found[0] == found[1] and not all(found[0])
