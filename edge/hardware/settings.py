"""The tables of a settings file that concern pins."""

from typing import Literal

from pydantic import Field

from ..sorting.settings import PinName
from ..strict import Table


class Gpio(Table):
    driver: Literal["mock", "gpiod"]
    ready: PinName | None = None
    heartbeat: PinName | None = None
    without_ready: bool = False


class Encoder(Table):
    pin: PinName
    pin_b: PinName | None = None  # a quadrature encoder's second channel, which lags `pin` as the belt runs forwards
    mm_per_pulse: float = Field(gt=0, le=20)  # between rising edges of `pin`
