"""The file of `--items`: in the order of decision, although an item's outcome is known only at the nozzles."""

import json
import os
import tempfile
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic_core import to_json

from ..background import Background
from ..hardware.will import Will
from ..journal.events import ItemRecord

END_BYTES = 8192  # holds a few records


@dataclass
class HeldItems:
    number: int
    records: list[ItemRecord]
    waiting: int


class ItemFile:
    """Records that are held back are also in `will`, so a kill does not lose them."""

    def __init__(self, path: Path, writer: Background, *, willed: bool) -> None:
        """Only a pulse process carries a will out, so without one leave `willed` off."""
        self._path, self._writer, self._is_willed = path, writer, willed
        self._shared = tempfile.TemporaryFile()  # noqa: SIM115
        self.will = Will(path.absolute(), self._shared.fileno())
        self._held: deque[HeldItems] = deque()
        self._places: dict[str, tuple[HeldItems, int]] = {}  # of the items that wait, by id
        self._batches = 0
        self._willed: deque[tuple[int, int]] = deque()  # each batch's number and bytes, for the writer's thread alone

    def holds_live_items(self) -> bool:
        for text in ending(self._path).splitlines():
            with suppress(ValueError, TypeError):
                if "along_mm" in (record := json.loads(text)) and "id" in record and "replay" not in record:
                    return True
        return False

    def decided(self, records: list[ItemRecord]) -> None:
        self._batches += 1
        self._held.append(batch := HeldItems(self._batches, list(records), len(records)))
        self._places.update((record["id"], (batch, place)) for place, record in enumerate(records))
        if self._is_willed:
            self._writer.do(partial(self._add_to_will, batch.number, records))

    def settled(self, records: list[ItemRecord]) -> None:
        for record in records:
            if found := self._places.pop(record["id"], None):
                batch, place = found
                batch.records[place] = record
                batch.waiting -= 1
        self._release()

    def close(self) -> None:
        """Call it once the writer has ended."""
        self._shared.close()

    def _release(self) -> None:
        while self._held and not self._held[0].waiting:
            self._writer.do(partial(self._write, self._held.popleft()))

    def _add_to_will(self, number: int, records: list[ItemRecord]) -> None:
        with suppress(OSError):  # no room among the temporary files is no reason to stop a line
            self.will.change(add=(text := _lines(records)))
            self._willed.append((number, len(text)))

    def _write(self, batch: HeldItems) -> None:
        with suppress(OSError):
            while self._willed and self._willed[0][0] <= batch.number:
                self.will.change(drop=self._willed[0][1])
                self._willed.popleft()
        append(self._path, _lines(batch.records))


def _lines(records: list[ItemRecord]) -> bytes:
    """One call is much faster than one for each. Within a string, JSON would have escaped the quotes."""
    return to_json(records)[1:-1].replace(b'},{"id":', b'}\n{"id":') + b"\n"


def ending(path: Path) -> bytes:
    """Nothing, for a pipe or a terminal."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - END_BYTES))
        return file.read()


def append(path: Path, text: bytes) -> None:
    """Opened anew each time, so that the file can be rotated."""
    with path.open("ab") as file:
        file.write(text)
