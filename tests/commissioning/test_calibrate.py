import math
import random
import time
from bisect import bisect
from itertools import count

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edge.capture.frame import Frame
from edge.cli import main
from edge.commissioning.disc import watch_area, watch_line_scan
from edge.commissioning.latency import measure_latency_ms
from edge.errors import EdgesortError
from edge.hardware.pins import open_output
from edge.settings import LineSettings, load_settings
from edge.strict import read_toml, validated
from tests.commissioning.lines import write_live_line

MM_PER_PX, DISC_MM = 0.5, 40


def scene(rows, columns, centres, shape="disc", stretch=1.0, seed=0):
    """A noisy belt, lit unevenly, with a rail. The disc is the mean over `centres`, which blurs it."""
    y, x = np.mgrid[:rows, :columns].astype(np.float32)
    cover = np.zeros((rows, columns), np.float32)
    for cx, cy in centres:
        dx, dy = x - cx, (y - cy) / stretch
        reach = np.hypot(dx, dy) if shape == "disc" else np.maximum(abs(dx), abs(dy))
        cover += np.clip(DISC_MM / MM_PER_PX / 2 + 0.5 - reach, 0, 1) / len(centres)
    belt = 40 + x / 10 + 150 * (x < 6)
    grey = belt + (220 - belt) * cover + np.random.default_rng(seed).normal(0, 3, cover.shape)
    return cv2.cvtColor(grey.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)


def passing(angle_deg, step_px=25, shape="disc"):
    """At 30 frames a second; `angle_deg` is from +x towards +y."""
    way = step_px * np.array([math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))])
    for index in range(20):
        centres = [(150, 140) + way * (index - 12 + blur) for blur in (-0.1, 0, 0.1)]
        yield Frame.of(index / 30, scene(280, 300, centres, shape, seed=index))


@pytest.mark.parametrize(("angle_deg", "travel"), [(0, "right"), (93, "down"), (180, "left"), (270, "up")])
def test_a_passing_disc_gives_scale_speed_and_direction(angle_deg, travel):
    found = watch_area(passing(angle_deg), DISC_MM)
    assert found.travel == travel and found.skew_deg == pytest.approx(angle_deg % 90, abs=0.2)
    assert (found.mm_per_px, found.speed_mm_s) == pytest.approx((MM_PER_PX, 25 * 30 * MM_PER_PX), rel=0.005)


def test_nothing_is_made_of_a_square_or_a_disc_that_rests_or_slides():
    empty = [Frame.of(index, scene(280, 300, [])) for index in range(3)]
    resting, sliding = (
        [Frame.of(3 + index, scene(280, 300, [(60 + pace * index**2, 140)])) for index in range(5)] for pace in (0, 10)
    )
    for frames, message in (
        (passing(0, shape="square"), "no disc passed"),
        (iter(empty + resting), "hardly moved"),
        (iter(empty + sliding), "not move steadily"),
    ):
        with pytest.raises(EdgesortError, match=message):
            watch_area(frames, DISC_MM)


def strips(stretch):
    """At 2,000 rows a second."""
    picture = scene(640, 200, [(100, 330)], stretch=stretch)
    return (Frame.of((top + 32) / 2000, picture[top : top + 32]) for top in range(0, 640, 32))


def test_a_line_scan_camera_is_measured_and_told_the_rate_for_square_pixels():
    found = watch_line_scan(strips(1), DISC_MM)
    assert (found.mm_per_px, found.speed_mm_s) == pytest.approx((MM_PER_PX, 1000), rel=0.005)
    with pytest.raises(EdgesortError, match=r"set the camera to (159\d|160\d) lines a second"):
        watch_line_scan(strips(1.25), DISC_MM)


class Bench:
    """A camera that films an LED, on a clock that moves only as frames are waited for."""

    def __init__(self, latency_s, jitter_s=0.0, glow=200):
        self.now_s, self.switched_s = 0.0, []
        self.led = open_output("mock", "LED")
        self.led.pin._changed = lambda *_: self.switched_s.append(self.now_s)
        self._latency_s, self._jitter_s, self._glow = latency_s, jitter_s, glow

    def sleep(self, seconds):
        self.now_s += seconds

    def frames(self):
        chance = random.Random(1)
        for index in count():
            stamp_s = index / 30 + self._latency_s + chance.uniform(-self._jitter_s, self._jitter_s)
            picture = np.full((40, 40, 3), 30, np.uint8)
            picture[10:18, 20:28, 2] += self._glow * (bisect(self.switched_s, index / 30) % 2)
            self.now_s = max(self.now_s, stamp_s)
            yield Frame.of(stamp_s, picture)

    def measure(self):
        return measure_latency_ms(self.frames(), self.led, 1 / 30, lambda: self.now_s, sleep=self.sleep)


@pytest.mark.parametrize(("latency_ms", "jitter_ms"), [(4, 0), (47, 0), (80, 2), (420, 2)])
def test_latency_is_found_to_a_fraction_of_a_frame(latency_ms, jitter_ms):
    assert Bench(latency_ms / 1000, jitter_ms / 1000).measure() == pytest.approx(latency_ms, abs=1 + jitter_ms)


def test_an_led_that_is_not_seen_gives_no_latency():
    with pytest.raises(EdgesortError, match="does not see the LED"):
        Bench(0.05, glow=10).measure()


