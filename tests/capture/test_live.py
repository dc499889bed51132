"""Live cameras, on real GStreamer."""

import random
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import islice, pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest

from edge.capture import live
from edge.capture.exposure import Exposure
from edge.capture.frame import SILENT, SLOW, CameraError
from edge.capture.gstreamer import CameraPipeline
from edge.capture.live import LiveCamera
from edge.capture.plans import PipelinePlan
from edge.capture.row_check import RowCheck
from edge.capture.settings import Camera, Device
from edge.errors import EdgesortError
from edge.sorting.belt import SteadyBelt
from tests.capture.mosaic import mosaic
from tests.hardware.wires import wait_for

PASSWORD = 'p@ss w/rd! "x" name=y'


def pattern(caps="format=BGR", properties="", then=""):
    return (
        f"gst://videotestsrc is-live=true {properties} ! video/x-raw,width=322,height=48,framerate=50/1,{caps} {then}"
    )


def line_scan(source):
    return Camera(source=source, kind="line-scan", mm_per_px=0.5)


def bayer_source(folder, data):
    (folder / "0.raw").write_bytes(data)
    caps = "video/x-bayer,format=grbg,width=64,height=32,framerate=50/1"
    return Device(source=f'gst://multifilesrc location={folder}/0.raw caps="{caps}" ! identity sync=true')


def problem(frame):
    try:
        frame.load()
    except CameraError as error:
        return str(error)


@pytest.fixture
def opened(monkeypatch):
    monkeypatch.setattr(live, "RETRY_S", 0.3)
    with ExitStack() as stack:
        yield lambda device, *args: stack.enter_context(closing(LiveCamera(device, *args)))


@pytest.mark.parametrize(
    "caps",
    [
        *(f"format={name}" for name in ("BGR", "BGRx", "RGB", "RGBA", "YUY2", "Y444")),
        "format=NV12,colorimetry=bt709",
        "format=I420,colorimetry=bt601",
        "format=BGR ! jpegenc quality=98",
    ],
)
def test_every_format_gives_the_same_bgr_though_rows_are_padded(opened, caps):
    camera = opened(Device(source=pattern(caps, "pattern=solid-color foreground-color=0xffc87828")))
    picture = next(camera.frames(time.monotonic())).load()
    assert picture.shape == (48, 322, 3) and camera.shape == (48, 322) and camera.period_s == 0.02
    if "jpeg" in caps:  # jpegenc fills out its last blocks with whatever was in memory
        picture = picture[:, :304]
    assert np.abs(picture.astype(int) - (0x28, 0x78, 0xC8)).max() <= 4


@pytest.mark.parametrize(("bit_depth", "level"), [(None, 200), (14, 50)])
def test_twelve_bits_in_a_16_bit_stream_are_not_black(opened, tmp_path, bit_depth, level):
    np.full((32, 64), 200 * 16 + 5, "<u2").tofile(tmp_path / "0.raw")
    caps = "video/x-raw,format=GRAY16_LE,width=64,height=32,framerate=50/1"
    source = f'gst://multifilesrc location={tmp_path}/0.raw caps="{caps}" ! rawvideoparse use-sink-caps=true'
    camera = opened(Device(source=f"{source} ! identity sync=true", bit_depth=bit_depth))
    assert (next(camera.frames(time.monotonic())).load() == level).all()


def test_a_pipeline_may_give_a_mosaic(opened, tmp_path):
    colour = np.full((32, 64, 3), (40, 120, 200), np.uint8)
    camera = opened(bayer_source(tmp_path, mosaic(colour, "GR").tobytes()))
    assert np.array_equal(next(camera.frames(time.monotonic())).load(), colour) and camera.period_s == 0.02


def test_a_damaged_frame_is_logged_once_and_told_in_an_operators_words(opened, tmp_path, caplog):
    camera = opened(bayer_source(tmp_path, bytes(100)))
    assert [problem(frame).code for frame in islice(camera.frames(time.monotonic()), 3)] == ["camera_garbled"] * 3
    assert caplog.messages == ["gst://multifilesrc: a frame was cut short"]


