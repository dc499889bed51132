"""Models of a valve bank's chips, from the function that their data sheets state.

TPIC6B595 (TI, SLIS032B): SER IN is shifted in as SRCK rises, SER OUT is the last stage, RCK's rise copies
the stages to storage, and a drain sinks while its storage bit is high and G is low. Nothing is cleared at power-up.
74HC4538 (Nexperia): each trigger starts 0.7 R C afresh, and a low on CD ends the pulse at once and bars triggers.
"""
# mypy: allow-untyped-defs

import math
import random

ONE_SHOT_S = 0.7 * 680e3 * 100e-9
FASTEST_HZ = 1 / (2 * 40e-9)  # SRCK is high, and low, for at least 40 ns


class Chain:
    """Bit 0 is the first chip's DRAIN0."""

    def __init__(self, chips, stages=None):
        self.width = 8 * chips
        self.stages = random.Random(chips).getrandbits(self.width) | 1 if stages is None else stages
        self.storage = self.stages

    def clock(self, data):
        """An SPI transfer in mode 0, highest bit first. MISO is sampled at SRCK's rise, before SER OUT moves."""
        stages, last, heard = self.stages, self.width - 1, 0
        for bit in f"{int.from_bytes(data, 'big'):0{8 * len(data)}b}":
            heard = heard << 1 | (out := stages >> last)
            stages = (stages ^ out << last) << 1 | (bit == "1")
        self.stages = stages
        return heard.to_bytes(len(data), "big")

    def latch(self):
        self.storage = self.stages


def drain_pulses(latches, enables, one_shot_s=ONE_SHOT_S):
    """(output from 1, on, off) for each time that a drain sank; `off` is infinite for one that never stops.

    `latches` are (time, storage) at RCK's rises, which also trigger the one-shot, and `enables` (time, level) at CD.
    """
    events = sorted([*((at_s, "latch", bits) for at_s, bits in latches), *((at_s, "CD", on) for at_s, on in enables)])
    pulses, since_s, sinking, enabled, lapses_s = [], {}, 0, False, -math.inf

    def sink(at_s, bits):
        nonlocal sinking
        while changed := sinking ^ bits:
            sinking ^= 1 << (output := changed.bit_length()) - 1
            if output in since_s:
                pulses.append((output, since_s.pop(output), at_s))
            else:
                since_s[output] = at_s

    for at_s, kind, value in events:
        if lapses_s < at_s:
            sink(lapses_s, 0)
        if kind == "CD":
            enabled = value
        if not enabled:
            sink(at_s, 0)
        elif kind == "latch":
            lapses_s = at_s + one_shot_s
            sink(at_s, value)
    sink(lapses_s, 0)
    return sorted(pulses, key=lambda pulse: pulse[1])
