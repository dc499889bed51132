"""`edgesort doctor`."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import click

from ..capture.frame import Source
from ..capture.settings import Camera
from ..capture.sources import open_source
from ..commissioning import machine, parts, pins
from ..commissioning.finding import Finding
from ..commissioning.nozzles import fire_nozzles, list_nozzles
from ..commissioning.signals import ending_safely
from ..errors import EdgesortError
from ..settings import LineSettings, load_settings
from . import FILE

COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


class Checklist:
    def __init__(self) -> None:
        self.failures = 0

    def check(self, name: str, findings: Iterator[Finding]) -> bool:
        """Show each finding as it comes, and tell whether none was a failure."""
        before = self.failures
        try:
            for finding in findings:
                self.show(name, finding)
        except (EdgesortError, OSError) as error:  # our errors carry their fix
            self.show(name, Finding("FAIL", str(error)))
        return self.failures == before

    def show(self, name: str, finding: Finding) -> None:
        self.failures += finding.verdict == "FAIL"
        text = finding.text + (f"\nfix: {finding.fix}" if finding.fix else "")
        verdict = click.style(f"{finding.verdict:4}", fg=COLOURS[finding.verdict])
        click.echo(f"{verdict}  {name:9} " + text.replace("\n", "\n" + " " * 16))


@click.command()
@click.argument("line_toml", metavar="[LINE.toml]", type=FILE, required=False)
@click.option("--fire", is_flag=True, help="Open each valve in turn, briefly. Keep hands and eyes clear.")
@click.option("--jumper", nargs=2, metavar="OUT IN", help="Switch pin OUT, and read it through a wire to pin IN.")
def doctor(line_toml: Path | None, fire: bool, jumper: tuple[str, str] | None) -> None:
    """Check this machine and, if LINE.toml is given, all that its line needs. No pin is switched on unless asked."""
    report, settings = Checklist(), None
    try:
        settings = load_settings(line_toml) if line_toml else None
    except EdgesortError as error:
        if fire or jumper:  # without the settings, which level is off is not known
            raise
        unmeasured = re.search(r"(mm_per_px|speed_mm_s|mm_per_pulse): missing", str(error))
        report.show("settings", Finding("FAIL", str(error), "run `edgesort calibrate`" if unmeasured else None))
    real = bool(settings and settings.real_pins)
    if fire and not real:
        raise click.UsageError("--fire needs a LINE.toml with real pins")
    report.check("board", machine.check_board())
    report.check("disk", machine.check_disk())
    report.check("priority", machine.check_priority(needed=real))
    report.check("TensorRT", machine.check_tensorrt(settings.product.backend if settings else "auto"))
    if settings and line_toml:
        _check_line(report, settings, line_toml)
    with ending_safely():
        pins_work = report.check("pins", pins.check_header(needed=real))
        if settings and real and pins_work and report.check("pins", pins.check_outputs(settings)):
            if settings.belt.encoder:
                report.check("encoder", pins.check_encoder(settings.belt.encoder, settings.belt.speed_mm_s))
            if fire:
                fire_nozzles(settings, list_nozzles(settings), click.echo)
        if jumper:
            report.check("jumper", pins.check_jumper(*jumper, settings))
    if report.failures:
        raise click.ClickException(f"{report.failures} of these checks failed")


def _check_line(report: Checklist, settings: LineSettings, path: Path) -> None:
    sources: list[Source] = []

    def opened(camera: Camera) -> Iterator[Finding]:
        sources.append(stack.enter_context(closing(open_source(camera, path.parent, settings.belt.speed_mm_s))))
        yield from parts.check_camera(camera, sources[-1], steady=not settings.belt.encoder)

    with ExitStack() as stack:
        pack_runs = report.check("pack", parts.check_pack(settings, path.parent))
        for name, camera in zip(("camera", "camera 2"), settings.cameras, strict=False):
            report.check(name, opened(camera))
        if pack_runs and len(sources) == len(settings.cameras):
            report.check("line", parts.check_line(settings, path, sources))
    if settings.mqtt:
        report.check("broker", parts.check_broker(settings.mqtt, path.parent))
