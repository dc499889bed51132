"""What commands have changed on a line, kept so that it holds after a restart."""

import threading
from pathlib import Path
from typing import Annotated, Any

import tomli_w
from pydantic import Field

from ..errors import EdgesortError
from ..files import write_atomically
from ..recipes import Product
from ..strict import Table, read_toml, validated

FORMAT = 2


class Overrides(Table):
    """`written_*` is what the settings file said at the time. An edit there since is the later word."""

    format: int = FORMAT
    written_pack: str
    pack: str
    previous_pack: str | None = None
    written_min_score: float | None = None
    min_scores: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}  # by the name of the pack that each was set for
    paused: bool = False
    unanswered: str | None = None  # the id of a command whose pack is on its way or on trial


class OverrideFile:
    def __init__(self, path: Path | None, written: Product, folder: Path) -> None:
        """Packs are named relative to `folder`."""
        self._path, self._lock = path, threading.Lock()
        self.now = Overrides(written_pack=written.pack, pack=written.pack, written_min_score=written.min_score)
        if not (path and path.exists()):
            return
        try:
            saved = validated(Overrides, _upgraded(read_toml(path), folder), path)
            if saved.format != FORMAT:
                raise EdgesortError(f"{path}: format {saved.format} is not this release's {FORMAT}")
        except EdgesortError as error:
            raise EdgesortError(f"{error}; remove it to sort by the settings file alone") from error
        held = {"paused", "unanswered"}
        if saved.written_pack == written.pack:
            held |= {"pack", "previous_pack"}
            held |= {"min_scores"} if saved.written_min_score == written.min_score else set()
        self.now = self.now.model_copy(update=saved.model_dump(include=held))
        if self.now != saved:
            self.save()

    def save(self, **changes: Any) -> None:
        """Changes nothing if the disk fails."""
        with self._lock:
            chosen = self.now.model_copy(update=changes)
            if self._path:
                write_atomically(self._path, tomli_w.dumps(chosen.model_dump(exclude_none=True)).encode())
            self.now = chosen


def _upgraded(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Format 1 had one threshold, which goes to the pack that was in use."""
    if values.get("format") != 1:
        return values
    min_score = values.pop("min_score", None)
    if min_score not in (None, values.get("written_min_score")):
        values["min_scores"] = {(folder / Path(str(values.get("pack"))).expanduser()).resolve().name: min_score}
    return values | {"format": FORMAT}
