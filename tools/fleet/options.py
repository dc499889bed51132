"""The options that the fleet's subcommands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from edge.cli import FILE
from edge.mqtt.endpoint import Endpoint
from edge.strict import Table, read_toml, validated
from edge.unit_settings import Mqtt, topic_name

key_option = click.option("--key", type=FILE, default="fleet.key", show_default=True, help="The key that signs.")


class Broker(Table):
    mqtt: Mqtt


def broker_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command an `endpoint`."""

    @click.option(
        "--broker", type=FILE, envvar="EDGESORT_BROKER", show_envvar=True, help="A file with an [mqtt] table."
    )
    @click.option("--host", help="The broker's host. Default: the file's, or localhost.")
    @click.option("--port", type=int, help="Its port.")
    @wraps(command)
    def with_endpoint(broker: Path | None, host: str | None, port: int | None, **others: Any) -> None:
        table = read_toml(broker).get("mqtt") if broker else {"host": "localhost"}
        if isinstance(table, dict):
            table |= {key: value for key, value in (("host", host), ("port", port)) if value is not None}
        settings = validated(Broker, {} if table is None else {"mqtt": table}, broker or "--host and --port")
        command(endpoint=Endpoint(settings.mqtt, broker.parent if broker else Path()), **others)

    return with_endpoint


def checked_name(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    try:
        return name if name is None else topic_name(name)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