def test_a_sensors_first_frames_are_dropped(monkeypatch):
    plan = PipelinePlan("videotestsrc is-live=true ! video/x-raw,framerate=100/1", {}, "", settling_frames=3)
    monkeypatch.setattr("edge.capture.gstreamer.plan_for", lambda *_: plan)
    with closing(CameraPipeline(Device(source="csi://0"), Exposure(), lossless=False)) as pipeline:
        pipeline.start()
        assert [pipeline.pull(10) is None for _ in range(4)] == [True, True, True, False]


def test_time_is_the_buffers_less_the_latency(opened):
    camera, origin_s = opened(Device(source=pattern(), latency_ms=300)), time.monotonic()
    times_s = []
    for frame in islice(camera.frames(origin_s), 5):
        assert 0 <= frame.capture_s <= time.monotonic() - origin_s - 0.3
        times_s.append(frame.capture_s)
    periods = np.diff(times_s) / 0.02  # times of arrival would not lie on the source's grid
    assert np.abs(periods - periods.round()).max() < 1e-4 and periods.min() > 0.5


def test_a_slow_reader_gets_the_newest_frame_but_every_strip(opened):
    for device, lossless in ((Device(source=pattern()), False), (line_scan(pattern()), True)):
        camera, origin_s = opened(device, 1200), time.monotonic()
        frames = camera.frames(origin_s)
        first_s = next(frames).capture_s
        wait_for(lambda: camera._grabs and camera._grabs[-1].stamp_s > origin_s + first_s + 0.3)  # noqa: B023
        gaps_s = np.diff([first_s, *(frame.capture_s for frame in islice(frames, 15))])
        assert np.allclose(gaps_s, 0.02) if lossless else gaps_s[0] > 0.29
    assert camera.period_s == 48 * 0.5 / 1200


def test_strips_that_overfill_the_queue_are_reported_in_their_place(opened, monkeypatch):
    monkeypatch.setattr(live, "QUEUE_BYTES", 0)
    camera, origin_s = opened(line_scan(pattern())), time.monotonic()
    wait_for(lambda: (camera._lost_s or 0) > origin_s)
    assert problem(next(camera.frames(origin_s))) == SLOW


def test_a_camera_that_is_unplugged_keeps_time_and_comes_back(opened, tmp_path, caplog):
    plugged = tmp_path / "0.jpg"
    cv2.imwrite(str(plugged), np.full((32, 64, 3), 200, np.uint8))
    source = f'gst://multifilesrc location={plugged} caps="image/jpeg,framerate=50/1" ! jpegdec ! identity sync=true'
    frames = opened(Device(source=source)).frames(time.monotonic())
    seen = [next(frames)]
    plugged.rename(tmp_path / "away")
    seen += islice(filter(problem, frames), 5)
    assert problem(seen[-1]) == SILENT and "gst://multifilesrc: " in caplog.text
    (tmp_path / "away").rename(plugged)
    seen.append(next(frame for frame in frames if not problem(frame)))
    assert abs(seen[-1].load().mean() - 200) < 2
    assert all(a.capture_s < b.capture_s for a, b in pairwise(seen))


@pytest.mark.parametrize(("share", "percent"), [(1, None), (1.04, None), (0, None), (0.9, 90), (1.2, 120)])
def test_rows_must_keep_pace_with_a_moving_belt(share, percent):
    check, chance, told = RowCheck(10), random.Random(0), set()
    for strip in range(300):
        if strip not in range(140, 146):  # lost
            check.add(strip / 100 + chance.uniform(0, 0.002), SteadyBelt(1000 * share))
            told.add(check.problem and round(check.problem.values["percent"], -1))
        assert strip != 110 or percent in told
    assert percent or told == {None}


