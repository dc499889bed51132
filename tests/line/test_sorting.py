"""The whole line on drawn belts, on a virtual clock."""

import math
from contextlib import nullcontext
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edge.errors import EdgesortError
from edge.line.assemble import Options
from edge.packs.pack import load_pack
from edge.simulator.belt import DrawnBelt, DrawnCamera
from edge.simulator.kernels import MM_PER_PX, Sprite
from edge.simulator.motion import Ramps
from edge.simulator.outcome import match
from edge.sorting.belt import TrackedBelt
from tests.line.rig import TURNS, Changed, assert_each_once, loaded, sort, steady, strips, switch_pack, write_frames

LINE_SCAN = {"source": "frames", "kind": "line-scan", "travel": None, "fps": None}


@pytest.mark.parametrize("travel", TURNS)
def test_each_kernel_is_counted_once_and_only_the_bad_are_blown(travel):
    belt, camera = loaded(2)
    run = sort([Changed(camera, TURNS[travel])], camera={"travel": travel})
    assert_each_once(belt, run.items)
    items = match(belt.kernels, run.items)
    assert np.mean([item["label"] == kernel.label for item, kernel in zip(items, belt.kernels, strict=True)]) > 0.97
    wanted, blown = np.array([bool(item["ejector"]) for item in items]), np.array(run.blown(belt))
    assert wanted.sum() > 10
    assert blown[wanted].all()
    assert blown[~wanted].mean() < 0.03
    assert (run.stats["late_pulses"], run.stats["unseen_mm"], run.alarms) == (0, 0, [])


@pytest.mark.parametrize("colour", [(25, 25, 25), (250, 250, 250), (130, 130, 130), (60, 150, 40), (30, 30, 150)])
def test_any_plain_belt_will_do(colour):
    belt, camera = loaded(1, colour=colour)
    assert_each_once(belt, sort([camera]).items)


def test_most_frames_are_never_decoded():
    loads = []
    _, camera = loaded(2)
    sort([Changed(camera, lambda picture: loads.append(1) or picture)])
    assert len(loads) < 2.3 * 60 / 4


def test_the_height_of_strips_changes_nothing(tmp_path):
    belt, _ = loaded(1)
    whole = strips(belt, 1100, 10**6)[0]
    results = []
    for rows in (37, 400, 1000):
        (folder := tmp_path / str(rows)).mkdir()
        write_frames(folder / "frames", [whole[top : top + rows] for top in range(0, len(whole), rows)])
        run = sort(folder=folder, camera=LINE_SCAN, ejector={"distance_mm": 600})
        assert_each_once(belt, run.items)
        results.append([(item["along_mm"], item["across_mm"], item["label"], item["score"]) for item in run.items])
    assert results[0] == results[1] == results[2]


def test_strips_are_not_held_back_when_the_nozzles_are_near(tmp_path):
    belt, _ = loaded(1)
    write_frames(tmp_path / "frames", strips(belt, 1100, 200))
    run = sort(folder=tmp_path, camera=LINE_SCAN, ejector={"distance_mm": 100})
    assert_each_once(belt, run.items)
    assert (run.stats["late_pulses"], run.stats["unseen_mm"]) == (0, 0)


