"""Faults in the camera, the model and the machine. Those of the processes are in test_signals.py."""

import threading
import time
from pathlib import Path

import numpy as np
import pytest

from edge.capture.frame import CameraError, Frame
from edge.line.assemble import Options
from edge.simulator.belt import DrawnCamera
from edge.simulator.outcome import match
from edge.sorting.belt import TrackedBelt
from tests.line.rig import assert_each_once, faults, loaded, sort, steady

RECOVERED = [("running", True), ("fault", False), ("running", True), ("stopped", True)]


class Faulty:
    """A camera that gives `instead(last good picture)` between two times."""

    def __init__(self, camera, from_s, to_s, instead):
        self.camera, self.times, self.instead = camera, (from_s, to_s), instead
        self.shape, self.period_s = camera.shape, camera.period_s

    def frames(self, origin_s):
        good = last = None
        for frame in self.camera.frames(origin_s):
            if self.times[0] <= frame.capture_s < self.times[1]:
                good = last.load() if good is None else good
                yield Frame.of(frame.capture_s, self.instead(good))
            else:
                yield (last := frame)


def unplugged(_):
    return CameraError("the camera is unplugged")


def assert_sorted_outside(belt, run, from_s, to_s):
    """Pulses planned before the fault still fire, and sorting resumes after it."""
    outside = [not steady(from_s) - 30 < kernel.along_mm < steady(to_s) + 150 for kernel in belt.kernels]
    for is_outside, item, blown in zip(outside, match(belt.kernels, run.items), run.blown(belt), strict=True):
        assert not is_outside or (item and (blown or not item["ejector"]))


@pytest.mark.parametrize(
    ("instead", "cause"),
    [
        (unplugged, "unplugged"),
        (np.zeros_like, "black"),
        (lambda last: last, "frozen"),
        (lambda last: last[:99], "size"),
    ],
)
def test_a_blind_camera_stops_the_feeder_until_it_sees_again(instead, cause):
    belt, camera = loaded(5.5, rate=40)
    run = sort([Faulty(camera, 1, 2.5, instead)])
    assert run.states == RECOVERED
    ((code, message),) = faults(run)
    assert code == "camera"
    assert cause in message
    assert run.alarms[-1]["active"] is False
    assert run.stats["unseen_mm"] == pytest.approx(steady(1.5) - 135, abs=110)
    assert run.uninspected_mm == pytest.approx(run.stats["unseen_mm"] - 300, abs=20)
    assert [pulse for pulse in run.pulses if 2 < pulse.off_s < 2.6] == []
    assert_sorted_outside(belt, run, 1, 2.5)


def test_a_few_broken_frames_are_only_counted():
    belt, camera = loaded(2)
    for index in range(3, 120, 4):
        camera = Faulty(camera, (index - 0.5) / 60, (index + 1.5) / 60, unplugged)
    run = sort([camera])
    assert_each_once(belt, run.items)
    assert run.stats["bad_frames"] > 0
    assert (run.stats["unseen_mm"], run.alarms) == (0, [])


def test_a_short_unseen_stretch_is_blown_clear_across_the_belt():
    belt, camera = loaded(2)
    run = sort([Faulty(camera, 1, 1.25, np.zeros_like)])
    assert steady(0.25) - 135 < run.stats["unseen_mm"] < steady(0.25)
    assert (run.uninspected_mm, faults(run), run.stats["missed_pulses"]) == (0, [], 0)
    lost = [blown for item, blown in zip(match(belt.kernels, run.items), run.blown(belt), strict=True) if not item]
    assert lost
    assert all(lost)


def test_an_empty_or_a_stopped_belt_is_no_fault():
    belt, camera = loaded(1, rate=0)
    still = next(camera.frames(0)).load()
    assert sort([Faulty(camera, 0.1, 9, lambda _: still)]).alarms == []
    belt, _ = loaded(1)
    samples = [(at_ms / 1000, steady(at_ms / 1000)) for at_ms in range(501)]
    run = sort([DrawnCamera(belt, lambda at_s: steady(min(at_s, 0.5)), 5)], TrackedBelt(samples))
    assert (run.alarms, run.stats["unseen_mm"]) == ([], 0)
    assert len(run.items) == sum(bool(item) for item in match(belt.kernels, run.items, 9))


class Meddled:
    """A runner that calls `meddle(count)` before each batch."""

    def __init__(self, line, meddle):
        self.runner, self.meddle, self.count = line.feed.inspector.task.runner, meddle, 0
        line.feed.inspector.task.runner = self

    def run(self, images):
        self.count += 1
        self.meddle(self.count)
        return self.runner.run(images)

    def close(self):
        self.runner.close()