def test_strips_that_do_not_keep_pace_are_not_inspected(opened, monkeypatch):
    monkeypatch.setattr("edge.capture.row_check.STRETCH_S", 0.05)
    camera = opened(line_scan(pattern()), 1200)
    camera.belt = SteadyBelt(600)
    assert "runs at 50% of" in next(filter(None, map(problem, camera.frames(time.monotonic()))))


@pytest.fixture
def silence(monkeypatch):
    """Ends every pipeline's frames, with no error, once `silence.append(True)` is called."""
    silent, pull = [], CameraPipeline.pull
    monkeypatch.setattr(live, "STALL_S", 0.1)
    monkeypatch.setattr(
        CameraPipeline, "pull", lambda *args: silent.append(time.sleep(0.005)) if silent else pull(*args)
    )
    return silent


def test_silence_is_a_fault_of_an_area_camera(opened, silence, caplog):
    camera = opened(Device(source=pattern()))
    silence.append(True)
    assert next(filter(None, map(problem, camera.frames(time.monotonic())))) == SILENT
    assert "no frame came" in caplog.text and "gst-launch" in caplog.text


def test_a_line_scan_camera_may_be_silent_only_while_the_belt_stands(opened, silence):
    silence.append(True)  # from the start
    camera = opened(line_scan(pattern()), 1000)
    camera.belt, camera._origin_s = SteadyBelt(0), time.monotonic()
    wait_for(lambda: len(silence) > 1.5 * live.START_S / live.TICK_S)
    assert camera.shape == (48, 322) and camera._down is None
    camera.belt = SteadyBelt(1000)
    assert problem(next(camera.frames(time.monotonic()))) == SILENT


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("gst://videotestsrc", "not a live source"),
        ("gst://nosuchsrc", 'no element "nosuchsrc"'),
        ("gst://videotestsrc is-live=true num-buffers=0", "the stream ended"),
        ("gst://videotestsrc is-live=true pattern=rtsp://me:hunter2@cam/", "can't build its pipeline"),
        ("/dev/video-none ! filesink location=x", "Cannot identify device '/dev/video-none ! filesink location=x'"),
        ("csi://front", "write csi://0"),
        ("ftp://me:hunter2@cam", "ftp://cam: not a camera"),
    ],
)
def test_a_camera_that_does_not_start_says_why(source, message):
    with pytest.raises(EdgesortError, match=message) as caught:
        LiveCamera(device := Device(source=source))
    assert "hunter2" not in str(caught.value) + repr(device)


@contextmanager
def rtsp_camera(port=0):
    command = [sys.executable, Path(__file__).with_name("rtsp_server.py"), "admin", PASSWORD, str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.kill()


def test_rtsp_logs_in_reconnects_and_keeps_the_password(opened, capfd, caplog):
    with rtsp_camera() as port:
        with pytest.raises(EdgesortError, match=f"^rtsp://127.0.0.1:{port}: (Unauthorized|Not authorized)"):
            LiveCamera(Device(source=f"rtsp://admin:wrong@127.0.0.1:{port}/belt"))
        frames = opened(Device(source=f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/belt")).frames(time.monotonic())
        assert np.abs(next(frames).load().astype(int) - (0, 0, 255)).max() < 40
    assert "w/rd" not in next(filter(None, map(problem, frames))) + caplog.text + "".join(capfd.readouterr())
    with rtsp_camera(port):
        assert next(frame for frame in frames if not problem(frame)).load().shape == (120, 160, 3)


def test_a_library_loaded_after_gstreamer_can_still_throw():
    code = """
import edge.capture.gstreamer, onnxruntime, torch
for call, argument in (onnxruntime.InferenceSession, b"no model"), (torch.zeros, -1):
    try:
        call(argument)
    except Exception:
        print("caught")
print(len(list(torch.jit.trace(torch.nn.ReLU(), torch.zeros(1)).graph.inputs())))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["caught", "caught", "2"]
