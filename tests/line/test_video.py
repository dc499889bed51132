"""`run --video`, read back."""

import threading

import cv2
import numpy as np
import pytest

from edge.errors import EdgesortError
from edge.journal.events import Listener
from edge.line.assemble import Options
from edge.line.video import BeltVideo
from edge.simulator.kernels import MM_PER_PX
from edge.vision.annotated import KEPT_BGR, REJECT_BGR, VideoFile
from edge.vision.lettering import write_text
from tests.line.rig import TURNS, Changed, loaded, sort, strips, write_frames, write_line
from tests.line.test_rolling import Rolling


def frames_of(path):
    video = cv2.VideoCapture(str(path))
    return [video.read()[1] for _ in range(round(video.get(cv2.CAP_PROP_FRAME_COUNT)))]


def assert_outlined(picture, items, start_mm):
    """In a picture whose belt runs up, each whole item is ringed in the colour of its decision.

    Returns how much further each ring reaches down than up, in pixels.
    """
    gaps = []
    for item in items:
        x, y, reach = (
            round(mm / MM_PER_PX) for mm in (item["across_mm"], item["along_mm"] - start_mm, item["length_mm"] * 0.6)
        )
        if 2 * reach < y < len(picture) - 2 * reach and x > reach and not item["unsure"]:
            near = picture[y - reach : y + reach, x - reach : x + reach].astype(int)
            ring = np.abs(near - (REJECT_BGR if item["reject"] else KEPT_BGR)).max(2) < 70
            rays = ring[reach, reach:], ring[reach, reach::-1], ring[reach:, reach], ring[reach::-1, reach]
            assert all(ray.any() for ray in rays)
            gaps += [rays[2].argmax() - rays[3].argmax()]
    return gaps


@pytest.mark.parametrize("travel", TURNS)
def test_outlines_follow_their_items_from_the_moment_they_come_in(tmp_path, travel):
    _, camera = loaded(0.3, 30)
    options = Options(video=tmp_path / "带.avi", fast=True)
    run = sort([Changed(camera, TURNS[travel])], options=options, camera={"travel": travel})
    frames = frames_of(options.video)
    assert len(frames) == pytest.approx(0.6 * 30, abs=1) and run.line.video.summary.endswith("带.avi")
    upright = TURNS[travel] if travel != "right" else lambda picture: picture.transpose(1, 0, 2)[::-1]
    gaps = [gap for i, each in enumerate(frames) for gap in assert_outlined(upright(each), run.items, i * 800 / 30)]
    assert len(gaps) > len(run.items) > 0 and abs(np.median(gaps)) < 4


@pytest.mark.parametrize("rows", [16, 700])
def test_a_scanned_belt_scrolls_by_whatever_its_strips(tmp_path, rows):
    belt, _ = loaded(0.3, 30)
    write_frames(tmp_path / "strips", strips(belt, 2100 * MM_PER_PX, rows))
    camera = {"source": "strips", "kind": "line-scan", "travel": None, "fps": None}
    options = Options(video=tmp_path / "belt.avi", fast=True)
    run = sort(options=options, folder=tmp_path, camera=camera, ejector={"distance_mm": 600})
    frames, whole = frames_of(options.video), belt.picture(-1000, 3200)
    assert len(frames) == pytest.approx(2100 * MM_PER_PX / 800 * 30, abs=2)
    gaps = []
    for picture in frames[6:-1]:
        top = cv2.matchTemplate(whole[..., 2], picture[..., 2], cv2.TM_SQDIFF).argmin() - 1000
        gaps += assert_outlined(picture, run.items, top * MM_PER_PX)
    assert len(gaps) > len(run.items) > 0 and abs(np.median(gaps)) < 4


def test_outlines_follow_items_that_slide(tmp_path):
    camera, options = Rolling(0, rows=2), Options(video=tmp_path / "belt.avi", fast=True)
    run = sort([camera], options=options, belt={"rolling": True})
    gaps = []
    for index, picture in enumerate(frames_of(options.video)):
        places = [
            item | {"along_mm": pace * ahead_mm, "across_mm": across_px * MM_PER_PX + veer * ahead_mm}
            for item, (along_mm, across_px, pace, veer, _) in zip(camera.items_of(run), camera.kernels, strict=True)
            for ahead_mm in [along_mm - index * 800 / 30]
        ]
        gaps += assert_outlined(picture, places, 0)
    assert len(gaps) > len(run.items) and np.median(np.abs(gaps)) < 6