def test_inference_that_throws_stops_the_feeder_until_it_works_again():
    def meddle(count):
        if 8 <= count < 22:  # a few of these were begun early, and are tried again
            raise RuntimeError("CUDA error 700")

    belt, camera = loaded(5)
    run = sort([camera], before=lambda line: Meddled(line, meddle))
    assert run.states == RECOVERED
    assert faults(run) == [("inference", "belt went unseen: inference failed: CUDA error 700")]
    assert 700 < run.stats["unseen_mm"] < 1200
    assert_sorted_outside(belt, run, 0.8, 2.4)


def test_one_failed_batch_lets_no_item_pass_unjudged():
    def meddle(count):
        if count == 8:
            raise RuntimeError

    belt, camera = loaded(2, rate=150)
    run = sort([camera], before=lambda line: Meddled(line, meddle))
    assert all(item or blown for item, blown in zip(match(belt.kernels, run.items), run.blown(belt), strict=True))


def run_until(camera, meddle, done):
    """Sort in real time until `done(line)`, which is asked often."""

    def watch(line):
        while line.reporter.state != "stopped" and not done(line):
            time.sleep(0.01)
        line.stop()

    def before(line):
        Meddled(line, lambda count: meddle(line, count))
        threading.Thread(target=watch, args=[line], daemon=True).start()

    return sort([camera], options=Options(), before=before)


def test_hung_inference_is_noticed_and_the_line_resumes_with_the_newest_belt():
    seen = {}

    def meddle(line, count):
        while count == 2 and line.reporter.state != "fault":
            time.sleep(0.01)
        if count == 2:
            seen["progressing"] = line.progressing

    run = run_until(loaded(30)[1], meddle, lambda line: seen and line.reporter.state == "running")
    assert run.states[:3] == RECOVERED[:3]
    assert faults(run)[0] == ("inference", "belt went unseen: inference has hung or is too slow for this belt")
    assert seen == {"progressing": False}
    assert run.stats["dropped_views"] > 0


def test_slow_inference_drops_views_and_not_the_pace():
    run = run_until(loaded(30)[1], lambda *_: time.sleep(0.4), lambda line: line.reporter.state == "fault")
    assert faults(run)[0][0] == "inference"
    assert run.stats["unseen_mm"] > 300
    assert run.stats["dropped_views"] > 0


def test_a_jump_of_the_wall_clock_moves_no_pulse(monkeypatch):
    belt, camera = loaded(4)
    real_time = time.time

    def meddle(count):
        if count == 5:
            monkeypatch.setattr(time, "time", lambda: real_time() - 3600)

    run = sort([camera], before=lambda line: Meddled(line, meddle))
    assert run.states == RECOVERED
    assert faults(run) == [("clock", "the wall clock jumped by -3600 s; times just reported may be wrong")]
    assert_sorted_outside(belt, run, 99, 99)


def test_a_full_disk_stops_the_feeder_but_not_the_sorting(monkeypatch, tmp_path):
    belt, camera = loaded(5)
    log = tmp_path / "items.jsonl"

    def meddle(count):
        if count in (5, 10):
            time.sleep(0.2)  # lets the writer catch up
            (link := tmp_path / "link").symlink_to("/dev/full" if count == 5 else tmp_path / "freed")
            link.replace(log)

    run = sort([camera], options=Options(items=log, fast=True), before=lambda line: Meddled(line, meddle))
    assert run.states == RECOVERED
    assert faults(run) == [("disk", f"{log} can't be written: No space left on device")]
    assert Path(tmp_path / "freed").read_text()
    assert_sorted_outside(belt, run, 99, 99)


def test_a_pause_stops_the_feeder_and_marks_the_belt_as_not_inspected():
    def pause_for_a_while(line):
        def on_stats(stats):
            (line.pause if round(stats["running_s"]) == 1 else line.resume)()

        line.reporter.listeners[-1].on_stats = on_stats

    belt, camera = loaded(3)
    run = sort([camera], before=pause_for_a_while)
    assert run.states[:3] == [("running", True), ("paused", False), ("running", True)]
    assert run.uninspected_mm == pytest.approx(steady(1), abs=110)
    assert [pulse for pulse in run.pulses if 1.5 < pulse.on_s < 2] == []
    assert_sorted_outside(belt, run, 1, 2)
