"""The files that a run is asked to write. The line never waits for them."""

from collections.abc import Callable
from pathlib import Path

from pydantic_core import to_json

from ..background import Background
from ..capture.recording import Recorder
from ..clock import Clock, VirtualClock
from ..errors import EdgesortError
from ..hardware.switchboard import pulses_csv
from ..journal.events import Alarm, ItemRecord, Listener
from ..sorting.valves import Pulse
from .alarms import Raised
from .feed import CameraRig
from .item_file import ItemFile, append, ending

MAX_UNWRITTEN_BATCHES = 10_000
MAX_UNWRITTEN_FRAMES = 16
UNPACED_PULSES = 500  # in one write


class Logs(Listener):
    def __init__(
        self, items: Path | None, pulses: Path | None, alarms: Path | None, settings: Path, clock: Clock
    ) -> None:
        """Checks that the files can be written, but leaves what they hold until `start`."""
        self._items, self._pulses, self._alarms = items, pulses, alarms
        self._clock, self._raised = clock, Raised()
        self._unpaced = isinstance(clock, VirtualClock)
        self._unwritten: list[Pulse] = []
        self._writers: dict[Path, Background] = {}
        paths = [path for path in (items, pulses, alarms) if path]
        if len({path.resolve() for path in [settings, *paths]}) <= len(paths):
            raise EdgesortError("--items, --pulses, --alarms and the settings must be different files")
        for path in paths:
            append(path, b"")
            self._writer(path, MAX_UNWRITTEN_BATCHES)
        self._item_file = ItemFile(items, self._writers[items], willed=not self._unpaced) if items else None
        self.will = self._item_file.will if self._item_file else None

    @property
    def writers(self) -> list[Background]:
        return list(self._writers.values())

    def record(self, folder: Path, rigs: list[CameraRig], *, jpeg: bool) -> Recorder:
        """Returns the first camera's recorder, which also takes the encoder's samples."""
        recorders = []
        for rig, each in zip(rigs, (folder, folder / "second"), strict=False):
            recorders.append(Recorder(each, rig.source.period_s, self._writer(each, MAX_UNWRITTEN_FRAMES), jpeg=jpeg))
            rig.viewer.on_use = recorders[-1].frame
        return recorders[0]

    def refuse_to_replace_live_items(self) -> None:
        """Call it before a replay."""
        if self._item_file and self._item_file.holds_live_items():
            raise EdgesortError(f"{self._items} holds a live line's items; give this replay another file")

    def start(self, *, keep: bool) -> None:
        """With `keep`, this run's records follow those of earlier runs."""
        for path, heading in ((self._items, ""), (self._alarms, ""), (self._pulses, "pin,on_s,off_s\n")):
            if path and keep and (last := ending(path)):
                append(path, b"" if last.endswith(b"\n") else b"\n")  # a power cut can leave half a line
            elif path:
                path.write_text(heading)

    def on_decided(self, records: list[ItemRecord]) -> None:
        if self._item_file:
            self._item_file.decided(records)

    def on_items(self, records: list[ItemRecord]) -> None:
        if self._item_file:
            self._item_file.settled(records)

    def on_pulses(self, pulses: list[Pulse]) -> None:
        self._unwritten += pulses
        if not self._unpaced or len(self._unwritten) >= UNPACED_PULSES:
            self._write_pulses()

    def on_alarm(self, alarm: Alarm) -> None:
        if self._raised.add(alarm):
            at_s = round(self._clock.now_s(), 6)
            entry = {"code": alarm["code"], "cause": alarm["message"], "fault": alarm["fault"], "at_s": at_s}
            self._log(self._alarms, lambda: to_json(entry | {"time": alarm["time"]}) + b"\n")

    def close(self) -> None:
        self._write_pulses()
        for writer in self.writers:
            writer.close()
        if self._item_file:
            self._item_file.close()

    def _write_pulses(self) -> None:
        if pulses := self._unwritten:
            self._unwritten = []
            self._log(self._pulses, lambda: pulses_csv(pulses).encode())

    def _writer(self, path: Path, limit: int) -> Background:
        self._writers[path] = Background(str(path), limit, wait=self._unpaced)
        return self._writers[path]

    def _log(self, path: Path | None, text: Callable[[], bytes]) -> None:
        if path:
            self._writers[path].do(lambda: append(path, text()))
