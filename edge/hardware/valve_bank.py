"""Valves on a chain of shift registers over SPI. docs/wiring.md draws the circuit.

A register keeps its outputs when the program dies or the board hangs, and so may the enable pin. So the outputs are
enabled through a one-shot, which each write starts afresh and which switches them off when writes stop.
"""

import fcntl
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

import gpiod
from gpiod.line import Bias, Direction, Value
from periphery import SPI

from ..errors import EdgesortError
from .actuator import Actuator, Wiring
from .drivers import GPIOD
from .lines import claim, find_line
from .pins import open_output

MAX_CHIPS = 32
MARK = b"\xa6"  # sent first, so it is pushed right through the chain and comes back last
TRIES = 3  # a spoilt write is put right sooner than a valve can move
HOLD_S = 0.025, 0.1  # the limits on the one-shot's time


class ValveBank(Actuator):
    refresh_s = 0.01

    @staticmethod
    def check(wiring: Wiring) -> None:
        if not wiring.options.get("bank"):
            raise ValueError("gpio.bank: missing; add that table, with the bank's device, enable and sense")
        for valve in wiring.valves:
            if not (match := re.fullmatch("OUT([1-9][0-9]*)", valve.pin.upper())) or int(match[1]) > 8 * MAX_CHIPS:
                raise ValueError(f"ejector: pin {valve.pin} is not on the bank; write OUT1 to OUT{8 * MAX_CHIPS}")
            if valve.active_low:
                raise ValueError("ejector: a bank can't be active_low, since a valve would then open after a crash")

    def __init__(self, wiring: Wiring) -> None:
        """Counts the chips, and proves that the outputs go off both when told to and by themselves."""
        bank = wiring.options["bank"]
        self._masks = [1 << int(valve.pin[3:]) - 1 for valve in wiring.valves]
        self._open, self._device = 0, bank["device"]
        with ExitStack() as stack:
            self._enable = stack.enter_context(open_output(GPIOD, bank["enable"]))
            self._sense_offset = (line := find_line(bank["sense"])).offset
            listening = gpiod.LineSettings(direction=Direction.INPUT, bias=Bias.PULL_UP)
            self._sense = stack.enter_context(claim(bank["sense"], [line], listening))
            self._bus = stack.enter_context(closing(self._open_bus(bank["clock_mhz"] * 1e6)))
            self._chips = self._count_chips()
            self.lead_s = 8 * (self._chips + 1) / (bank["clock_mhz"] * 1e6)
            self._prove_enable()
            self._claimed = stack.pop_all()

    def switch(self, changes: Sequence[tuple[int, bool]]) -> None:
        for index, on in changes:
            self._open = self._open | self._masks[index] if on else self._open & ~self._masks[index]
        for _ in range(TRIES):
            if (whole := self._write()) and self._enabled():
                return
        raise self._fault(
            "its outputs are not enabled; check the one-shot, and the enable and sense wires"
            if whole
            else "what is sent does not come back; check its power and its cables"
        )

    def close(self) -> None:
        with self._claimed:
            self._enable.off()
            self._open = 0
            with suppress(OSError):
                self._write()

    def _open_bus(self, clock_hz: float) -> SPI:
        try:
            bus = SPI(self._device, 0, clock_hz)
        except OSError as error:
            raise self._fault(f"{error.strerror}; switch SPI on, and run systemd/install.sh for access") from error
        try:
            fcntl.flock(bus.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            bus.close()
            raise self._fault("in use by another line; give each bank a bus of its own") from None
        return bus

    def _count_chips(self) -> int:
        """Leaves every register empty, whatever it woke up with."""
        zeros = bytes(2 * MAX_CHIPS)
        back = bytes(self._bus.transfer(zeros + MARK + zeros))[len(zeros) :]
        if back.strip(b"\0") != MARK or not (chips := back.index(MARK)):
            raise self._fault("it does not answer; check its power and its cables, or lower gpio.bank.clock_mhz")
        if (needed := max(self._masks, default=0).bit_length()) > 8 * chips:
            raise self._fault(f"the settings use OUT{needed}, but its {chips} chips end at OUT{8 * chips}")
        return chips

    def _prove_enable(self) -> None:
        """The clock is read so that a good circuit passes however late this process wakes."""
        if self._enabled():
            raise self._fault("its outputs are on while gpio.bank.enable is low; check the enable and sense wires")
        self._enable.on()
        before_s = time.monotonic()
        self.switch([])
        until_s, (least_s, most_s) = time.monotonic() + HOLD_S[1], HOLD_S
        while True:
            overdue = time.monotonic() > until_s
            if not self._enabled():
                break
            if overdue:
                raise self._fault(
                    f"its outputs stay on for over {1000 * most_s:g} ms without a write, so a crash would leave valves "
                    "open; enable them through the one-shot in docs/wiring.md"
                )
            time.sleep(0.001)
        if time.monotonic() - before_s < least_s:
            raise self._fault(f"its one-shot lasts under {1000 * least_s:g} ms, which would cut pulses; lengthen it")

    def _write(self) -> bool:
        return self._bus.transfer(MARK + self._open.to_bytes(self._chips, "big"))[-1:] == MARK

    def _enabled(self) -> bool:
        return self._sense.get_value(self._sense_offset) is Value.INACTIVE  # G is active low

    def _fault(self, problem: str) -> EdgesortError:
        return EdgesortError(f"the valve bank on {self._device}: {problem}")
