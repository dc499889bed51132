"""`edgesort fleet keys`, `send`, `pack` and `rollout`."""

import base64
import binascii
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from edge.cli import FILE
from edge.control import actions
from edge.control.answer import printable
from edge.errors import EdgesortError
from edge.journal.messages import ReplyMessage
from edge.mqtt.endpoint import Endpoint
from edge.strict import validated

from .keys import make_key, public_text, read_key
from .options import broker_options, key_option
from .roster import GONE, Place
from .sender import Sender

# Each command's type, and the name of its one value.
SENDABLE: dict[str, tuple[Any, str | None]] = {
    "pause": (actions.Pause, None),
    "resume": (actions.Resume, None),
    "start-lot": (actions.StartLot, "name"),
    "end-lot": (actions.EndLot, "lot"),
    "min-score": (actions.SetMinScore, "min_score"),
    "recipe": (actions.ChooseRecipe, "name"),
    "snapshot": (actions.Snapshot, None),
    "switch-pack": (actions.SwitchPack, "pack"),
    "roll-back": (actions.RollBack, None),
}
wait_option = click.option(
    "--wait-s", type=click.IntRange(1), default=3600, show_default=True, help="For a unit that says it is working."
)
trial_option = click.option(
    "--trial-s", type=float, help=f"Seconds of sorting that a new pack must keep up for. Default: {actions.TRIAL_S}."
)


def open_sender(endpoint: Endpoint, key: Path, units: list[str]) -> "closing[Sender]":
    def tell(place: Place, reply: ReplyMessage) -> None:
        click.echo(printable(f"{'/'.join(place)}: {reply['outcome']}: {reply['message']}"))

    return closing(Sender(endpoint, read_key(key), units, tell))


def insist(replies: dict[Place, ReplyMessage], then: str = "") -> None:
    if failed := ["/".join(place) for place, reply in replies.items() if reply["outcome"] != "done"]:
        raise EdgesortError(printable(f"not done on {len(failed)} of {len(replies)}: {', '.join(failed)}{then}"))


def _action(kind: Any, do: str, **values: object) -> Any:
    return validated(kind, {"do": do} | {key: value for key, value in values.items() if value is not None}, do)


@click.command()
@click.argument("path", type=FILE, default="fleet.key")
def keys(path: Path) -> None:
    """Make a private key at PATH, unless there is one, and print the line that makes a unit trust it."""
    exists = path.exists()
    key = read_key(path) if exists else make_key(path)
    click.echo(f"{'Kept' if exists else 'Made'} {path}. Add this to each unit's [mqtt] table:", err=True)
    click.echo(f'command_keys = ["{public_text(key)}"]')


@click.command()
@broker_options
@key_option
@click.argument("units", metavar="SITE/UNIT")
@click.argument("do", metavar="COMMAND", type=click.Choice(list(SENDABLE)))
@click.argument("value", required=False)
@trial_option
@wait_option
def send(endpoint: Endpoint, key: Path, units: str, do: str, value: Any, trial_s: float | None, wait_s: int) -> None:
    """Send a command to SITE/UNIT, in which * stands for anything.

    COMMAND is pause, resume, start-lot NAME, end-lot [ID], recipe NAME, min-score NUMBER, snapshot,
    switch-pack PACK or roll-back. A snapshot is saved in this folder.
    """
    kind, field = SENDABLE[do]
    if (value is None) != (field is None) and kind is not actions.EndLot:
        raise click.UsageError(f"{do} takes {'one value' if field else 'no value'}")
    if trial_s is not None and kind is not actions.SwitchPack:
        raise click.UsageError("--trial-s is for switch-pack")
    value = click.FLOAT(value) if kind is actions.SetMinScore else value
    action = _action(kind, do, trial_s=trial_s, **({field: value} if field else {}))
    with open_sender(endpoint, key, [units]) as sender:
        replies = sender.send(sender.roster.matching([units]), action, wait_s)
    for place, reply in replies.items():
        if kind is actions.Snapshot and "jpeg" in reply:
            _save_snapshot(place, reply)
    insist(replies)


def _save_snapshot(place: Place, reply: ReplyMessage) -> None:
    name = "".join(char if char.isalnum() else "-" for char in "-".join(place))[:50]
    try:
        (path := Path(f"snapshot-{name}-{reply['id']}.jpg")).write_bytes(base64.b64decode(reply["jpeg"]))
    except (binascii.Error, ValueError) as error:
        raise EdgesortError(f"{name} sent a picture that is not base64") from error
    click.echo(f"saved {path}")


@click.command()
@click.argument("name", metavar="PACK")
@click.argument("archive", metavar="ARCHIVE.zip", type=FILE)
def pack(name: str, archive: Path) -> None:
    """Put a built pack into an archive, to be served over HTTP, and print the archive's SHA-256."""
    from edge.packs.pack import load_pack

    from .packing import write_archive

    if archive.suffix.lower() != ".zip":
        raise click.UsageError("the archive's name must end in .zip")
    click.echo(write_archive(load_pack(name), archive))


@click.command()
@broker_options
@key_option
@click.argument("url")
@click.argument("sha256")
@click.argument("units", metavar="SITE/UNIT...", nargs=-1, required=True)
@click.option("--canary", metavar="SITE/UNIT", help="Who goes first. Default: the first unit that is running.")
@trial_option
@wait_option
def rollout(
    endpoint: Endpoint,
    key: Path,
    url: str,
    sha256: str,
    units: tuple[str, ...],
    canary: str | None,
    trial_s: float | None,
    wait_s: int,
) -> None:
    """Have a canary fetch, build and try the archive at URL and, only if it keeps the pack, have the rest follow."""
    action = _action(actions.RollOut, "roll-out", url=url, sha256=sha256.lower(), trial_s=trial_s)
    with open_sender(endpoint, key, [*units, canary or units[0]]) as sender:
        places, known = sender.roster.matching(list(units)), sender.roster.units
        best = min(places, key=lambda place: (known[place].state in GONE, known[place].state != "running"))
        first = sender.roster.matching([canary]) if canary else [best]
        insist(sender.send(first, action, wait_s), "; no other unit was touched")
        insist(sender.send([place for place in places if place not in first], action, wait_s))