@pytest.fixture
def film(tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "disc.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (300, 280))
    for frame in passing(180):
        video.write(frame.load())
    video.release()


def test_the_guide_writes_a_starter_that_runs(edgesort, tmp_path, film):
    answers = ["disc.avi", "", "demo", "brokn", "broken", "250", "BOARD29, BOARD31", str(DISC_MM)]
    path = tmp_path / "line.toml"
    result = CliRunner().invoke(main, ["calibrate", str(path)], "\n".join(answers), catch_exceptions=False)
    assert result.exit_code == 0 and "did you mean 'broken'" in result.output
    settings = load_settings(path)
    assert (settings.camera.mm_per_px, settings.belt.speed_mm_s) == pytest.approx((MM_PER_PX, 375), rel=0.01)
    assert (settings.camera.travel, settings.ejector[0].pins) == ("left", ["BOARD29", "BOARD31"])
    assert not settings.real_pins and edgesort("run", path, "--fast").exit_code == 0


@pytest.mark.parametrize(
    ("answers", "belt"),
    [(["GPIO6"], {"encoder": {"pin": "GPIO6"}}), (["", "y"], {"regulated": True}), (["", ""], None)],
)
def test_a_live_line_scan_starter_says_how_the_speed_is_known(tmp_path, answers, belt):
    answers = ["gst://videotestsrc", "line-scan", *answers, "demo", "broken", "250", "BOARD29", "", "0"]
    result = CliRunner().invoke(main, ["calibrate", str(path := tmp_path / "line.toml")], "\n".join(answers))
    assert read_toml(path)["belt"] == belt if belt else "fit an encoder" in result.output and not path.exists()


def test_a_live_line_scan_camera_needs_an_encoder_or_a_regulated_belt(tmp_path):
    def settings(source="gst://videotestsrc", **belt):
        values = read_toml(write_live_line(tmp_path, belt=belt))
        camera = {"source": source, "kind": "line-scan", "mm_per_px": 1, "latency_ms": 0}
        return validated(LineSettings, values | {"camera": camera}, "line.toml")

    with pytest.raises(EdgesortError, match=r"belt.encoder: missing.*regulated = true"):
        settings()
    assert settings(regulated=True) and settings(encoder={"pin": "GPIO6", "mm_per_pulse": 1}) and settings("strips")


def test_a_starter_may_name_a_folder_of_frames_and_a_pack_that_is_yet_to_be_made(tmp_path):
    (tmp_path / "frames").mkdir()
    answers = [
        "frames",
        "",
        "60",
        "dmeo",
        "n",
        "walnut",
        "y",
        "dark shell, stone",
        "nan",
        "250",
        "BOARD29 BOARD31",
        "0",
    ]
    result = CliRunner().invoke(main, ["calibrate", str(path := tmp_path / "line.toml")], "\n".join(answers))
    values, wanted = read_toml(path), {"takes": ["dark shell", "stone"], "distance_mm": 250}
    assert result.exit_code == 0 and (values["camera"]["fps"], values["product"]["pack"]) == (60, "walnut")
    assert values["ejector"][0].items() >= (wanted | {"pins": ["BOARD29", "BOARD31"]}).items()
    assert "fix: run `edgesort calibrate`" in CliRunner().invoke(main, ["doctor", str(path)]).output


def test_a_turned_camera_is_refused(edgesort, tmp_path):
    for index, frame in enumerate(passing(93)):
        cv2.imwrite(str(tmp_path / f"{index}.bmp"), frame.load())
    (path := tmp_path / "line.toml").write_text('[camera]\nsource = "."\nfps = 30\n')
    assert "turned 3.0°" in edgesort("calibrate", path, "--disc-mm", DISC_MM).output
    assert "mm_per_px" not in path.read_text()


def test_an_existing_file_keeps_its_comments_and_a_failure_changes_nothing(edgesort, tmp_path, film):
    path = tmp_path / "line.toml"
    text = '# Line 3\n[camera]\nsource = "disc.avi"  # test film\nmm_per_px = 0  # to do\n\n[product]\npack = "mine"\n'
    path.write_text(text)
    path.chmod(0o600)
    assert "no latency" in edgesort("calibrate", path, "--led", "GPIO4").output and path.read_text() == text
    assert edgesort("calibrate", path, "--disc-mm", DISC_MM).exit_code == 0
    assert all(part in path.read_text() for part in ("# Line 3", "# test film", "# to do", '"mine"', "speed_mm_s = 37"))
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_led_may_not_be_a_valve_and_is_left_off(edgesort, wires, tmp_path, monkeypatch):
    monkeypatch.setattr("edge.commissioning.latency.LONGEST_S", 0.1)
    path = write_live_line(tmp_path, camera={"source": "gst://videotestsrc is-live=true pattern=blue"})
    assert "the line uses BOARD29" in edgesort("calibrate", path, "--led", "GPIO5").output and not wires.changes()
    assert "does not see the LED" in edgesort("calibrate", path, "--led", "GPIO6").output
    assert wires.levels("GPIO6") == [0, 1, 0]


def test_the_same_pass_measures_the_encoder(edgesort, wires, tmp_path, monkeypatch):
    class Camera:
        period_s = 1 / 30

        def frames(self, origin_s):
            wires.drive([(origin_s + index / 500, "GPIO6", 1) for index in range(1, 400)])
            time.sleep(1.5)
            return passing(0)

        def close(self):
            pass

    monkeypatch.setattr("edge.cli.calibrate.open_source", lambda *_: Camera())
    path = write_live_line(tmp_path, belt={"encoder": {"pin": "GPIO6"}})
    assert edgesort("calibrate", path, "--disc-mm", DISC_MM).exit_code == 0
    assert load_settings(path).belt.encoder.mm_per_pulse == pytest.approx(375 / 500, rel=0.01)
