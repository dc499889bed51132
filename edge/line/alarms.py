"""Alarms that stand for as long as their cause is reported, and a little longer."""

import math
from collections.abc import Callable

from ..clock import Clock, utc_text
from ..telemetry.events import Alarm

HOLD_S = 2.0  # so that a fault that comes and goes does not rattle the feeder


class Alarms:
    def __init__(self, clock: Clock, tell: Callable[[Alarm], None]) -> None:
        self.active: dict[str, Alarm] = {}
        self._clock, self._tell = clock, tell
        self._until_s: dict[str, float] = {}
        self._fault_until_s: dict[str, float] = {}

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

    def clear(self, code: str) -> None:
        if code in self.active:
            self.report(code, "", hold_s=0)

    def expire(self) -> None:
        now_s = self._clock.now_s()
        self._fault_until_s = {code: until_s for code, until_s in self._fault_until_s.items() if until_s > now_s}
        for code, alarm in list(self.active.items()):
            if self._until_s[code] <= now_s:
                self._change(code, alarm["message"], active=False, fault=False)
            elif alarm["fault"] and code not in self._fault_until_s:
                self._change(code, alarm["message"], active=True, fault=False)

    def _change(self, code: str, message: str, *, active: bool, fault: bool) -> None:
        time = utc_text(self._clock.epoch_s(self._clock.now_s()))
        alarm = Alarm(time=time, code=code, message=message, active=active, fault=fault)
        # Replaced, not changed, so that other threads can read it.
        self.active = {key: each for key, each in (self.active | {code: alarm}).items() if each["active"]}
        self._tell(alarm)
