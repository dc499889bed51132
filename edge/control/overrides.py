"""What has been changed on a running line, kept so that it holds after a restart."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import tomli_w
from pydantic import Field

from ..errors import EdgesortError
from ..files import write_atomically
from ..recipes import Product
from ..strict import Table, read_toml, validated

FORMAT = 2
PRODUCT = ""  # the key of the recipe that `[product]` gives, whose name may follow its pack's


class PackOverride(Table):
    """For one recipe. `written_*` is what the settings file said at the time: an edit there since is the later word."""

    written_pack: str
    pack: str
    previous_pack: str | None = None
    written_min_score: float | None = None
    min_scores: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}  # by the name of the pack that each was set for

    def under(self, written: Product) -> "PackOverride":
        if self.written_pack != written.pack:
            return _as_written(written)
        if self.written_min_score != written.min_score:
            return self.model_copy(update={"written_min_score": written.min_score, "min_scores": {}})
        return self


class Overrides(Table):
    format: int = FORMAT
    paused: bool = False
    unanswered: str | None = None  # the id of a command whose pack is on its way or on trial
    recipe: str = PRODUCT
    packs: dict[str, PackOverride] = {}  # by recipe


class OverrideFile:
    """A save that the disk refuses changes nothing."""

    def __init__(self, path: Path | None, written: Mapping[str, Product], folder: Path) -> None:
        """`written` has each recipe's product. Packs are named relative to `folder`."""
        self._path, self._written, self._lock = path, written, threading.RLock()
        self.now = Overrides()
        if not (path and path.exists()):
            return
        try:
            saved = validated(Overrides, _upgraded(read_toml(path), folder), path)
            if saved.format != FORMAT:
                raise EdgesortError(f"{path}: format {saved.format} is not this release's {FORMAT}")
        except EdgesortError as error:
            raise EdgesortError(f"{error}; remove it to sort by the settings file alone") from error
        packs = {key: each.under(written[key]) for key, each in saved.packs.items() if key in written}
        self.now = saved.model_copy(update={"packs": packs})
        if self.now != saved:
            self.save()

    def of(self, recipe: str) -> PackOverride:
        return self.now.packs.get(recipe) or _as_written(self._written[recipe])

    def save(self, **changes: Any) -> None:
        with self._lock:
            overrides = self.now.model_copy(update=changes)
            if self._path:
                write_atomically(self._path, tomli_w.dumps(overrides.model_dump(exclude_none=True)).encode())
            self.now = overrides

    def save_for(self, recipe: str, changes: Mapping[str, Any], **others: Any) -> None:
        with self._lock:
            self.save(packs=self.now.packs | {recipe: self.of(recipe).model_copy(update=changes)}, **others)


def _as_written(written: Product) -> PackOverride:
    return PackOverride(written_pack=written.pack, pack=written.pack, written_min_score=written.min_score)


def _upgraded(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Format 1 had no recipes, and one threshold, which goes to the pack that was in use."""
    if values.get("format") != 1:
        return values
    pack = {key: values.pop(key) for key in PackOverride.model_fields if key in values}
    min_score = values.pop("min_score", None)
    if min_score not in (None, pack.get("written_min_score")):
        pack["min_scores"] = {(folder / Path(str(pack.get("pack"))).expanduser()).resolve().name: min_score}
    return values | {"format": FORMAT, "packs": {PRODUCT: pack}}
