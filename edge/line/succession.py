"""What a line's settings mean for a pack other than the one that they were written for."""

from dataclasses import replace

from ..errors import EdgesortError
from ..packs.pack import Pack
from ..settings import LineSettings
from ..sorting.geometry import Geometry
from .layout import DEFAULT_MIN_LENGTH_PX


def settings_for(pack: Pack, written_for: Pack, settings: LineSettings) -> LineSettings:
    """Refuses a pack with a label that nobody has given a route: it would ride on, whatever it is."""
    product = settings.product
    routed = [*written_for.labels, *product.optional_labels]
    if unrouted := [label for label in pack.labels if label not in routed]:
        raise EdgesortError(
            f"{pack.name}: the settings give no route for {', '.join(map(repr, unrouted))}; add each to "
            "product.optional_labels and, unless it is to ride on, to an ejector's takes, and restart"
        )
    # `product.item` corrects the sizes of the pack that it was written for, and of any that states the same or none.
    same_sizes = pack.manifest.item in (None, written_for.manifest.item)
    changes = {
        "min_score": product.min_score if pack.name == written_for.name else None,
        "item": product.item if same_sizes and product.item else pack.manifest.item,
    }
    return settings.model_copy(update={"product": product.model_copy(update=changes)})


def geometry_for(pack: Pack, settings: LineSettings, started: Geometry) -> Geometry:
    """The views stay as they were laid out at the start, so an item must still be whole in one."""
    if not (size := settings.product.item):
        return replace(started, min_length_mm=DEFAULT_MIN_LENGTH_PX * started.mm_per_px)
    if size.max_length_mm > started.max_length_mm:
        raise EdgesortError(
            f"{pack.name}: its items are longer than this line was started for; name it in a recipe and restart"
        )
    return replace(started, min_length_mm=size.min_length_mm, max_length_mm=size.max_length_mm)
