"""The belt's motion, taken from the pictures and held against the settings or an encoder."""

import cv2
import numpy as np
import pytest

from edge.line.assemble import Options
from edge.simulator.belt import DrawnBelt, DrawnCamera
from edge.simulator.outcome import match
from edge.sorting.belt import TrackedBelt
from tests.line.rig import TURNS, Changed, assert_each_once, faults, loaded, sort, steady, strips, write_frames

EVERY_LABEL = {"takes": ["intact", "skin_damaged", "broken"]}


def running(*speeds):
    """Travel against time, for (time, share of the set speed) with straight ramps between."""
    times_s = np.arange(0, 20, 0.001)
    travels_mm = np.cumsum(np.interp(times_s, *zip(*speeds, strict=True))) * steady(0.001)
    return lambda at_s: float(np.interp(at_s, times_s, travels_mm - travels_mm[0]))


def filmed(travel_mm, seconds, from_mm=150, seed=0, per_mm=0.08):
    to_mm = travel_mm(seconds - 0.4)
    belt = DrawnBelt(round((to_mm - from_mm) * per_mm), from_mm, to_mm, width_px=480, seed=seed)
    return belt, DrawnCamera(belt, travel_mm, seconds)


def assert_followed(belt, run, travel_mm, hit=0.96):
    assert faults(run) == []
    assert_each_once(belt, run.items)
    assert np.mean(run.blown(belt, travel_mm)) >= hit


@pytest.mark.parametrize(
    "speeds",
    [
        [(0.7, 1), (1, 0.97)],
        [(0.7, 1), (1, 0.85)],
        [(0.7, 1), (1, 1.15)],
        [(0.7, 1), (1, 0), (1.6, 0), (1.9, 1)],
        [(0.6, 0), (1, 1)],
        [(0, 0.2), (1.5, 1)],
    ],
    ids=["3% slow", "15% slow", "hurries", "stops", "stands at start", "gathers speed"],
)
def test_a_belt_that_changes_speed_is_followed(speeds):
    belt, camera = filmed(travel_mm := running(*speeds), 3, from_mm=20 if speeds[0][1] < 1 else 150)
    assert_followed(belt, sort([camera], ejector=EVERY_LABEL), travel_mm)


@pytest.mark.parametrize("seed", range(3))
def test_any_driver_is_followed(seed):
    rng = np.random.default_rng(seed)
    speeds = [(0.6 + 0.4 * i, share) for i, share in enumerate([1, *rng.choice([0, 0, 0.3, 0.7, 1.2], 5), 1])]
    belt, camera = filmed(travel_mm := running(*speeds), 3.6, seed=seed)
    travel = str(rng.choice(list(TURNS)))
    run = sort([Changed(camera, TURNS[travel])], camera={"travel": travel}, ejector=EVERY_LABEL)
    assert_followed(belt, run, travel_mm, 0.92)  # each hard change is seen a look late


def test_a_belt_that_stands_is_waited_for_with_the_feeder_free_to_run():
    belt, _ = loaded(1)
    run = sort([DrawnCamera(belt, lambda _: 300, 3)])
    assert (run.alarms, run.states[0], run.pulses) == ([], ("running", True), [])


def test_frames_stamped_a_millisecond_out_are_no_trouble():
    belt, camera = loaded(2)
    rng, frames = np.random.default_rng(0), list(camera.frames(0))
    for frame in frames[1:]:
        frame.capture_s += rng.normal(0, 0.001)
    camera.frames = lambda _: iter(frames)
    run = sort([camera], ejector=EVERY_LABEL)
    assert (faults(run), len(run.items)) == ([], len(belt.kernels))
    assert np.mean(run.blown(belt)) >= 0.96


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"belt": {"speed_mm_s": 815}}, ["not 815", "belt.speed_mm_s", "camera.mm_per_px", "camera.fps"]),
        ({"belt": {"speed_mm_s": 400}}, ["not 400"]),
        ({"camera": {"travel": "down"}}, ['move up in the picture, but camera.travel is "down"']),
        ({"camera": {"travel": "left"}}, ['move up in the picture, but camera.travel is "left"']),
    ],
)
def test_a_belt_that_never_agreed_with_the_settings_is_a_fault(tables, words):
    run = sort([loaded(2)[1]], **tables)
    [(code, message)] = faults(run)
    assert code == "belt_speed" and run.fault_s < 2
    assert all(word in message for word in words)
    if "belt" in tables:
        assert message.values["measured"] == pytest.approx(800, abs=2)