def test_a_line_that_only_counts_rejects_nothing(tmp_path):
    options = Options(video=tmp_path / "belt.avi", fast=True)
    run = sort([loaded(0.2, 30)[1]], options=options, ejector=None, gpio=None)
    assert not any(item["reject"] for item in run.items)
    assert any(assert_outlined(each, run.items, i * 800 / 30) for i, each in enumerate(frames_of(options.video)))


def test_an_item_is_drawn_once_whichever_of_two_cameras_decides_it(tmp_path, monkeypatch):
    _, camera = loaded(0.3, 30)
    marks = []
    monkeypatch.setattr(
        "edge.line.video.mark",
        lambda picture, outline, colour, words, px: marks.append((id(picture), picture, words[1])),
    )
    second = {"source": "drawn", "mm_per_px": MM_PER_PX, "travel": "up", "fps": 60, "offset_mm": 0, "mirrored": True}
    below = Changed(camera, lambda picture: picture[:, ::-1])
    run = sort([camera, below], options=Options(video=tmp_path / "belt.avi", fast=True), second_camera=second)
    shown = [(picture, number) for picture, _, number in marks]
    assert len(shown) == len(set(shown)) >= 4 * len(run.items) and len({n for _, n in shown}) == len(run.items)


def test_a_paced_line_leaves_a_stuck_video_behind_and_says_so(tmp_path, monkeypatch):
    _, camera = loaded(1, 10)
    freed, take = threading.Event(), BeltVideo._take
    monkeypatch.setattr(BeltVideo, "_take", lambda *args: (freed.wait(), take(*args)))

    def free_at_the_end(line):
        line.listen(listener := Listener())
        listener.close = freed.set

    run = sort([camera], options=Options(video=tmp_path / "belt.mkv"), before=free_at_the_end)
    assert run.stats["running_s"] > 1.2 and run.items
    assert [alarm["fault"] for alarm in run.alarms if alarm["code"] == "video"] == [False]
    video = run.line.video
    assert len(frames_of(video.path)) + video.dropped == pytest.approx(1.3 * 30, abs=1)
    assert f"{video.dropped} more were left out" in video.summary


def test_the_command_names_its_video_and_never_replaces_its_source(edgesort, tmp_path):
    _, camera = loaded(0.2, 30)
    source = VideoFile(tmp_path / "in.avi", 60)
    for frame in camera.frames(0):
        source.write(frame.load())
    source.close()
    line, before = write_line(tmp_path, camera={"source": "in.avi"}), (tmp_path / "in.avi").read_bytes()
    for name, words in (("in.avi", "another file"), ("out.gif", ".mp4"), ("no/out.mp4", "folder that exists")):
        assert words in edgesort("run", line, "--fast", "--video", tmp_path / name).output
    assert (tmp_path / "in.avi").read_bytes() == before
    output = edgesort("run", line, "--fast", "--video", tmp_path / "out.mp4").output
    assert f"video: {len(frames_of(tmp_path / 'out.mp4'))} frames" in output


def test_a_video_that_was_cut_short_is_an_error(tmp_path):
    video, noise = VideoFile(tmp_path / "a.mp4", 30), np.random.default_rng(0)
    for _ in range(5):
        video.write(noise.integers(0, 255, (64, 64, 3), np.uint8))
    (tmp_path / "a.mp4").unlink()
    (tmp_path / "a.mp4").touch()
    with pytest.raises(EdgesortError, match="not written whole"):
        video.close()


def test_labels_are_written_in_their_own_script_and_may_overhang():
    pictures = []
    for text in ("霉变", "完整", "цел", "бит", "سليم", "??"):
        write_text(picture := np.zeros((30, 60, 3), np.uint8), text, -2, 8, 20)
        pictures.append(picture.tobytes())
    assert len(set(pictures)) == 6
    for x, y in ((-99, 0), (0, -99), (99, 0), (0, 99)):
        write_text(picture := np.zeros((30, 60, 3), np.uint8), "off", x, y, 20)
        assert not picture.any()
