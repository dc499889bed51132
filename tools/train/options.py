"""Options that several recipes take."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from edge.packs.pack import ItemSize
from edge.strict import validated


def _item_size(_context: click.Context, _option: click.Parameter, lengths: tuple[float, ...] | None) -> ItemSize | None:
    if not lengths:
        return None
    return validated(ItemSize, dict(zip(ItemSize.model_fields, lengths, strict=True)), "--length-mm")


def with_options(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


PATH = click.Path(path_type=Path)
DATA_AND_OUT = (
    click.argument("data", type=PATH),
    click.option("--out", required=True, type=PATH, help="The pack's folder."),
)
BACKBONE_PX = click.IntRange(32, 1024)
OTHERS = click.option(
    "--others", multiple=True, type=PATH, metavar="DIR", help="Pictures of what is not the product, to be refused."
)
SEED = click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True)
LENGTH_MM = click.option(
    "--length-mm",
    "item",
    type=(float, float),
    metavar="MIN MAX",
    callback=_item_size,
    help="The items' range of lengths.",
)
