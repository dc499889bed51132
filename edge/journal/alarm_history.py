"""Each alarm from when it was raised until it cleared, and whether anyone has seen it."""

import secrets
import time
from collections.abc import Iterable
from typing import Any

from typing_extensions import NotRequired, TypedDict

from ..clock import utc_text
from ..errors import Cause, EdgesortError
from .events import Alarm

KEPT_ALARMS = 1000
CAUSE_KEYS = ("message", "cause_code", "values")


class PastAlarm(TypedDict):
    id: str
    code: str
    message: str  # the latest cause or, if it was ever a fault, the latest cause of that
    cause_code: NotRequired[str]
    values: NotRequired[dict[str, str | float]]
    fault: bool  # at any time
    raised: str
    cleared: str | None
    acknowledged: str | None


class AlarmHistory:
    """Entries are replaced and never changed, so they can be handed out."""

    def __init__(self) -> None:
        self.entries: dict[str, PastAlarm] = {}  # by id, oldest first
        self.unsaved: dict[str, PastAlarm] = {}
        self._standing: dict[str, PastAlarm] = {}  # by code

    def restore(self, stored: Iterable[PastAlarm]) -> None:
        """Those that stood when an earlier run ended are over."""
        self.entries, self.unsaved = {each["id"]: each for each in stored} | self.entries, dict(self.entries)
        for entry in list(self.entries.values()):
            if not entry["cleared"] and entry is not self._standing.get(entry["code"]):
                self._put({**entry, "cleared": utc_text(time.time())})

    def add(self, alarm: Alarm) -> None:
        code, said = alarm["code"], dict(alarm)
        cause = {key: said[key] for key in CAUSE_KEYS if key in said}
        entry: Any = self._standing.get(code)
        if entry and not alarm["active"]:
            self._put(entry | {"cleared": alarm["time"]})
        elif entry and alarm["fault"] >= entry["fault"]:
            worse = {"fault": True, "acknowledged": None} if alarm["fault"] > entry["fault"] else {}
            kept: Any = {key: value for key, value in entry.items() if key not in CAUSE_KEYS}
            self._put(kept | cause | worse)
        elif not entry and alarm["active"]:
            entry = {"id": secrets.token_hex(8), "code": code, "fault": alarm["fault"], "raised": alarm["time"]}
            self._put(entry | cause | {"cleared": None, "acknowledged": None})

    def acknowledge(self, alarm_id: str | None) -> None:
        """With None, all of them."""
        if alarm_id and alarm_id not in self.entries:
            raise EdgesortError(Cause("no_alarm", "there is no such alarm"))
        for entry in [self.entries[alarm_id]] if alarm_id else list(self.entries.values()):
            if not entry["acknowledged"]:
                self._put({**entry, "acknowledged": utc_text(time.time())})

    def end(self) -> None:
        for entry in list(self._standing.values()):
            self._put({**entry, "cleared": utc_text(time.time())})

    def _put(self, entry: PastAlarm) -> None:
        self.entries[entry["id"]] = self.unsaved[entry["id"]] = entry
        if not entry["cleared"]:
            self._standing[entry["code"]] = entry
        elif (standing := self._standing.get(entry["code"])) and standing["id"] == entry["id"]:
            del self._standing[entry["code"]]
        if len(self.entries) > KEPT_ALARMS:
            oldest = next(key for key, each in self.entries.items() if each["cleared"])
            del self.entries[oldest]
            self.unsaved.pop(oldest, None)
