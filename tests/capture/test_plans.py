"""The pipelines of cameras that no test machine has."""

import pytest

from edge.capture.gstreamer import Pipeline
from edge.capture.plans import SOURCE, plan_for, without_secrets
from edge.capture.settings import Device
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


def test_argus_is_locked_and_its_mode_chosen_by_size_and_rate():
    plan = plan_for(Device(source="csi://1", fps=59.94, exposure_us=500, gain=2.5, white_balance_k=4100), JETSON)
    assert "width=1280,height=720,framerate=2997/50 " in plan.description
    wanted = {"sensor-id": 1, "exposuretimerange": "500000 500000", "gainrange": "2.5 2.5", "wbmode": "fluorescent"}
    assert plan.properties.items() >= (wanted | {"aelock": True, "awblock": True, "tnr-mode": 0}).items()


def test_libcamera_is_locked_in_old_releases_and_new():
    new = plan_for(Device(source="csi://1", colour_gains=[2, 1.5]), PI).properties
    assert new["camera-name"] == PI_CAMERAS[0] and new["colour-gains"] == "<2.000000,1.500000>"
    assert (new["exposure-time-mode"], new["exposure-time"], new["awb-enable"]) == ("manual", 2000, False)
    old = plan_for(Device(source="csi://0"), Board("libcamerasrc", "exposure-time")).properties
    assert old["ae-enable"] is False and "exposure-time-mode" not in old


def test_real_v4l2src_takes_the_locks():
    pipeline = Pipeline(Device(source="/dev/video-none", exposure_us=1500, width_px=640, fps=30), lossless=False)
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
        ({"source": "rtsp://cam/1", "exposure_us": 100}, PI, "exposure_us can't be set"),
    ],
)
def test_what_cannot_be_done_is_refused(keys, board, message):
    with pytest.raises(EdgesortError, match=message):
        plan_for(Device(**keys), board)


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
