"""`edgesort fleet`."""

import click

from edge.cli import LazyGroup

COMMANDS = {
    "keys": ("commanding:keys", "Make the key that signs commands."),
    "units": ("watching:units", "Show a live table of units."),
    "watch": ("watching:watch", "Print what units publish."),
    "send": ("commanding:send", "Send a command."),
    "pack": ("commanding:pack", "Make a pack's archive, for units to fetch."),
    "rollout": ("commanding:rollout", "Roll a pack out to a canary, and then to the rest."),
    "collect": ("collecting:collect", "Store items, lots and alarms in a database."),
    "gaps": ("collecting:gaps", "List the items that a database lacks, and ask for them again."),
    "lots": ("collecting:lots", "Export lot totals as CSV."),
    "schemas": ("watching:schemas", "Write the messages' JSON Schemas."),
}


@click.group(cls=LazyGroup, table={name: (f"{__package__}.{at}", text) for name, (at, text) in COMMANDS.items()})
def fleet() -> None:
    """Watch, command and update units through their MQTT broker, and collect their results."""
