"""GenICam cameras, against Aravis's fake one. test_genicam.py runs these."""

import time
from contextlib import ExitStack, closing

import numpy as np
import pytest

from edge.capture import live
from edge.capture.live import LiveCamera
from edge.capture.settings import Camera, Device
from edge.errors import EdgesortError
from edge.sorting.belt import SteadyBelt
from tests.capture.fake_genicam import (
    ADDRESS,
    EXPOSURE_US,
    TRIGGER_MODE,
    TRIGGER_NOW,
    TRIGGER_SOURCE,
    Fake,
)
from tests.capture.mosaic import mosaic
from tests.hardware.wires import wait_for

SOURCE = f"genicam://{ADDRESS}"
TRIGGER = "TriggerSelector=FrameStart TriggerSource=Software TriggerMode=On"
SIZE = {"width_px": 66, "height_px": 32}  # rows that GStreamer pads
COLOUR = np.full((32, 66, 3), (40, 120, 200), np.uint8)


@pytest.fixture
def fake(tmp_path):
    yield (camera := Fake(tmp_path))
    camera.unplug()


@pytest.fixture
def opened(fake, monkeypatch):
    monkeypatch.setattr(live, "RETRY_S", 0.1)
    with ExitStack() as stack:
        yield lambda *args: stack.enter_context(closing(LiveCamera(*args)))


def picture(camera):
    return next(camera.frames(time.monotonic())).load()


@pytest.mark.parametrize(
    ("name", "sent", "wanted"),
    [
        *((f"Bayer{first}8", mosaic(COLOUR, first), COLOUR) for first in ("RG", "BG", "GR", "GB")),
        ("BayerRG12", mosaic(COLOUR).astype("<u2") * 16 + 7, COLOUR),
        ("Mono12", np.full((32, 66), 9 * 16 + 7, "<u2"), np.full_like(COLOUR, 9)),
        ("Mono16", np.full((32, 66), 9 * 256 + 7, "<u2"), np.full_like(COLOUR, 9)),
        ("RGB8", COLOUR[..., ::-1], COLOUR),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_format_gives_bgr(fake, opened, name, sent, wanted):
    fake.show(lambda: sent)
    camera = opened(Device(source=SOURCE, fps=50, features=[f"PixelFormat={name}"], **SIZE))
    assert np.array_equal(picture(camera), wanted) and camera.shape == (32, 66) and camera.period_s == 0.02


def test_colour_gains_balance_a_mosaic(fake, opened):
    fake.show(lambda: mosaic(COLOUR))
    camera = opened(Device(source=SOURCE, features=["PixelFormat=BayerRG8"], colour_gains=[1.5, 2], **SIZE))
    assert picture(camera)[9, 9].tolist() == [80, 120, 255]


def test_a_pipeline_of_ones_own_may_give_a_mosaic(fake, opened):
    fake.show(lambda: mosaic(COLOUR, "GB"))
    source = f"gst://aravissrc camera-name={ADDRESS} ! video/x-bayer,format=gbrg,width=66,height=32"
    assert np.array_equal(picture(opened(Device(source=source))), COLOUR)


@pytest.mark.parametrize(("keys", "exposure_us"), [({"travel": "up"}, 400), ({"kind": "line-scan"}, 160)])
def test_the_exposure_suits_the_belt(fake, opened, keys, exposure_us):
    opened(Camera(source=SOURCE, mm_per_px=0.2, **keys, **SIZE), 1000)
    assert fake.registers.read_register(EXPOSURE_US)[1] == exposure_us


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"features": ["PixelFormat=BayerRG12p"]}, "BayerRG12p can't be read; .* BayerRG12"),
        ({"features": ["Shutter=Open"]}, "refuses Shutter=Open"),
        ({"features": ["ExposureTimeAbs=2000"]}, "exposure of 2000 µs blurs the belt by 10.0 pixels.* 600 or less"),
        ({"fps": 5000}, "no such size, rate or format"),
        ({"source": "genicam://127.0.0.9"}, "no such camera answers"),
    ],
)
def test_what_the_camera_cannot_do_is_refused_and_leaves_it_free(opened, keys, message):
    with pytest.raises(EdgesortError, match=message):
        opened(Camera(**{"source": SOURCE, "mm_per_px": 0.2, "travel": "up", **SIZE} | keys), 1000)
    assert picture(opened(Device(source=SOURCE, fps=50, features=["PixelFormat=Mono8"], **SIZE))).shape == (32, 66, 3)


@pytest.mark.parametrize(
    "keys",
    [
        {"source": SOURCE, **SIZE},
        {"source": f'gst://aravissrc camera-name={ADDRESS} features="{TRIGGER}" ! video/x-raw,width=66,height=32'},
    ],
)
def test_a_triggered_line_scan_camera_waits_while_the_belt_stands(fake, opened, keys):
    for register in (TRIGGER_MODE, TRIGGER_SOURCE):  # as the maker's own tool left it
        fake.registers.write_register(register, 1)
    camera, origin_s = opened(Camera(kind="line-scan", mm_per_px=0.5, **keys), 1000), time.monotonic()
    camera.belt, frames = SteadyBelt(0), camera.frames(origin_s)
    fake.registers.write_register(EXPOSURE_US, 123)
    time.sleep(2.3)  # aravissrc gives up after 2 s
    for _ in range(3):
        triggered_s = time.monotonic() - origin_s
        fake.registers.write_register(TRIGGER_NOW, 1)
        strip = next(frames)
        assert strip.load().shape[1] == 66 and triggered_s < strip.capture_s < time.monotonic() - origin_s
    assert camera._down is None and fake.registers.read_register(EXPOSURE_US)[1] == 123  # it was never reopened
    fake.registers.write_register(TRIGGER_MODE, 0)  # so that it closes at once


def test_a_camera_that_is_unplugged_while_the_belt_stands_is_missed_and_comes_back(fake, opened):
    features = TRIGGER.split()
    camera = opened(Camera(source=SOURCE, kind="line-scan", mm_per_px=0.5, features=features, **SIZE), 1000)
    fake.unplug()
    wait_for(lambda: camera._down)
    assert "does not answer" in camera._down[1]
    fake.plug_in()
    wait_for(lambda: not camera._down)
    assert fake.registers.read_register(TRIGGER_MODE)[1] == 1
    fake.registers.write_register(TRIGGER_MODE, 0)
