"""The test's side of the model valve bank."""
# mypy: allow-untyped-defs

import json
from pathlib import Path

from tests.hardware.fake_gpiod.chips import ONE_SHOT_S, drain_pulses

BANK = {"device": "/dev/spidev0.0", "enable": "GPIO22", "sense": "GPIO23"}
GPIO = {"driver": "spi", "ready": "GPIO21", "bank": BANK}


class ModelBank:
    def __init__(self, log, chips, **faults):
        """`log` is the fake gpiod's."""
        self._log, self._one_shot_s = log, faults.get("one_shot_s", ONE_SHOT_S)
        self.file(".bank").write_text(json.dumps({"chips": chips, **faults}))
        self.file(".latches").touch()

    def file(self, suffix):
        return Path(f"{self._log}{suffix}")

    def latches(self):
        return [(float(at_s), int(bits, 16)) for at_s, bits in _rows(self.file(".latches"))]

    def pulses(self):
        """(pin, on, off) in monotonic seconds, as the valves had them or will if nothing more is written."""
        enables = [(float(at_s), int(level)) for at_s, line, level in _rows(self._log) if line == BANK["enable"]]
        return [(f"OUT{n}", on_s, off_s) for n, on_s, off_s in drain_pulses(self.latches(), enables, self._one_shot_s)]


def _rows(path):
    return [row.split(",") for row in path.read_text().split("\n")[:-1]]
