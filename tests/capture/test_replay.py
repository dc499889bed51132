"""Folders and videos as people's tools write them."""

import subprocess

import cv2
import numpy as np
import pytest

from edge.capture.settings import Camera
from edge.capture.sources import open_source
from edge.errors import EdgesortError


def frames_of(path, **keys):
    keys = keys if "kind" in keys else {"travel": "up", **keys}
    return list(open_source(Camera(source=path.name, mm_per_px=1, **keys), path.parent, 100).frames(0))


def filmed(path, muxer):
    command = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc=s=64x48:r=60:d=0.1", "-pix_fmt", "yuv420p"]
    subprocess.run([*command, "-strict", "unofficial", "-f", muxer, path], check=True, capture_output=True)
    return path


@pytest.mark.parametrize("muxer", ["h264", "hevc", "mjpeg", "mpeg2video"])
def test_a_stream_with_no_container_needs_fps(tmp_path, muxer):
    path = filmed(tmp_path / "belt.bin", muxer)
    with pytest.raises(EdgesortError, match="add fps"):
        frames_of(path)
    assert [frame.capture_s for frame in frames_of(path, fps=60)] == pytest.approx(np.arange(6) / 60)
    assert len(frames_of(path, kind="line-scan")) == 6


@pytest.mark.parametrize("muxer", ["mp4", "mpegts", "vob"])  # the last has a frame with no time
def test_a_container_times_its_own_frames(tmp_path, muxer):
    frames = frames_of(filmed(tmp_path / "belt.bin", muxer))
    assert [frame.capture_s for frame in frames] == pytest.approx(np.arange(6) / 60, abs=1e-3)


def saved(folder, pictures, bits, suffix=".tif"):
    rng = np.random.default_rng(0)
    for number, picture in enumerate(pictures):
        fine = rng.integers(1 << bits - 8, size=picture.shape, dtype=np.uint16)
        cv2.imwrite(str(folder / f"{number}{suffix}"), picture.astype(np.uint16) << bits - 8 | fine)
    return folder


@pytest.mark.parametrize("keys", [{"fps": 10}, {"kind": "line-scan"}])
@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_deep_recording_has_one_depth_and_gives_the_8_bit_frames(tmp_path, bits, suffix, keys):
    rng = np.random.default_rng(bits)
    pictures = [rng.integers(top, size=(16, 20, 3), dtype=np.uint8) for top in (10, 40, 200, 10)]
    assert np.array_equal(
        [each.load() for each in frames_of(saved(tmp_path, pictures, bits, suffix), **keys)], pictures
    )


def test_a_frame_beyond_the_depth_that_was_judged_names_the_key_that_settles_it(tmp_path):
    pictures = [np.full((16, 20, 3), 200 if number == 41 else 20, np.uint8) for number in range(64)]
    with pytest.raises(EdgesortError, match=r"41\.tif: holds more than 10 bits; set the camera's bit_depth, to 12"):
        frames_of(saved(tmp_path, pictures, 12), fps=10)[41].load()
    assert np.array_equal([frame.load() for frame in frames_of(tmp_path, fps=10, bit_depth=12)], pictures)
