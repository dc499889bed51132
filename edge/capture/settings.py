"""The `[camera]` and `[second_camera]` tables."""

import re
from typing import Literal

from pydantic import Field, model_validator

from ..strict import Table

Travel = Literal["down", "up", "left", "right"]


class Device(Table):
    """Where pictures come from."""

    source: str = Field(min_length=1)
    fps: float | None = Field(default=None, gt=0, le=10_000)
    latency_ms: float | None = Field(default=None, ge=0, le=2000)

    @property
    def live(self) -> bool:
        return bool(re.match(r"\w+://|/dev/", self.source))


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
