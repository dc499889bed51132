"""The settings of the simulated line."""

from typing import Any

from ..hardware.drivers import MOCK
from .kernels import MM_PER_PX

SPEED_MM_S = 800


def line_values() -> dict[str, Any]:
    """As a settings file would give them."""
    return {
        "unit": "demo",
        "camera": {"source": "drawn", "mm_per_px": MM_PER_PX, "travel": "up", "fps": 60},
        "belt": {"speed_mm_s": SPEED_MM_S},
        "product": {"pack": "demo", "backend": "cpu"},
        "gpio": {"driver": MOCK},
        "ejector": [
            {
                "name": "reject",
                "takes": ["skin_damaged", "broken"],
                "distance_mm": 200,
                "valve_delay_ms": 3,
                "pins": [f"GPIO{number}" for number in range(4, 20)],
            }
        ],
    }
