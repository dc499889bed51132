"""`edgesort demo`."""

from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path

import click

from ..files import temporary_state
from ..journal.events import ItemRecord, Listener
from ..line.assemble import Options, open_line
from ..settings import LineSettings
from ..simulator.belt import DrawnBelt, DrawnCamera
from ..simulator.film import Film
from ..simulator.line import SPEED_MM_S, line_values
from ..simulator.outcome import blown_off
from ..sorting.valves import Pulse
from ..strict import validated
from . import FILE
from .run import conclude, sort

LEAD_S = 0.25  # of empty belt at each end


class Collected(Listener):
    def __init__(self) -> None:
        self.items: list[ItemRecord] = []
        self.pulses: list[Pulse] = []

    def on_items(self, records: list[ItemRecord]) -> None:
        self.items += records

    def on_pulses(self, pulses: list[Pulse]) -> None:
        self.pulses += pulses


@click.command()
@click.option("--seconds", type=click.FloatRange(1, 600), default=30, show_default=True, help="Of loaded belt.")
@click.option("--rate", type=click.IntRange(1, 500), default=100, show_default=True, help="Kernels a second.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--video", type=FILE, help="Save an annotated .mp4 or .avi.")
@click.option("--fast", is_flag=True, help="Run unpaced, on a virtual clock.")
def demo(seconds: float, rate: int, seed: int, video: Path | None, fast: bool) -> None:
    """Sort a simulated belt of drawn kernels, with mock pins, and a broker and the operator's screen on loopback."""
    click.echo("The kernels are drawn, not photographed, and the pins are mock pins.")

    def travel_mm(at_s: float) -> float:
        return at_s * SPEED_MM_S

    belt = DrawnBelt(round(seconds * rate), travel_mm(LEAD_S), travel_mm(LEAD_S + seconds), seed=seed)
    camera = DrawnCamera(belt, travel_mm, seconds + 2 * LEAD_S)
    values, collected, broker = line_values(), Collected(), None
    with ExitStack() as stack:
        state = stack.enter_context(temporary_state())
        if find_spec("amqtt"):
            from ..simulator.broker import HOST, DemoBroker

            broker = stack.enter_context(closing(DemoBroker()))
            values["mqtt"] = {"host": HOST, "port": broker.port}
            click.echo(f"To watch: mosquitto_sub -h {HOST} -p {broker.port} -t 'edgesort/#'")
        else:
            click.echo("Nothing is published: the demo's broker comes with the `demo` extra.")
        if not fast:
            values["web"] = {"port": 0}
        settings = validated(LineSettings, values, "demo")
        ejector = settings.ejector[0]
        film = Film(video, belt, ejector, camera.shape[0]) if video else None
        with open_line(settings, state / "demo.toml", Options(fast=fast), [camera]) as line:
            line.reporter.listeners.append(collected)
            stats, unit = sort(line)
    conclude(line, stats, unit)
    if broker:
        click.echo(f"MQTT: a subscriber received {len(broker.ids)} items")
    # Judge only the belt that reached the nozzles, in case Ctrl-C cut the run short.
    reached_mm = travel_mm(stats["running_s"]) - (ejector.distance_mm if stats["running_s"] < seconds else 0)
    outcomes = list(zip(belt.kernels, blown_off(belt, ejector, collected.pulses, travel_mm), strict=True))
    for title, defective in (("defects removed", True), ("good product lost", False)):
        blown = [hit for k, hit in outcomes if (k.label in ejector.takes) == defective and k.along_mm < reached_mm]
        click.echo(f"{title}: {sum(blown)} of {len(blown)} ({sum(blown) / max(1, len(blown)):.1%})")
    if film:
        film.write(collected.items, collected.pulses, travel_mm, stats["running_s"])
        click.echo(f"saved {video}")