def test_a_second_camera_is_held_against_the_belt():
    second = {"source": "below", "mm_per_px": 0.25, "travel": "down"}
    run = sort([loaded(1.5)[1], loaded(1.5)[1]], second_camera=second)
    assert 'second_camera.travel is "down"' in faults(run)[0][1]


def test_a_belt_that_runs_back_is_a_fault_and_counts_nothing_twice():
    belt, camera = filmed(running((0.8, 1), (1.2, -0.6), (1.5, -0.6), (1.9, 1)), 3.5)
    run = sort([camera])
    assert faults(run)[0] == ("belt_speed", "the belt runs backwards; run it forwards")
    assert_each_once(belt, run.items)


def test_a_change_of_speed_that_nothing_showed_is_told():
    belt, camera = filmed(running((1.2, 1), (1.5, 0.8)), 3)
    belt.kernels = [kernel for kernel in belt.kernels if not 600 < kernel.along_mm < 1700]
    run = sort([camera])
    assert (faults(run), run.alarms[0]["message"].code) == ([], "belt_changed_unseen")
    assert len(run.items) == len(belt.kernels)


@pytest.mark.parametrize("share", [0, 0.5, 0.95])
def test_an_encoder_that_dies_or_slips_is_a_fault(share):
    counted_mm = running((0.5, 1), (0.501, share))
    run = sort(
        [loaded(2.5)[1]], TrackedBelt([(ms / 1000, counted_mm(ms / 1000)) for ms in range(4000 if share else 501)])
    )
    [(code, message)] = faults(run)
    assert code == "encoder" and run.fault_s < 2.5
    assert message.values == pytest.approx({"measured": 800, "set": 800 * share}, abs=8)


def test_a_followed_belt_replays_to_the_same_decisions_and_pulses(tmp_path):
    belt, camera = filmed(travel_mm := running((0.7, 1), (1, 0), (1.3, 0), (1.6, 0.9)), 2.5)
    first = sort([camera], options=Options(fast=True, record=tmp_path / "day"))
    again = sort(folder=tmp_path, camera={"source": "day"})
    assert [{**item, "id": 0, "time": 0} for item in first.items] == [{**i, "id": 0, "time": 0} for i in again.items]
    assert (again.alarms, again.blown(belt, travel_mm)) == ([], first.blown(belt, travel_mm))
    assert all(match(belt.kernels, again.items))


def test_under_a_line_scan_camera_the_feeder_waits_while_the_encoder_stands(tmp_path):
    write_frames(tmp_path / "frames", strips(loaded(1, rate=0)[0], 2400, 400))
    ready, samples = [], [(ms / 1000, steady(ms / 1000)) for ms in range(501)]

    def watch(line):
        line.reporter.listeners[-1].on_stats = lambda _: ready.append(line.pulser.ready)

    scan = {"source": "frames", "kind": "line-scan", "travel": None, "fps": None}
    run = sort(None, TrackedBelt(samples), before=watch, folder=tmp_path, camera=scan, ejector={"distance_mm": 600})
    assert (ready[:2], faults(run), run.alarms[0]["message"].code) == ([True, False], [], "encoder_stands")


@pytest.mark.parametrize("seed", range(3))
def test_items_that_come_one_at_a_time_are_hit(seed):
    belt, camera = filmed(steady, 3, seed=seed, per_mm=0.005)
    assert_followed(belt, sort([camera], ejector=EVERY_LABEL), steady, 1)


def test_bolts_beside_an_empty_belt_do_not_contradict_its_encoder():
    belt, _ = loaded(0.7)
    belt.kernels = [kernel._replace(top_px=kernel.top_px + 5000) for kernel in belt.kernels]
    camera = Changed(DrawnCamera(belt, steady, 4), lambda picture: cv2.circle(picture, (20, 200), 15, (60, 75, 95), -1))
    run = sort([camera], TrackedBelt([(ms / 1000, steady(ms / 1000)) for ms in range(5000)]))
    assert run.alarms == []
