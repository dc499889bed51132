"""Options that several recipes take."""

import click

from edge.packs.pack import ItemSize
from edge.strict import validated


def _item_size(_context: click.Context, _option: click.Parameter, lengths: tuple[float, ...] | None) -> ItemSize | None:
    if not lengths:
        return None
    return validated(ItemSize, dict(zip(ItemSize.model_fields, lengths, strict=True)), "--length-mm")


length_option = click.option(
    "--length-mm",
    "item",
    type=(float, float),
    metavar="MIN MAX",
    callback=_item_size,
    help="The items' range of lengths.",
)
