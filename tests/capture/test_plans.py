"""The pipelines of cameras that no test machine has."""

from contextlib import nullcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.capture import v4l2
from edge.capture.exposure import Exposure, exposure_for
from edge.capture.gstreamer import CameraPipeline
from edge.capture.plans import SOURCE, plan_for, without_secrets
from edge.capture.settings import Camera, Device
from edge.errors import EdgesortError

PI_CAMERAS = [
    "/base/axi/rp1/i2c@80000/imx296@1a",
    "/base/axi/rp1/usb@200000-1:1.0",
    "/base/axi/rp1/i2c@88000/imx219@10",
]


class Board:
    def __init__(self, element, *properties):
        self.element, self.properties = element, (None, *properties)

    def has(self, element, property_name=None):
        return element == self.element and property_name in self.properties

    def libcamera_names(self):
        return PI_CAMERAS


JETSON = Board("nvarguscamerasrc")
PI = Board("libcamerasrc", "exposure-time", "exposure-time-mode", "analogue-gain-mode")


def planned(device, board, speed_mm_s=1000):
    return plan_for(device, board, exposure_for(device, speed_mm_s))


def over_belt(source="csi://0", mm_per_px=0.2, **keys):
    return Camera(source=source, mm_per_px=mm_per_px, travel="up", **keys)


def test_argus_is_locked_and_its_mode_chosen_by_size_and_rate():
    plan = planned(Device(source="csi://1", fps=59.94, exposure_us=500, gain=2.5, white_balance_k=4100), JETSON)
    assert "width=1280,height=720,framerate=2997/50 " in plan.description
    wanted = {"sensor-id": 1, "exposuretimerange": "500000 500000", "gainrange": "2.5 2.5", "wbmode": "fluorescent"}
    assert plan.properties.items() >= (wanted | {"aelock": True, "awblock": True, "tnr-mode": 0}).items()


def test_libcamera_is_locked_in_old_releases_and_new():
    new = planned(Device(source="csi://1", colour_gains=[2, 1.5]), PI).properties
    assert new["camera-name"] == PI_CAMERAS[0] and new["colour-gains"] == "<2.000000,1.500000>"
    assert (new["exposure-time-mode"], new["exposure-time"], new["awb-enable"]) == ("manual", 2000, False)
    old = planned(Device(source="csi://0"), Board("libcamerasrc", "exposure-time")).properties
    assert old["ae-enable"] is False and "exposure-time-mode" not in old


def test_a_motor_focus_is_fixed_in_dioptres():
    properties = planned(Device(source="csi://0", focus_mm=250), PI).properties
    assert (properties["af-mode"], properties["lens-position"]) == ("manual", 4)


def test_the_default_exposure_suits_the_belt_and_gain_keeps_the_brightness():
    argus, pi = (planned(over_belt(), board).properties for board in (JETSON, PI))
    assert (argus["exposuretimerange"], argus["gainrange"]) == ("400000 400000", "5 5")
    assert (pi["exposure-time"], pi["analogue-gain"]) == (400, 5)
    assert "exposure_time_absolute=5," in planned(over_belt("/dev/video0", 0.29), PI).properties["extra-controls"]
    slow = planned(over_belt(), PI, speed_mm_s=50).properties
    assert (slow["exposure-time"], slow["analogue-gain"]) == (2000, 1)


def test_a_shortened_default_moves_the_middle_of_the_exposure_later():
    assert exposure_for(over_belt(), 1000).shift_s(400) == 0.0008
    assert exposure_for(over_belt(exposure_us=400), 1000).shift_s(400) == 0  # latency was measured at this one


@settings(derandomize=True, max_examples=50)
@given(st.floats(0.02, 5), st.floats(10, 10_000))
def test_a_blurring_exposure_is_refused_with_the_longest_that_would_do(mm_per_px, speed):
    assert exposure_for(over_belt(mm_per_px=mm_per_px), speed).us * speed / 1e6 <= 2.001 * mm_per_px
    if (too_long_us := int(3.1e6 * mm_per_px / speed) + 1) < 1e6:
        with pytest.raises(EdgesortError, match=r"blurs the belt by .* make it \d+ or less") as caught:
            exposure_for(over_belt(mm_per_px=mm_per_px, exposure_us=too_long_us), speed)
        advised_us = int(str(caught.value).split("make it ")[1].split()[0])
        assert exposure_for(over_belt(mm_per_px=mm_per_px, exposure_us=advised_us), speed).us == advised_us
        assert advised_us == pytest.approx(3e6 * mm_per_px / speed, abs=1.01)


@pytest.mark.parametrize(
    ("controls", "message"),
    [
        ({v4l2.EXPOSURE_AUTO: 1, v4l2.EXPOSURE_ABSOLUTE: 6}, None),
        ({v4l2.EXPOSURE_AUTO: 1, v4l2.EXPOSURE_ABSOLUTE: 50}, "shortest exposure of 5000 µs blurs the belt by 25.0"),
        ({v4l2.EXPOSURE_AUTO: 3, v4l2.EXPOSURE_ABSOLUTE: 4}, "can't be locked"),
        ({}, "can't be locked, and this belt needs 600 µs"),
    ],
)
def test_a_v4l2_camera_that_did_not_take_the_exposure_is_refused_over_a_belt(monkeypatch, controls, message):
    def ioctl(descriptor, request, control):
        if (number := v4l2.CONTROL.unpack(control)[0]) not in controls:
            raise OSError
        return v4l2.CONTROL.pack(number, controls[number])

    monkeypatch.setattr(v4l2.fcntl, "ioctl", ioctl)
    v4l2.check_exposure(3, Exposure())
    with pytest.raises(EdgesortError, match=message) if message else nullcontext():
        v4l2.check_exposure(3, exposure_for(over_belt(), 1000))


def test_real_v4l2src_takes_the_locks():
    pipeline = CameraPipeline(Device(source="/dev/video-none", width_px=640, fps=30), Exposure(1500), lossless=False)
    controls = pipeline._pipeline.get_by_name(SOURCE).get_property("extra-controls").to_string()
    assert 0 < controls.index("auto_exposure=(int)1") < controls.index("exposure_time_absolute=(int)15")


@pytest.mark.parametrize(
    ("keys", "board", "message"),
    [
        ({"source": "csi://0"}, Board("libcamerasrc"), "can't lock the exposure"),
        ({"source": "csi://0"}, Board(None), "no CSI driver"),
        ({"source": "csi://2"}, PI, "sees 2 CSI cameras"),
        ({"source": "csi://0", "white_balance_k": 4000}, PI, "takes colour_gains"),
        ({"source": "csi://0", "gain": 0.5}, JETSON, "1 or more"),
        ({"source": "csi://0", "focus_mm": 300}, JETSON, "focus_mm can't be set"),
        ({"source": "/dev/video0", "features": ["Gain=1"]}, PI, "features can't be set"),
        ({"source": "genicam://cam"}, PI, "apt install gir1.2-aravis"),
        ({"source": "rtsp://cam/1", "exposure_us": 100}, PI, "exposure_us can't be set"),
    ],
)
def test_what_cannot_be_done_is_refused(keys, board, message):
    with pytest.raises(EdgesortError, match=message):
        planned(Device(**keys), board)


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://me:hunter2@cam/1",
        "rtsp://cam/user=me&password=hunter2&channel=1",
        'gst://rtspsrc user-pw="hunter2" ! decodebin',
    ],
)
def test_a_password_is_in_no_name_or_message(source):
    assert "hunter2" not in Device(source=source).name + without_secrets(f"bad {source}, value hunter2", source)
