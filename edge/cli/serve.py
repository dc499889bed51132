"""`edgesort serve`."""

import signal
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import click

from ..capture.live import LiveCamera
from ..control.station_unit import StationUnit
from ..service import reserve, watch_station
from ..station.settings import StationSettings
from ..station.stand import Stand
from ..strict import read_toml, validated
from ..unit_settings import Web
from ..web.server import Server
from ..web.station_page import StationPage
from . import FILE
from .units import start_unit


@click.command()
@click.argument("unit_toml", metavar="[UNIT.toml]", required=False, type=FILE)
@click.option("--host", help="0.0.0.0 lets phones in, with a token. Default: the file's, or loopback.")
@click.option("--port", type=int, help="Default: the file's, or 8080.")
def serve(unit_toml: Path | None, **flags: object) -> None:
    """Grade by hand from a phone or a screen, until Ctrl-C. With no UNIT.toml, every bundled pack is offered."""
    settings = validated(StationSettings, read_toml(unit_toml), unit_toml) if unit_toml else StationSettings()
    given = {name: value for name, value in flags.items() if value is not None}
    web = validated(Web, settings.web.model_dump() | given, "the options")
    reserve(settings, unit_toml)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        folder = unit_toml.parent if unit_toml else Path()
        unit = start_unit(stack.enter_context(closing(StationUnit(settings, folder))), folder)
        stand = None
        unit.on_state("running")
        if settings.camera:
            camera = stack.enter_context(closing(LiveCamera(settings.camera)))
            stand = stack.enter_context(closing(Stand(unit.station, camera)))
        server = Server(web, StationPage(unit, stand), unit.station.home)
        stack.enter_context(closing(server)).announce()
        watch_station(unit, unit.station, web.host, server.port)
