"""`edgesort fleet collect`, `gaps` and `lots`."""

import signal
import socket
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import get_args

import click

from edge.cli import FILE
from edge.control.actions import Resend
from edge.control.answer import printable
from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.journal.home import JOURNAL, Role, unit_folder
from edge.journal.lots import CSV_HEADING, Lot, csv_text, lot_rows
from edge.journal.store import read_lots
from edge.mqtt.endpoint import Endpoint
from edge.strict import read_toml, validated
from edge.unit_settings import UnitSettings, Web

from .collector import Collector
from .commanding import insist, open_sender
from .database import Database
from .options import broker_options, checked_name, key_option
from .sender import FIRST_REPLY_S

database_argument = click.argument("where", metavar="[DATABASE]", default="fleet.db", envvar="EDGESORT_DATABASE")


@click.command()
@broker_options
@database_argument
@click.option("--share", metavar="GROUP", callback=checked_name, help="Share the load with this group's collectors.")
@click.option("--name", default=socket.gethostname, help="By which the broker knows it. Default: the host's name.")
@click.option("--page", "page_port", type=click.IntRange(0, 65535), metavar="PORT", help="Show the fleet on a page.")
@click.option("--page-host", default="127.0.0.1", show_default=True, help="On any other address it needs its token.")
def collect(
    endpoint: Endpoint, where: str, share: str | None, name: str, page_port: int | None, page_host: str
) -> None:
    """Store items, lots and alarms, each once, in a SQLite file (fleet.db) or at a postgresql:// URL."""
    with closing(Database(where, create=True)) as database, ExitStack() as stack:
        if page_port is not None:
            from .page import serve_page

            serve_page(endpoint, validated(Web, {"host": page_host, "port": page_port}, "--page-host"), stack)
        collector = Collector(endpoint, database, name, share)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: collector.stopping.set())
        click.echo(f"collecting from {endpoint} into {database.name}")
        collector.run()
    click.echo(f"stored {collector.new} items, and dropped {collector.repeated} duplicates")


@click.command()
@broker_options
@key_option
@database_argument
@click.option("--resend", is_flag=True, help="Ask each unit to send its journal again from its first gap on.")
def gaps(endpoint: Endpoint, key: Path, where: str, resend: bool) -> None:
    """List the runs of items that units numbered and DATABASE lacks."""
    with closing(Database(where)) as database:
        found = database.gaps()
    for gap in found:
        click.echo(
            printable(f"{gap.site}/{gap.unit}: {gap.items} items from number {gap.seq} of journal {gap.journal}")
        )
    if not found:
        return click.echo("no gaps")
    if not resend:
        raise EdgesortError(f"{sum(gap.items for gap in found)} items are missing; --resend asks the units for them")
    replies = {}
    with open_sender(endpoint, key, [f"{gap.site}/{gap.unit}" for gap in found]) as sender:
        for gap in {gap[:3]: gap for gap in reversed(found)}.values():
            action = Resend(do="resend", journal=gap.journal[:64], seq=gap.seq)
            for place, reply in sender.send([(gap.site, gap.unit)], action, FIRST_REPLY_S).items():
                if place not in replies or reply["outcome"] != "done":
                    replies[place] = reply
    insist(replies)


@click.command()
@click.argument("where", metavar="DATABASE|SETTINGS.toml")
@click.argument("out", metavar="LOTS.csv", type=FILE)
def lots(where: str, out: Path) -> None:
    """Export lot totals from a collector's database or, on a unit, from the journal of its settings file."""
    if out.suffix.lower() != ".csv":
        raise click.UsageError("the name of the file to write must end in .csv")
    if where.lower().endswith(".toml"):
        count = _write_lots(_own_lots(Path(where)), out)
    else:
        with closing(Database(where)) as database:
            count = _write_lots(database.lots(), out)
    click.echo(f"wrote {count} lot{'s' * (count != 1)} to {out}")


def _write_lots(found: Iterable[tuple[str, str, Lot]], out: Path) -> int:
    """One at a time, since years of them would fill the memory. Returns how many."""
    count = 0

    def parts() -> Iterator[bytes]:
        nonlocal count
        yield csv_text([["site", "unit", *CSV_HEADING]]).encode("utf-8-sig")
        for site, unit, lot in found:
            count += 1
            yield csv_text([site, unit, *row] for row in lot_rows(lot)).encode()

    write_atomically(out, parts())
    return count


def _own_lots(path: Path) -> list[tuple[str, str, Lot]]:
    names = {key: value for key, value in read_toml(path).items() if key in ("site", "unit")}
    settings = validated(UnitSettings, names, path)
    journals = [unit_folder(settings, role) / JOURNAL for role in get_args(Role)]
    if not any(journal.exists() for journal in journals):
        raise EdgesortError(f"{journals[0]}: no journal; set STATE_DIRECTORY as it is for the unit")
    try:
        return [(settings.site, settings.unit, lot) for each in journals if each.exists() for lot in read_lots(each)]
    except (sqlite3.Error, ValueError) as error:
        raise EdgesortError(f"{journals[0].parents[1]}: its journal can't be read: {error}") from error
