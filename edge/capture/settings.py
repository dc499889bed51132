"""The `[camera]` and `[second_camera]` tables."""

import re
from typing import Annotated, Literal

from pydantic import Field, model_validator

from ..sorting.geometry import Travel
from ..strict import Table

Feature = Annotated[str, Field(pattern=r"^\w+(=[\w.+-]+)?$")]  # of a GenICam camera: Name=Value, or a command


class Device(Table):
    """Where pictures come from. An unset exposure or white balance is locked at a default, never left automatic."""

    source: str = Field(min_length=1, repr=False)  # may hold a password: show `name` instead
    fps: float | None = Field(default=None, gt=0, le=10_000)
    latency_ms: float | None = Field(default=None, ge=0, le=2000)
    width_px: int | None = Field(default=None, ge=16, le=8000)
    height_px: int | None = Field(default=None, ge=16, le=8000)
    exposure_us: int | None = Field(default=None, ge=1, le=1_000_000)
    gain: float | None = Field(default=None, ge=0, le=10_000)
    white_balance_k: int | None = Field(default=None, ge=2000, le=10_000)
    colour_gains: list[Annotated[float, Field(gt=0, le=32)]] | None = Field(default=None, min_length=2, max_length=2)
    focus_mm: float | None = Field(default=None, ge=20, le=100_000)
    features: list[Feature] | None = None
    bit_depth: Literal[8, 10, 12, 14, 16] | None = None

    @property
    def live(self) -> bool:
        return bool(re.match(r"\w+://|/dev/", self.source))

    @property
    def name(self) -> str:
        """The source without any login, path or properties, for logs and pages."""
        scheme, separator, rest = self.source.partition("://")
        rest = rest if scheme == "gst" else rest.rpartition("@")[2]
        return scheme + separator + re.split(r"[^\w.:\[\]-]", rest.strip())[0]


class Camera(Device):
    kind: Literal["area", "line-scan"] = "area"
    mm_per_px: float = Field(ge=0.001, le=100)
    travel: Travel | None = None

    @model_validator(mode="after")
    def _direction(self) -> "Camera":
        if self.kind == "area" and not self.travel:
            raise ValueError('say which way items move in the picture: add travel = "down", "up", "left" or "right"')
        if self.kind == "line-scan" and self.travel:
            raise ValueError("a line-scan camera's rows are in capture order: remove travel")
        return self


class SecondCamera(Camera):
    offset_mm: float = 0
    mirrored: bool = True
