"""The tables of a settings file that say where items go."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from ..strict import Table

PinName = Annotated[str, Field(min_length=1, max_length=64)]
Measure = Literal["length_mm", "width_mm", "area_mm2", "aspect"]
RIDE_ON = "none"
MAX_PINS = 512


def expand_pins(names: Any) -> Any:
    """OUT1..OUT16 stands for those and all between, and may count down."""
    if not isinstance(names, list):
        return names
    pins = []
    for name in names:
        if not isinstance(name, str) or ".." not in name:
            pins.append(name)
        elif match := re.fullmatch(r"((?:.{0,57}\D)?)([0-9]{1,6})\.\.\1([0-9]{1,6})", name):
            first, last = int(match[2]), int(match[3])
            if len(pins) + abs(last - first) >= MAX_PINS:
                raise ValueError(f"{name} makes more than {MAX_PINS} pins")
            step, digits = 1 if first <= last else -1, min(len(match[2]), len(match[3]))
            pins += [f"{match[1]}{number:0{digits}}" for number in range(first, last + step, step)]
        else:
            raise ValueError(f"{name[:64]!r} is no range of pins; write it as OUT1..OUT16")
    return pins


class Ejector(Table):
    name: str = Field(min_length=1, max_length=64)
    takes: list[str] = []
    pins: Annotated[list[PinName], Field(min_length=1, max_length=MAX_PINS), BeforeValidator(expand_pins)]
    distance_mm: float = Field(ge=0, le=100_000)
    valve_delay_ms: float = Field(default=0, ge=0, le=2000)
    min_pulse_ms: float = Field(default=2, gt=0, le=2000)
    max_pulse_ms: float = Field(default=250, gt=0, le=2000)
    cover: float = Field(default=0.5, gt=0, le=2)
    max_duty: float = Field(default=0.6, gt=0, le=1)
    active_low: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> "Ejector":
        if self.min_pulse_ms > self.max_pulse_ms:
            raise ValueError("min_pulse_ms is more than max_pulse_ms; lower the one or raise the other")
        return self


class Rule(Table):
    name: str = Field(min_length=1, max_length=64)
    ejector: str
    labels: list[str] | None = None
    below: dict[Measure, float] = {}
    above: dict[Measure, float] = {}

    @model_validator(mode="after")
    def _has_limit(self) -> "Rule":
        if not self.below and not self.above:
            raise ValueError("a rule needs a limit, such as below = { length_mm = 10 }")
        return self


class Robot(Table):
    distance_mm: float = Field(ge=0, le=100_000)
    takes: list[str] | None = None
