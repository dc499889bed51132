"""The tables of a settings file that concern pins."""

from collections.abc import Iterator

from pydantic import Field, field_validator, model_validator
from typing_extensions import Self

from ..sorting.settings import Ejector, PinName
from ..sorting.valves import Valve
from ..strict import Table, suggest
from .actuator import Wiring
from .drivers import ACTUATORS, MOCK, actuator_class, is_real


class BankSettings(Table):
    device: str = Field(pattern=r"^/dev/[^\x00]+$", max_length=200)
    enable: PinName
    sense: PinName
    clock_mhz: float = Field(default=2, ge=0.1, le=5)


class Gpio(Table):
    driver: str
    ready: PinName | None = None
    heartbeat: PinName | None = None
    without_ready: bool = False
    bank: BankSettings | None = None

    @field_validator("driver")
    @classmethod
    def _known(cls, driver: str) -> str:
        if driver not in ACTUATORS:
            raise ValueError(f"there is no driver {driver!r}; {suggest(driver, ACTUATORS)}")
        return driver


class Encoder(Table):
    pin: PinName
    pin_b: PinName | None = None  # a quadrature encoder's second channel, which lags `pin` as the belt runs forwards
    mm_per_pulse: float = Field(gt=0, le=20)  # between rising edges of `pin`


class WiredSettings(Table):
    """The part of a line's settings that says what is wired to the board."""

    gpio: Gpio | None = None
    ejector: list[Ejector] = []

    @property
    def real_pins(self) -> bool:
        return self.gpio is not None and is_real(self.gpio.driver)

    def with_mock_pins(self) -> Self:
        return self.model_copy(update={"gpio": self.gpio and self.gpio.model_copy(update={"driver": MOCK})})

    def wiring(self) -> Wiring:
        valves = [
            Valve(pin, e.active_low, e.valve_delay_ms / 1000, e.min_pulse_ms / 1000, e.max_pulse_ms / 1000, e.max_duty)
            for e in self.ejector
            for pin in e.pins
        ]
        gpio = self.gpio
        return Wiring(gpio.driver, valves, gpio.ready, gpio.heartbeat, gpio.model_dump()) if gpio else Wiring(MOCK, [])

    def pins(self) -> Iterator[tuple[str, str]]:
        """Every pin's place in the file, and its name."""
        for i, ejector in enumerate(self.ejector, 1):
            yield from ((f"ejector[{i}].pins[{j}]", pin) for j, pin in enumerate(ejector.pins, 1))
        for key in ("ready", "heartbeat"):
            if pin := getattr(self.gpio, key, None):
                yield f"gpio.{key}", pin
        if self.gpio and (bank := self.gpio.bank):
            yield from (("gpio.bank.enable", bank.enable), ("gpio.bank.sense", bank.sense))

    def board_pins(self) -> list[tuple[str, str]]:
        """Those that are the board's own, and not a valve driver's."""
        on_gpio = self.gpio and actuator_class(self.gpio.driver).on_gpio
        return [(place, pin) for place, pin in self.pins() if on_gpio or not place.startswith("ejector")]

    @model_validator(mode="after")
    def _pins_work(self) -> Self:
        places: dict[str, str] = {}
        for place, pin in self.pins():
            if (first := places.setdefault(pin.upper(), place)) != place:
                raise ValueError(f"{place}: pin {pin} is used twice, here and at {first}; give each its own pin")
        if places and not self.gpio:
            raise ValueError('gpio: missing; add a [gpio] table with driver = "gpiod" or "mock"')
        if self.gpio and self.real_pins:
            actuator_class(self.gpio.driver).check(self.wiring())
        return self
