"""Which board this is, and which of the kernel's lines each pin of its 40-pin header is."""

from pathlib import Path
from typing import NamedTuple

DEVICE_TREE = Path("/proc/device-tree")
PI_CHIPS = ("pinctrl-bcm2835", "pinctrl-bcm2711", "pinctrl-rp1")

# fmt: off
BCM_NUMBERS = {
    3: 2, 5: 3, 7: 4, 8: 14, 10: 15, 11: 17, 12: 18, 13: 27, 15: 22, 16: 23, 18: 24, 19: 10, 21: 9, 22: 25, 23: 11,
    24: 8, 26: 7, 27: 0, 28: 1, 29: 5, 31: 6, 32: 12, 33: 13, 35: 19, 36: 16, 37: 26, 38: 20, 40: 21,
}
_EVERY_ORIN = {
    11: "PR.04", 12: "PH.07", 15: "PN.01", 19: "PZ.05", 21: "PZ.04", 23: "PZ.03", 24: "PZ.06", 26: "PZ.07",
    35: "PI.02", 36: "PR.05", 38: "PI.01", 40: "PI.00",
}
_ORIN_NANO = {
    7: "PAC.06", 13: "PY.00", 16: "PY.04", 18: "PY.03", 22: "PY.01", 29: "PQ.05", 31: "PQ.06", 32: "PG.06",
    33: "PH.00", 37: "PY.02",
}
_AGX_ORIN = {
    7: "PQ.06", 13: "PR.00", 16: "PBB.01", 18: "PH.00", 22: "PP.04", 29: "PAA.01", 31: "PAA.00", 32: "PBB.00",
    33: "PAA.02", 37: "PAA.03",
}
# fmt: on


class PinHeader(NamedTuple):
    board: str
    lines: dict[int, str]  # by position, each as a line's name or as CHIP:LINE
    jetson: bool


def board_property(name: str) -> str:
    """`model` or `compatible`; empty on a machine with no device tree."""
    try:
        return (DEVICE_TREE / name).read_text("utf-8", "replace").replace("\0", " ").strip()
    except OSError:
        return ""


def is_jetson() -> bool:
    return "nvidia,tegra" in board_property("compatible")


def find_header(chip_labels: list[str]) -> PinHeader | None:
    compatible = board_property("compatible")
    if "p3767" in compatible:
        return PinHeader("Jetson Orin Nano or NX", _EVERY_ORIN | _ORIN_NANO, True)
    if "p3701" in compatible:
        return PinHeader("Jetson AGX Orin", _EVERY_ORIN | _AGX_ORIN, True)
    for label in set(chip_labels) & set(PI_CHIPS):
        return PinHeader("Raspberry Pi", {pin: f"{label}:{number}" for pin, number in BCM_NUMBERS.items()}, False)
    return None
