"""`edgesort calibrate`."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import click

from ..capture.frame import Frame
from ..capture.recording import HEADER
from ..capture.settings import Camera, Device
from ..capture.sources import open_source
from ..clock import Clock
from ..commissioning.disc import watch_area, watch_line_scan
from ..commissioning.latency import LONGEST_S, SWITCHES, measure_latency_ms
from ..commissioning.parts import frames_for
from ..commissioning.pins import same_pin
from ..commissioning.signals import ending_safely
from ..commissioning.starter import read_document, save_document, starter
from ..errors import EdgesortError
from ..hardware.drivers import GPIOD
from ..hardware.encoder import EncoderBelt
from ..hardware.pins import open_output
from ..hardware.settings import Encoder
from ..packs.pack import load_pack
from ..strict import suggest, validated
from . import FILE

DISC_S = 120.0
MAX_SKEW_DEG = 1.0
MIN_PULSES = 20
PLACE_LED = {  # a line-scan camera may give rows only while the belt runs
    "area": "Stop the belt, put the LED in the middle of the picture, and press a key.",
    "line-scan": "Fix the LED just above the scan line, run the belt empty, and press a key.",
}


class Finite(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail("give a number", param, ctx)
        return number


DISC_MM = Finite(0, 2000)


@click.command()
@click.argument("line_toml", metavar="LINE.toml", type=FILE)
@click.option("--led", metavar="PIN", help="Measure the camera's latency, with an LED on this pin.")
@click.option("--disc-mm", type=DISC_MM, help="Measure scale, speed and direction, with a disc this wide.")
@click.option("--second", is_flag=True, help="Calibrate the second camera.")
def calibrate(line_toml: Path, led: str | None, disc_mm: float | None, second: bool) -> None:
    """Measure a camera and its belt, and write the results into LINE.toml. With no such file, write a starter.

    Without --led or --disc-mm, it guides you through both.
    """
    if not line_toml.parent.is_dir():
        raise EdgesortError(f"{line_toml.parent}: no such folder")
    if not line_toml.exists():
        save_document(_ask_starter(line_toml.parent), line_toml)
        click.echo(f"Wrote a starter {line_toml}.")
    step = Calibration(line_toml, "second_camera" if second else "camera")
    guided = led is None and disc_mm is None
    if guided and step.camera.live:
        led = click.prompt("The pin of an LED, to measure latency (Enter skips this)", "", show_default=False)
    if led:
        if guided:
            click.pause(PLACE_LED[step.camera.kind])
        step.latency(led)
    if guided:
        disc_mm = click.prompt("The width in mm of a flat disc, to measure scale and speed (0 skips)", type=DISC_MM)
    if disc_mm:
        if guided and step.camera.live:
            click.pause("Run the belt empty at its working speed, and press a key.")
        step.disc(disc_mm)
    click.echo(f"Next: edgesort doctor {line_toml}")


def _ask_starter(folder: Path) -> Any:
    cameras = "csi://0, /dev/video0, genicam://..., rtsp://..., gst://..."
    source = click.prompt(f"The camera ({cameras}) or a recording", "csi://0")
    kind = click.prompt("Its kind", "area", type=click.Choice(["area", "line-scan"]))
    camera: dict[str, Any] = {"source": source, "kind": kind}
    path = folder / Path(source).expanduser()
    if kind == "area" and path.is_dir() and not (path / HEADER).is_file():
        camera["fps"] = click.prompt("Its frames a second", type=Finite(0, 10_000, min_open=True))
    belt = _ask_belt() if kind == "line-scan" and Device(source=source).live else {}
    name, takes = _ask_pack(folder)
    distance_mm = click.prompt("From the picture's downstream edge to the nozzles, in mm", type=Finite(0))
    pins = click.prompt("The nozzles' pins in order, such as BOARD29, BOARD31").replace(",", " ").split()
    ejector = {"takes": takes, "distance_mm": distance_mm, "pins": pins}
    return starter(camera, belt, name, ejector)


def _ask_pack(folder: Path) -> tuple[str, list[str]]:
    """Its name, and the labels to eject."""
    name = click.prompt("The pack", "peanut")
    try:
        labels = load_pack(name, folder).labels
    except EdgesortError as error:
        if not click.confirm(f"{error}.\nIs it a pack that you have yet to make?"):
            return _ask_pack(folder)
        return name, click.prompt("The labels to eject, with commas", value_proc=_words)

    def known(text: str) -> list[str]:
        for label in set(_words(text)) - set(labels):
            raise click.BadParameter(f"no label {label!r}; {suggest(label, labels)}")
        return _words(text)

    return name, click.prompt(f"The labels to eject, from {', '.join(labels)}", value_proc=known)


def _ask_belt() -> dict[str, Any]:
    click.echo("A line-scan camera can't see how fast the belt runs.")
    if pin := click.prompt("The pin of the belt's encoder (Enter if it has none)", "", show_default=False).strip():
        return {"encoder": {"pin": pin}}
    if click.confirm("Does the belt's drive hold its speed to 0.5%, whatever the load?"):
        return {"regulated": True}
    raise EdgesortError("the air would miss whenever the speed drifts; fit an encoder, or use an area camera")


def _words(text: str) -> list[str]:
    return [word.strip() for word in re.split("[,\uff0c]", text) if word.strip()]


class Calibration:
    """Each result is saved as soon as it is measured."""

    def __init__(self, path: Path, table: str) -> None:
        self._path, self._table, self._document = path, table, read_document(path)
        self._values = self._document.unwrap()
        if not isinstance(keys := self._values.get(table), dict) or not isinstance(self._values.get("belt", {}), dict):
            raise EdgesortError(f"{path}: it needs a [{table}] table with a source, and [belt] must be a table")
        # What is about to be measured may be missing, or wrong.
        given = {key: keys[key] for key in {*Device.model_fields, "kind"} & keys.keys()}
        travel = {} if keys.get("kind") == "line-scan" else {"travel": "up"}
        self.camera = validated(Camera, given | travel | {"mm_per_px": 1}, f"{path}, [{table}]")

    def latency(self, pin: str) -> None:
        if not self.camera.live:
            raise EdgesortError("a recording has no latency to measure")
        if used := same_pin(pin, _texts([self._values.get(table) for table in ("ejector", "gpio", "belt")])):
            raise EdgesortError(f"the line uses {used}, which must not be flashed; give the LED a pin of its own")
        camera, clock = self.camera.model_copy(update={"latency_ms": None}), Clock()
        with (
            ending_safely(),
            open_output(GPIOD, pin) as led,
            self._filming(camera, clock, SWITCHES * LONGEST_S) as (frames, period_s),
        ):
            latency_ms = measure_latency_ms(frames, led, period_s, clock.now_s, line_scan=camera.kind == "line-scan")
        self._save({self._table: {"latency_ms": latency_ms}})

    def disc(self, disc_mm: float) -> None:
        live, area, first = self.camera.live, self.camera.kind == "area", self._table == "camera"
        if not live and not area:
            raise EdgesortError("recorded strips do not say how fast they came; calibrate on the live camera")
        encoder, clock, wheel = self._values.get("belt", {}).get("encoder"), Clock(), None
        with ExitStack() as stack:
            if live and first and isinstance(encoder, dict):
                counting = validated(Encoder, encoder | {"mm_per_pulse": 1}, f"{self._path}, [belt.encoder]")
                wheel = stack.enter_context(closing(EncoderBelt(counting, clock)))
            frames, _ = stack.enter_context(self._filming(self.camera, clock, DISC_S))
            if wheel:
                wheel.position(0)
            if live:
                click.echo("Now put the disc on the belt, well upstream of the camera.")
            passage = (watch_area if area else watch_line_scan)(frames, disc_mm)
            pulses = (
                wheel.position(passage.last_s).travel_mm - wheel.position(passage.first_s).travel_mm if wheel else 0
            )
        if passage.skew_deg > MAX_SKEW_DEG:
            raise EdgesortError(
                f"the picture is turned {passage.skew_deg:.1f}° from the belt, so the wrong nozzles would fire; "
                "straighten the camera, and measure again"
            )
        results = {self._table: {"mm_per_px": _rounded(passage.mm_per_px), "travel": passage.travel}}
        self._save(results | ({"belt": {"speed_mm_s": _rounded(passage.speed_mm_s)}} if first else {}))
        if wheel:
            if pulses < MIN_PULSES:
                raise EdgesortError(f"the encoder counted {pulses:.0f} pulses; check its wiring, or swap pin and pin_b")
            passed_mm = passage.speed_mm_s * (passage.last_s - passage.first_s)
            self._save({"belt.encoder": {"mm_per_pulse": _rounded(passed_mm / pulses)}})

    @contextmanager
    def _filming(self, camera: Camera, clock: Clock, limit_s: float) -> Iterator[tuple[Iterator[Frame], float]]:
        with closing(open_source(camera, self._path.parent, 1)) as source:
            clock.start()
            with frames_for(source, limit_s, clock.origin_s) as frames:
                period_s = source.period_s
                if camera.kind == "line-scan":  # whose period is worked out from the very things to be measured
                    times_s = [frame.capture_s for _, frame in zip(range(5), frames, strict=False)]
                    period_s = (times_s[-1] - times_s[0]) / 4 if times_s else 0
                yield frames, period_s

    def _save(self, results: dict[str, dict[str, Any]]) -> None:
        for place, values in results.items():
            table = self._document
            for name in place.split("."):
                table.setdefault(name, {})
                table = table[name]
            for key, value in values.items():
                if value is not None:
                    table[key] = value
                    click.echo(f"{place}.{key} = {value}")
        save_document(self._document, self._path)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _texts(values: Any) -> Iterator[str]:
    """Every string in a table that may not yet be valid."""
    if isinstance(values, str):
        yield values
    elif isinstance(values, dict | list):
        for value in values.values() if isinstance(values, dict) else values:
            yield from _texts(value)
