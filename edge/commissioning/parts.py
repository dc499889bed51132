"""Checks of what a settings file names: its pack, cameras and broker, and the line as a whole."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from ..capture.frame import CameraError, Frame, Source
from ..capture.row_check import MAX_ERROR
from ..capture.settings import Camera
from ..capture.views import BLACK_BELOW
from ..line.assemble import Options, open_line
from ..mqtt.endpoint import Endpoint
from ..mqtt.link import Link
from ..packs.pack import load_pack
from ..packs.tasks import open_task
from ..settings import LineSettings
from ..unit_settings import Mqtt
from .finding import Finding

FRAMES = 10
FRAMES_S = 5.0
MAX_BURNT_OUT = 0.25
BROKER_S = 15.0


@contextmanager
def frames_for(source: Source, limit_s: float, origin_s: float | None = None) -> Iterator[Iterator[Frame]]:
    """A live camera is closed at the limit, which ends its frames even if it gives none."""
    timer = threading.Timer(limit_s, source.close)
    timer.start()
    try:
        yield source.frames(time.monotonic() if origin_s is None else origin_s)
    finally:
        timer.cancel()


def check_pack(settings: LineSettings, folder: Path) -> Iterator[Finding]:
    pack = load_pack(settings.product.pack, folder)
    size = pack.manifest.input
    with closing(open_task(pack, settings.product.backend)) as task:
        began_s = time.perf_counter()
        task.answer(np.zeros((1, size.height_px, size.width_px, 3), np.uint8))
        took_ms = 1000 * (time.perf_counter() - began_s)
        yield Finding("ok", f"{pack.name} on {task.backend}: {took_ms:.1f} ms for one picture")


def check_camera(camera: Camera, source: Source, *, steady: bool) -> Iterator[Finding]:
    """A `steady` belt always runs at the speed in the settings."""
    with frames_for(source, FRAMES_S + FRAMES * source.period_s) as coming:
        frames = list(islice(coming, FRAMES))
    if len(frames) < (2 if camera.live else 1):
        yield Finding("warn", "no frames", "start the belt, if its encoder triggers this camera")
        return
    try:
        picture, (rows, columns) = frames[-1].load(), source.shape
    except CameraError as error:
        yield Finding("FAIL", error.detail)
        return
    period_s = float(np.median(np.diff([frame.capture_s for frame in frames]))) if camera.live else source.period_s
    yield Finding("ok", f"{'live' if camera.live else 'a recording'}, {columns}x{rows}, {1 / period_s:.1f} a second")
    if camera.kind == "area" and period_s > 1.2 * source.period_s:
        yield Finding("warn", f"it should give {1 / source.period_s:.1f} a second", "lower exposure_us, or the size")
    if camera.kind == "line-scan" and steady and abs(period_s / source.period_s - 1) > MAX_ERROR:
        fix = f"set the camera to {rows / source.period_s:.0f}, or run `edgesort calibrate`"
        yield Finding("FAIL", f"{rows / period_s:.0f} lines a second do not suit the belt's speed", fix)
    if picture.max() < BLACK_BELOW:
        yield Finding("FAIL", "the picture is black", "check the lamp and the lens, or raise exposure_us or gain")
    elif (burnt_out := (picture.min(axis=2) >= 254).mean()) > MAX_BURNT_OUT:
        yield Finding("warn", f"{burnt_out:.0%} of the picture is burnt out", "lower exposure_us or gain")
    if camera.live and camera.latency_ms is None:
        yield Finding("warn", "latency_ms is not set, so real pins are refused", "run `edgesort calibrate`")


def check_line(settings: LineSettings, path: Path, sources: list[Source]) -> Iterator[Finding]:
    """Put together as `run` does it, but on mock pins, and never started."""
    belt = settings.belt.model_copy(update={"encoder": None})
    with open_line(settings.with_mock_pins().model_copy(update={"belt": belt}), path, Options(), sources):
        yield Finding("ok", "the camera, the belt, the pack and the ejectors fit together")


def check_broker(mqtt: Mqtt, folder: Path) -> Iterator[Finding]:
    """Under a name of its own, so that a running unit is not thrown off. Nothing is published."""
    endpoint = Endpoint(mqtt, folder)
    with closing(Link(endpoint, f"edgesort-doctor-{secrets.token_hex(3)}")) as link:
        link.start()
        link.tried.wait(BROKER_S)
        if link.client:
            yield Finding("ok", f"connected to {endpoint}" + " with TLS" * bool(endpoint.tls))
        else:
            fix = "check the [mqtt] table and the network; the line sorts without a broker, and sends later"
            yield Finding("FAIL", link.problem or f"{endpoint} does not answer", fix)