def test_a_video_plays_at_its_own_rate(tmp_path):
    belt, camera = loaded(0.7)
    video = cv2.VideoWriter(str(tmp_path / "带 1.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 60, camera.shape[::-1])
    for frame in camera.frames(0):
        video.write(frame.load())
    video.release()
    assert_each_once(belt, sort(folder=tmp_path, camera={"source": "带 1.avi", "fps": None}).items)


def test_an_endless_scratch_and_crumbs_are_not_items():
    def scuff(picture):
        picture[:, 300:303] = 240
        picture[::90, 20::150] = picture[1::90, 21::150] = 255
        return picture

    belt, camera = loaded(1, rate=0)
    run = sort([Changed(camera, scuff)])
    assert (belt.kernels, run.items, run.alarms) == ([], [], [])


def test_what_is_not_the_product_goes_with_the_rejects():
    belt, camera = loaded(1, rate=12)
    for i, (colour, shape) in enumerate(
        [((40, 200, 40), (60, 40)), ((120, 120, 120), (50, 50)), ((0, 0, 0), (70, 30))]
    ):
        thing = Sprite(np.full((*shape, 3), colour, np.uint8), np.ones(shape, np.uint8))
        belt.kernels[3 * i] = belt.kernels[3 * i]._replace(sprite=thing)
    items = match(belt.kernels, sort([camera]).items)
    assert [(item["unsure"], item["ejector"]) for item in items[:7:3]] == [(True, "reject")] * 3


def test_a_rule_ejects_by_size():
    _, camera = loaded(1)
    rule = {"name": "small", "labels": ["intact"], "below": {"length_mm": 16}, "ejector": "reject"}
    items = [item for item in sort([camera], rule=[rule]).items if item["label"] == "intact" and not item["unsure"]]
    assert {
        (item["length_mm"] < 16, item["ejector"], item.get("rule")) for item in items if item["length_mm"] != 16
    } == {
        (True, "reject", "small"),
        (False, None, None),
    }


def test_sizes_are_measured_in_millimetres():
    belt, camera = loaded(1, rate=20)
    for kernel, item in zip(belt.kernels, match(belt.kernels, sort([camera]).items), strict=True):
        sides_px = sorted(cv2.minAreaRect(cv2.findNonZero(kernel.sprite.mask))[1])
        if kernel.label != "broken":
            assert (item["width_mm"], item["length_mm"]) == pytest.approx(np.multiply(sides_px, MM_PER_PX), abs=1.3)


def ramps_and_a_stop(seconds):
    motion = Ramps(800, seconds + 2)
    return motion.travel_mm, [(0.0, 0.0), *motion.edges(0, seconds + 1)]


def test_an_encoder_holds_the_aim_through_ramps_and_a_stop():
    travel_mm, samples = ramps_and_a_stop(8)
    belt = DrawnBelt(450, 150, travel_mm(7.5), width_px=640)
    every_label = {"takes": ["intact", "skin_damaged", "broken"]}
    run = sort([DrawnCamera(belt, travel_mm, 8)], TrackedBelt(samples), ejector=every_label)
    assert_each_once(belt, run.items)
    assert np.mean(run.blown(belt, travel_mm)) >= 0.99
    assert [alarm for alarm in run.alarms if alarm["fault"]] == []
    assert max(off_s - on_s for _, on_s, off_s in run.pulses) <= 0.25 + 1e-9


def test_a_recording_replays_to_the_same_decisions_and_pulses(tmp_path):
    travel_mm, samples = ramps_and_a_stop(5)
    belt = DrawnBelt(100, 150, travel_mm(4.7), width_px=320)

    def with_encoder(line):
        line.feed.rigs[0].viewer.on_use.__self__.encoder(samples)

    options = Options(fast=True, record=tmp_path / "day")
    first = sort([DrawnCamera(belt, travel_mm, 5)], TrackedBelt(samples), options, with_encoder)
    again = sort(folder=tmp_path, camera={"source": "day"})
    decisions = [[{**item, "id": 0, "time": 0} for item in run.items] for run in (first, again)]
    assert len(first.items) == len(belt.kernels)
    assert decisions[0] == decisions[1]
    assert np.allclose([pulse[1:] for pulse in first.pulses], [pulse[1:] for pulse in again.pulses], atol=2e-3)
    with pytest.raises(EdgesortError, match="not empty"):
        sort(folder=tmp_path, camera={"source": "day"}, options=options)


def test_a_recording_in_jpeg_is_small_and_replays_each_item(tmp_path):
    belt, camera = loaded(1)
    sort([camera], options=Options(fast=True, record=tmp_path / "day", record_jpeg=True))
    assert_each_once(belt, sort(folder=tmp_path, camera={"source": "day"}).items)
    sizes = [path.stat().st_size for path in (tmp_path / "day").glob("*.jpg")]
    assert sizes and max(sizes) < 3 * camera.shape[0] * camera.shape[1] / 5


def test_a_recording_leaves_the_last_of_the_disk_to_the_journal(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=50e6))
    run = sort([loaded(1)[1]], options=Options(fast=True, record=tmp_path / "day"))
    assert not list((tmp_path / "day").glob("*.png"))
    assert "kept for the journal" in run.line.writers[0].cause


@pytest.mark.parametrize(
    ("name", "change", "refusal"),
    [
        ("belt.csv", lambda text: text.replace("\n", "\r\n\r\n"), None),
        ("belt.csv", lambda text: text.replace("known_s,at_s", "at_s,known_s"), "line 1: expected the headings"),
        ("belt.csv", lambda text: "", "line 1: expected the headings"),
        ("belt.csv", lambda text: text + "9,9,nan,800\n", "expected known_s"),
        ("recording.toml", lambda text: text.replace("format = 2", ""), "format"),
        ("recording.toml", lambda text: text.replace("format = 2", "format = 3"), "upgrade edgesort"),
    ],
)
def test_an_edited_recording_is_read_rightly_or_refused(tmp_path, name, change, refusal):
    belt, camera = loaded(0.5)
    sort([camera], options=Options(fast=True, record=tmp_path / "day"))
    (tmp_path / "day" / name).write_bytes(change((tmp_path / "day" / name).read_text()).encode())
    with pytest.raises(EdgesortError, match=refusal) if refusal else nullcontext():
        assert_each_once(belt, sort(folder=tmp_path, camera={"source": "day"}).items)


def test_a_defect_on_either_side_ejects_the_one_item():
    top, camera = loaded(1.5, rate=30)
    underside, _ = loaded(1.5, rate=30)
    for index in range(0, len(top.kernels), 2):  # these lose a patch of skin on the underside only
        pixels, mask = top.kernels[index].sprite
        centre = mask.shape[1] // 2, mask.shape[0] // 2
        bare = cv2.circle(pixels.copy(), centre, 11, (175, 218, 238), -1)
        underside.kernels[index] = top.kernels[index]._replace(sprite=Sprite(bare, mask))
    below = Changed(DrawnCamera(underside, lambda at_s: steady(at_s) - 50, 1.9), lambda picture: picture[:, ::-1])
    second = {"source": "below", "mm_per_px": MM_PER_PX, "travel": "up", "offset_mm": 50}
    run = sort([camera, below], second_camera=second)
    assert_each_once(top, run.items)
    bad = [index % 2 == 0 or kernel.label != "intact" for index, kernel in enumerate(top.kernels)]
    assert [bool(item["ejector"]) for item in match(top.kernels, run.items)] == bad
    assert all(blown for blown, is_bad in zip(run.blown(top), bad, strict=True) if is_bad)


def test_a_robot_needs_no_pins_and_a_replay_sends_no_picks_unasked():
    belt, camera = loaded(0.3, rate=30)
    line = {"robot": {"distance_mm": 5000, "takes": ["intact"]}, "ejector": [], "gpio": None}
    assert sort([camera], **line).picks == []
    run = sort([camera], options=Options(drive=True), **line)
    intact = [item for item in run.items if item["label"] == "intact" and not item["unsure"]]
    assert [pick["id"] for pick in run.picks] == [item["id"] for item in intact] != []
    assert all(pick["pick_travel_mm"] == pytest.approx(pick["along_mm"] + 5000, abs=0.02) for pick in run.picks)
    assert all(reading["speed_mm_s"] == pytest.approx(800, rel=0.02) for reading in run.readings) and run.readings
    for kernel, pick in zip(belt.kernels, match(belt.kernels, run.picks), strict=True):
        if pick:
            moments = cv2.moments(kernel.sprite.mask)
            angle = math.degrees(math.atan2(2 * moments["mu11"], moments["mu02"] - moments["mu20"]) / 2)
            assert abs((pick["angle_deg"] - angle + 90) % 180 - 90) < 15


def test_a_pack_is_switched_between_views_without_missing_an_item():
    belt, camera = loaded(2)
    lines, switched = [], []

    def switch_once(picture):
        if lines and lines[0].latest and not switched:
            switched.append(switch_pack(lines[0], load_pack("demo")))
        return picture

    run = sort([Changed(camera, switch_once)], before=lines.append)
    assert switched[0] is not run.line.feed.inspector
    assert_each_once(belt, run.items)


def test_ids_never_repeat_across_runs():
    _, camera = loaded(0.3)
    ids = [item["id"] for _ in range(2) for item in sort([camera]).items]
    assert len(ids) == len(set(ids)) > 20


def test_a_missing_or_damaged_frame_file_keeps_its_place_in_time(tmp_path):
    belt, camera = loaded(0.7)
    write_frames(tmp_path / "frames", (frame.load() for frame in camera.frames(0)))
    (tmp_path / "frames/frame_12.bmp").unlink()
    (tmp_path / "frames/frame_18.bmp").write_bytes(b"BM")
    assert_each_once(belt, sort(folder=tmp_path, camera={"source": "frames"}).items)
