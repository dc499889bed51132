"""The one place that knows what `gpio.driver` may be. With any real one, `ready` and inputs are the board's pins."""

from pkgutil import resolve_name
from typing import Literal

from .actuator import Actuator

PinDriver = Literal["mock", "gpiod"]  # for a unit with no valves
MOCK: PinDriver = "mock"
GPIOD: PinDriver = "gpiod"

# By name, so that a driver's library is loaded only where it is used.
ACTUATORS: dict[str, str] = {
    MOCK: "edge.hardware.pins:PinActuator",
    GPIOD: "edge.hardware.pins:PinActuator",
    "spi": "edge.hardware.valve_bank:ValveBank",
}


def is_real(driver: str) -> bool:
    return driver != MOCK


def actuator_class(driver: str) -> type[Actuator]:
    return resolve_name(ACTUATORS[driver])
