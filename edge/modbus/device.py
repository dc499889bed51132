"""Answering a PLC's reads and writes. A PLC may write on every scan, which must not overrule an operator."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.simulator import DataType, SimData, SimDevice

from ..control.line_unit import LineUnit
from ..errors import EdgesortError
from . import registers as r

log = logging.getLogger(__name__)

UNIT_ID = 1
READ_COILS, READ_DISCRETE, READ_HOLDING, READ_INPUT = 1, 2, 3, 4
WRITES_COILS, READS_HOLDING_TOO = (5, 15), (22, 23)
ANSWER_S = 0.4  # PLCs commonly give up after a second, so what takes longer is answered while it goes on
SCAN_S = 3  # the same value again within this time is no new request
RETRY_S = 5  # before a write that failed is tried again


class LineDevice:
    """All but `heartbeat` and `close` is for the server's thread."""

    def __init__(self, unit: LineUnit, writable: bool) -> None:
        self.heartbeat = 0
        self._unit, self._writable = unit, writable
        self._lot_number = [0, 0]
        self._recipe_refused = False
        self._pool = ThreadPoolExecutor(thread_name_prefix="modbus")
        self._jobs: dict[str, tuple[int, Future[bool]]] = {}  # the latest of each kind, and the value written
        self._written: dict[str, tuple[int, float]] = {}  # the latest value of each kind, and when
        self._failed_s: dict[str, float] = {}

    def sim_device(self) -> SimDevice:
        def block(count: int, bits: bool) -> list[SimData]:
            values: Any = [False if bits else 0] * count
            return [SimData(0, values=values, datatype=DataType.BITS if bits else DataType.REGISTERS)]

        coils, alarms = block(len(r.COILS), True), block(r.OTHER_ALARM + 1, True)
        holding, inputs = block(len(r.HOLDING_REGISTERS), False), block(r.INPUT_REGISTERS, False)
        return SimDevice(UNIT_ID, (coils, alarms, holding, inputs), action=self._access)

    def close(self) -> None:
        self._pool.shutdown()

    async def _access(
        self, function: int, _start: int, address: int, _count: int, words: list[int], values: Sequence[int] | None
    ) -> ExcCodes | None:
        """pymodbus calls this before it uses `words`. After a write it reads them back, and they must echo it."""
        if not values:
            fresh = self._read(function)
            words[: len(fresh)] = fresh
            return None
        if not self._writable:
            return ExcCodes.ILLEGAL_FUNCTION
        written = dict(enumerate(values, address))
        return await (self._write_coils if function in WRITES_COILS else self._write_holding)(written)

    def _read(self, function: int) -> list[int]:
        unit = self._unit
        if function == READ_INPUT:
            return r.input_registers(unit, self.heartbeat, self._writable, self._recipe_refused)
        if function == READ_DISCRETE:
            return r.alarm_words(unit)
        if function == READ_COILS:
            return [r.packed([unit.paused, unit.lot_name])]
        return [r.recipe_number(unit), *self._lot_number] if function in (READ_HOLDING, *READS_HOLDING_TOO) else []

    async def _write_coils(self, written: dict[int, int]) -> ExcCodes | None:
        if max(written) not in r.COILS:
            return ExcCodes.ILLEGAL_ADDRESS
        unit, refusal = self._unit, None
        if self._is_new("acknowledge", written.get(r.ACKNOWLEDGE)) and written[r.ACKNOWLEDGE]:
            unit.acknowledge()
        paused = written.get(r.PAUSE, unit.paused)
        if (self._is_new("pause", written.get(r.PAUSE)) or paused) and paused != unit.paused:
            refusal = await self._do("pause", paused, unit.pause if paused else unit.resume)
        if self._is_new("lot", written.get(r.LOT)) and (wanted := written[r.LOT]) != bool(lot := unit.lot):
            work = partial(unit.end_lot, lot["id"]) if lot else partial(unit.start_lot, self._lot_name())
            refusal = await self._do("lot", wanted, work) or refusal
        return refusal

    async def _write_holding(self, written: dict[int, int]) -> ExcCodes | None:
        unit, number = self._unit, written.get(r.RECIPE)
        if number is not None and number not in unit.recipe_numbers:
            return ExcCodes.ILLEGAL_VALUE
        self._lot_number = [written.get(r.LOT_NUMBER_HIGH + i, word) for i, word in enumerate(self._lot_number)]
        if number is None or not self._is_new("recipe", number):
            return None
        if self._unit.loading_recipe not in (None, unit.recipe_numbers[number]):
            self._written.pop("recipe", None)
            return ExcCodes.DEVICE_BUSY
        return await self._do("recipe", number, partial(self._choose, number))

    def _is_new(self, kind: str, value: int | None) -> bool:
        """A write that failed is new each time."""
        if value is None:
            return False
        before, at_s = self._written.get(kind, (None, 0))
        self._written[kind] = value, (now_s := time.monotonic())
        return value != before or now_s - at_s > SCAN_S or kind in self._failed_s

    def _choose(self, number: int) -> None:
        try:
            self._unit.choose_recipe(self._unit.recipe_numbers[number], "modbus")
        except EdgesortError:
            self._recipe_refused = True
            raise
        self._recipe_refused = False

    def _lot_name(self) -> str:
        number = self._lot_number[0] << 16 | self._lot_number[1]
        return str(number) if number else time.strftime("%Y-%m-%d %H:%M:%S")

    async def _do(self, kind: str, value: int, work: Callable[[], object]) -> ExcCodes | None:
        before, job = self._jobs.get(kind, (None, None))
        if value == before and job and not job.done():
            return None
        if value == before and time.monotonic() < self._failed_s.get(kind, -math.inf) + RETRY_S:
            return ExcCodes.DEVICE_FAILURE
        self._failed_s.pop(kind, None)
        self._jobs[kind] = value, (job := self._pool.submit(self._attempt, kind, work))
        await asyncio.wait([asyncio.wrap_future(job)], timeout=ANSWER_S)
        return ExcCodes.DEVICE_FAILURE if job.done() and not job.result() else None

    def _attempt(self, kind: str, work: Callable[[], object]) -> bool:
        try:
            work()
        except (EdgesortError, OSError) as error:
            log.warning("a PLC's write for the %s failed: %s", kind, error)
            self._failed_s[kind] = time.monotonic()
            return False
        return True
