"""A stand-in for python-periphery's SPI, with a valve bank on it, wired as in the manual to the fake gpiod's board.

The log plus `.bank` is JSON that describes the bank. Each latch is a row `monotonic_s,storage in hex` of the log plus
`.latches`, so the registers outlive a killed process. A transfer takes as long as its bits do, and DRIVER_S more.
While the log plus `.cut` exists, the chain is cut; the log plus `.noise` spoils one transfer.
"""

import errno
import json
import os
import time

import gpiod
from chips import FASTEST_HZ, ONE_SHOT_S, Chain

DRIVER_S = 50e-6  # a guess at the kernel's share
ENABLE, SENSE = "GPIO22", "GPIO23"


class SPI:
    def __init__(self, devpath, mode, max_speed, bit_order="msb", bits_per_word=8, extra_flags=0):
        if devpath != "/dev/spidev0.0":
            raise OSError(errno.ENOENT, f"Opening SPI device: {os.strerror(errno.ENOENT)}")
        assert (mode, bit_order, bits_per_word, extra_flags) == (0, "msb", 8, 0) and 0 < max_speed <= FASTEST_HZ
        self._bank, self._hz, self._latched_s = json.loads(gpiod._file(".bank").read_text()), max_speed, -1e9
        self._cut, self._noise = (str(gpiod._file(suffix)) for suffix in (".cut", ".noise"))
        self.fd = os.open(log := gpiod._file(".latches"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        last = log.read_text().split()[-1:]
        self._chain = Chain(self._bank["chips"], int(last[0].split(",")[1], 16) if last else None)
        gpiod._SOURCES[SENSE] = self._g

    def transfer(self, data):
        done_s = time.monotonic() + DRIVER_S + 8 * len(data) / self._hz
        if os.access(self._noise, os.F_OK):
            os.unlink(self._noise)  # noqa: PTH108
            data = (int.from_bytes(data, "big") >> 1).to_bytes(len(data), "big")  # a clock edge is lost
        heard = bytes(len(data)) if os.access(self._cut, os.F_OK) else self._chain.clock(data)
        self._chain.latch()
        while time.monotonic() < done_s:
            pass
        self._latched_s = time.monotonic()
        os.write(self.fd, b"%.6f,%x\n" % (self._latched_s, self._chain.storage))
        return heard

    def close(self):
        os.close(self.fd)

    def _g(self):
        if "g" in self._bank:  # it is stuck
            return self._bank["g"]
        enabled, since_s = gpiod._DRIVEN.get(ENABLE, (0, 0))
        lasts_s = self._bank.get("one_shot_s", ONE_SHOT_S)
        return int(not (enabled and since_s < self._latched_s and time.monotonic() < self._latched_s + lasts_s))
