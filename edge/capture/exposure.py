"""How long a camera may expose a moving belt."""

import math
from dataclasses import dataclass

from ..errors import EdgesortError
from .settings import Camera, Device

USUAL_US = 2000  # where nothing calls for less
# Motion blur, in pixels. It hides small defects: docs/cameras.md has the figures.
SHARP_PX, MAX_BLUR_PX = 2, 3
ROW_SHARE = 0.8  # of a line-scan camera's time for a row; it needs the rest to read the row out
MAX_GAIN = 8  # every common CSI sensor has this much


@dataclass(frozen=True)
class Exposure:
    """With no arguments, that of a camera under which nothing moves."""

    asked_us: int | None = None
    sharp_us: float = math.inf
    max_us: float = math.inf
    by_row: bool = False

    @property
    def us(self) -> int:
        return self.asked_us or max(1, int(min(USUAL_US, self.sharp_us)))

    @property
    def gain(self) -> float:
        """The factor that makes up for the light that a shortened default loses."""
        return 1 if self.asked_us else min(MAX_GAIN, USUAL_US / self.us)

    def shift_s(self, actual_us: int | None) -> float:
        """Latency is measured at the usual exposure, since the speed is not yet known. A shorter one centres later."""
        return (USUAL_US - actual_us) / 2e6 if actual_us and not self.asked_us else 0

    def check(self, actual_us: float, whose: str, fix: str) -> None:
        if actual_us <= self.max_us:
            return
        harm = (
            "is longer than a row of belt takes to pass"
            if self.by_row
            else f"blurs the belt by {MAX_BLUR_PX * actual_us / self.max_us:.1f} pixels, which hides defects"
        )
        raise EdgesortError(f"{whose} of {actual_us:.0f} µs {harm}; {fix} {int(self.max_us)} or less, or slow the belt")


def exposure_for(device: Device, speed_mm_s: float) -> Exposure:
    if not isinstance(device, Camera):
        return Exposure(device.exposure_us)
    pixel_us = round(1e6 * device.mm_per_px / speed_mm_s, 3)
    if device.kind == "line-scan":
        exposure = Exposure(device.exposure_us, ROW_SHARE * pixel_us, pixel_us, by_row=True)
    else:
        exposure = Exposure(device.exposure_us, SHARP_PX * pixel_us, MAX_BLUR_PX * pixel_us)
    exposure.check(device.exposure_us or 0, "an exposure_us", "add light or gain, and make it")
    return exposure
