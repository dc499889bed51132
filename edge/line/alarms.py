"""Alarms that stand for as long as their cause is reported, and a little longer."""

import math
import re
from collections.abc import Callable

from ..clock import Clock, utc_text
from ..journal.events import Alarm, alarm_of

HOLD_S = 2.0  # so that a fault that comes and goes does not rattle the feeder
NEW_CAUSE_S = 1.0  # the least time before listeners hear that a standing alarm has another cause
NEW_FIGURES_S = 60.0  # and that it has the same cause with other figures
MAX_CAUSES = 20  # of one alarm, after which any other is taken for a repeat


def kind_of(message: str) -> str:
    """A cause without its figures."""
    return re.sub(r"[-+]?\d[\d.,]*", "", message)


class Raised:
    """Picks out the alarms that are news: a new one, a warning that became a fault, or another kind of cause."""

    def __init__(self) -> None:
        self._kinds: dict[str, set[str]] = {}
        self._faults: set[str] = set()

    def knows(self, code: str, message: str) -> bool:
        kinds = self._kinds.get(code, ())
        return len(kinds) >= MAX_CAUSES or kind_of(message) in kinds

    def add(self, alarm: Alarm) -> bool:
        """Call with every alarm heard. Returns whether it is news."""
        code = alarm["code"]
        worse = alarm["fault"] and code not in self._faults
        self._faults = self._faults | {code} if alarm["fault"] else self._faults - {code}
        if not alarm["active"]:
            self._kinds.pop(code, None)
            return False
        known = self.knows(code, alarm["message"])
        self._kinds.setdefault(code, set()).add(kind_of(alarm["message"]))
        return worse or not known


class Alarms:
    def __init__(self, clock: Clock, tell: Callable[[Alarm], None]) -> None:
        self.active: dict[str, Alarm] = {}
        self._clock, self._tell = clock, tell
        self._until_s: dict[str, float] = {}
        self._fault_until_s: dict[str, float] = {}
        self._raised = Raised()
        self._told: dict[str, tuple[float, str]] = {}  # when listeners last heard of each, and what
        self._retell_s: dict[str, float] = {}

    @property
    def fault(self) -> bool:
        return bool(self._fault_until_s)

    def report(self, code: str, message: str, *, fault: bool = False, hold_s: float = HOLD_S) -> None:
        """A fault holds `ready` low. With `hold_s` infinite, the alarm stands until it is reported with less."""
        self._until_s[code] = self._clock.now_s() + hold_s
        if fault:
            self._fault_until_s[code] = self._until_s[code]
        elif self._fault_until_s.get(code) == math.inf:
            self._fault_until_s[code] = 0
        if code not in self.active or (fault and not self.active[code]["fault"]):
            self._change(code, message, active=True, fault=fault)
        elif message and message != self.active[code]["message"] and (fault or not self._holds_ready_low(code)):
            self._reword(code, message)

    def clear(self, code: str) -> None:
        if code in self.active:
            self.report(code, "", hold_s=0)

    def expire(self) -> None:
        if not self.active:
            return
        now_s = self._clock.now_s()
        self._fault_until_s = {code: until_s for code, until_s in self._fault_until_s.items() if until_s > now_s}
        for code, alarm in list(self.active.items()):
            if self._until_s[code] <= now_s:
                self._change(code, alarm["message"], active=False, fault=False)
            elif alarm["fault"] and code not in self._fault_until_s:
                self._change(code, alarm["message"], active=True, fault=False)
            elif self._retell_s.get(code, math.inf) <= now_s:
                self._change(code, alarm["message"], active=True, fault=alarm["fault"])

    def _holds_ready_low(self, code: str) -> bool:
        return self._fault_until_s.get(code, 0) > self._clock.now_s()

    def _reword(self, code: str, message: str) -> None:
        """`active` has the new words at once. Listeners hear them later, since figures may change with each frame."""
        standing = self.active[code]
        self.active = self.active | {code: alarm_of(standing["time"], code, message, True, standing["fault"])}
        told_s, told = self._told[code]
        wait_s = NEW_FIGURES_S if self._raised.knows(code, message) else NEW_CAUSE_S
        self._retell_s[code] = math.inf if message == told else told_s + wait_s

    def _change(self, code: str, message: str, *, active: bool, fault: bool) -> None:
        time = utc_text(self._clock.epoch_s(self._clock.now_s()))
        alarm = alarm_of(time, code, message, active, fault)
        # Replaced, not changed, so that other threads can read it.
        self.active = {key: each for key, each in (self.active | {code: alarm}).items() if each["active"]}
        self._raised.add(alarm)
        self._told[code], self._retell_s[code] = (self._clock.now_s(), message), math.inf
        self._tell(alarm)
