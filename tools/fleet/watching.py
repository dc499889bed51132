"""`edgesort fleet units`, `watch` and `schemas`."""

import json
from contextlib import closing, suppress
from pathlib import Path

import click
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from edge.cli import FOLDER
from edge.control.answer import printable
from edge.journal.messages import topic
from edge.mqtt.endpoint import Endpoint

from .feed import Subscription
from .options import broker_options, checked_name
from .roster import TOPICS, Roster
from .schemas import TYPES, json_schema

REDRAW_S = 1.0
PIPE_COLUMNS = 10_000


@click.command()
@broker_options
@click.option("--once", is_flag=True, help="Print the table and end, as when it is piped.")
def units(endpoint: Endpoint, once: bool) -> None:
    """Show every unit that the broker knows, those in trouble first."""
    console = Console(markup=False, highlight=False, emoji=False)
    with closing(Subscription(endpoint, TOPICS)) as feed:
        roster = Roster(feed)
        if not console.is_terminal:
            console.width = PIPE_COLUMNS
        if once or not console.is_terminal:
            roster.await_figures()
            return console.print(roster.headline(), roster.table())
        with suppress(KeyboardInterrupt), Live(console=console, auto_refresh=False) as live:
            while True:
                live.update(Group(Text(feed.link.problem or roster.headline()), roster.table()), refresh=True)
                roster.listen(REDRAW_S)


@click.command()
@broker_options
@click.option("--site", callback=checked_name, help="Only this site.")
@click.option("--unit", callback=checked_name, help="Only units of this name.")
@click.option("--kind", "kinds", multiple=True, type=click.Choice([kind for kind in TYPES if kind != "command-text"]))
@click.option("--count", type=click.IntRange(1), help="End after so many messages.")
def watch(endpoint: Endpoint, site: str | None, unit: str | None, kinds: tuple[str, ...], count: int | None) -> None:
    """Print each message on a line, after its topic."""
    topics = [(topic(site or "+", unit or "+", kind), 0) for kind in kinds or ["+"]]
    with closing(Subscription(endpoint, topics)) as feed, suppress(KeyboardInterrupt):
        while count != 0:
            for _, message in feed.take(1, most=1):
                click.echo(printable(f"{message.topic} {message.payload.decode(errors='replace')}"))
                count = count and count - 1


@click.command()
@click.argument("folder", type=FOLDER)
def schemas(folder: Path) -> None:
    """Write a JSON Schema for each topic into FOLDER."""
    folder.mkdir(parents=True, exist_ok=True)
    for kind in TYPES:
        (folder / f"{kind}.schema.json").write_text(json.dumps(json_schema(kind), indent=2) + "\n")
