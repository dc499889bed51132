"""Frames in each format, as GStreamer hands them over."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

from edge.capture.bindings import Gst, GstVideo
from edge.capture.buffers import BufferReader
from edge.capture.frame import CameraError
from edge.capture.raw import format_of_caps
from edge.images import list_images, read_image
from tests.capture.mosaic import mosaic


def caps_of(kind, picture):
    return Gst.Caps.from_string(f"{kind},width={picture.shape[1]},height={len(picture)},framerate=1/1")


def wrapped(values):
    return Gst.Buffer.new_wrapped(values.tobytes())


@pytest.mark.parametrize("colorimetry", ["bt601", "bt709", "1:4:0:0", "1:3:5:1"])  # the last two use 0 to 255
@pytest.mark.parametrize("name", ["YUY2", "UYVY", "NV12", "I420"])
def test_yuv_of_any_colour_space_gives_the_colours_that_went_in(name, colorimetry):
    colours = np.random.default_rng(0).choice(np.array([0, 40, 120, 200, 255], np.uint8), (6, 7, 4))
    picture = cv2.resize(colours, (70, 60), interpolation=cv2.INTER_NEAREST)  # rows that GStreamer pads
    given = Gst.Sample.new(wrapped(picture), caps_of("video/x-raw,format=BGRx", picture), None, None)
    wanted = Gst.Caps.from_string(f"video/x-raw,format={name},colorimetry={colorimetry}")
    sample = GstVideo.video_convert_sample(given, wanted, 30 * Gst.SECOND)
    read = BufferReader(sample.get_caps()).take(sample.get_buffer())()
    assert np.abs(read[5::10, 5::10].astype(int) - colours[..., :3]).max() <= 5  # GStreamer rounds down


@pytest.mark.parametrize("name", ["YUY2", "NV12"])
def test_changing_the_colour_space_keeps_each_pixels_own_brightness(name):
    luma = np.random.default_rng(0).integers(256, size=(4, 8), dtype=np.uint8)
    grey = np.full_like(luma, 128)
    data = np.dstack([luma, grey]) if name == "YUY2" else np.vstack([luma, grey[:2]])
    read = BufferReader(caps_of(f"video/x-raw,format={name},colorimetry=1:3:5:1", luma)).take(wrapped(data))()
    assert np.abs(read.astype(int) - luma[..., None]).max() <= 1


@pytest.mark.parametrize("name", ["BGR", "GRAY8"])
def test_a_picture_outlives_the_buffer_that_the_camera_lent(name):
    picture = np.full((4, 8, 3), 9, np.uint8)
    buffer = wrapped(picture if name == "BGR" else picture[..., 0])
    load = BufferReader(caps_of(f"video/x-raw,format={name}", picture)).take(buffer)
    buffer.memset(0, 200, buffer.get_size())
    assert buffer.extract_dup(0, 1) == b"\xc8" and np.array_equal(load(), picture)


def test_a_buffers_own_stride_is_honoured_and_a_short_one_refused():
    rows = np.arange(8 + 3 * 16, dtype=np.uint8)
    reader, buffer = BufferReader(Gst.Caps.from_string("video/x-raw,format=GRAY8,width=4,height=3")), wrapped(rows)
    GstVideo.buffer_add_video_meta_full(buffer, 0, GstVideo.VideoFormat.GRAY8, 4, 3, 1, [8, 0, 0, 0], [16, 0, 0, 0])
    assert np.array_equal(reader.take(buffer)()[..., 1], rows[8:].reshape(3, 16)[:, :4])
    for short in (wrapped(rows[:7]), Gst.Buffer.new()):
        with pytest.raises(CameraError, match="cut short"):
            reader.take(short)()


@pytest.mark.parametrize("first", ["RG", "BG", "GR", "GB"])
@pytest.mark.parametrize(
    ("depth", "sample", "bits"),
    [("", "u1", 8), ("12le", "<u2", 12), ("10be", ">u2", 10), ("16le", "<u2", 16), ("16le", "<u2", 12)],
)
def test_a_mosaic_gives_the_8_bit_picture(first, depth, sample, bits):
    name, colour = {"RG": "rggb", "BG": "bggr", "GR": "grbg", "GB": "gbrg"}[first], np.full((4, 8, 3), (41, 120, 201))
    reader = BufferReader(caps_of(f"video/x-bayer,format={name}{depth}", colour))
    for picture in (colour, colour // 40):  # a dark frame stays dark
        assert np.array_equal(reader.take(wrapped((mosaic(picture, first) << bits - 8).astype(sample)))(), picture)


def test_a_mosaics_rows_may_be_padded():
    colour = np.full((8, 66, 3), (41, 120, 201), np.uint8)
    reader = BufferReader(caps_of("video/x-bayer,format=rggb", colour))
    assert np.array_equal(reader.take(wrapped(np.pad(mosaic(colour), [(0, 0), (0, 2)])))(), colour)


def test_a_dark_belt_of_twelve_bits_does_not_dim_when_an_item_comes():
    packed = format_of_caps("GRAY16_LE", (2, 2), None)
    levels = [packed.develop(np.array([801, 801, 801, item], "<u2").view("u1"))[0, 0, 0] for item in (801, 4000)]
    assert levels == [50, 50]


def test_a_referee_belt_sorts_through_a_mosaic_as_it_does_in_colour(edgesort, shared, tmp_path):
    def score():
        items, pulses = tmp_path / "items", tmp_path / "pulses"
        assert edgesort("run", belt / "line.toml", "--fast", "--items", items, "--pulses", pulses).exit_code == 0
        return json.loads(subprocess.check_output([sys.executable, shared / "referee/score.py", belt, items, pulses]))

    belt = tmp_path / "belt"
    make = [shared / "referee/make_belt.py", "peanut", shared / "data/peanut/val", belt, "--seconds", "2"]
    subprocess.run([sys.executable, *make, "--kind", "line-scan"], check=True)
    in_colour = score()
    for path in list_images(belt / "frames"):
        seen = mosaic(read_image(path))
        picture = BufferReader(caps_of("video/x-bayer,format=rggb", seen)).take(wrapped(seen))()
        path.write_bytes(cv2.imencode(".bmp", picture)[1])
    through_mosaic = score()
    for name, slack in {"found": 0.01, "extra": 0.01, "removed": 0.05, "good_kept": 0.03}.items():
        assert through_mosaic[name] == pytest.approx(in_colour[name], abs=slack), (in_colour, through_mosaic)
