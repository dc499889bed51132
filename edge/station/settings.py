"""A station's settings file."""

from collections.abc import Iterator

from pydantic import Field, model_validator

from ..capture.settings import Device
from ..hardware.drivers import PinDriver
from ..inference.runner import Backend
from ..sorting.settings import PinName
from ..strict import Table
from ..unit_settings import TopicName, UnitSettings, Web


class Trigger(Table):
    """What takes a picture, besides the page's button."""

    pin: PinName | None = None
    active_low: bool = True
    settle_s: float | None = Field(default=None, ge=0.2, le=10)


class Lamp(Table):
    """`doubt` lights it for an unsure grade and for a refusal."""

    pin: PinName
    grades: list[str] = []
    doubt: bool = False
    active_low: bool = False

    @model_validator(mode="after")
    def _used(self) -> "Lamp":
        if not self.grades and not self.doubt:
            raise ValueError("nothing lights this lamp; give it grades, or doubt = true")
        return self


class StationGpio(Table):
    driver: PinDriver
    lamp_s: float = Field(default=3, gt=0, le=3600)


class HistorySettings(Table):
    max_mb: int = Field(default=1000, ge=1, le=1_000_000)


class StationSettings(UnitSettings):
    unit: TopicName = "field"  # as in the topics and folders that units already have
    packs: list[str] | None = Field(default=None, min_length=1)  # None offers every bundled pack
    backend: Backend = "auto"
    web: Web = Web()
    history: HistorySettings = HistorySettings()
    camera: Device | None = None
    trigger: Trigger = Trigger()
    gpio: StationGpio | None = None
    lamp: list[Lamp] = []

    def pins(self) -> Iterator[tuple[str, str]]:
        """Every pin's place in the file, and its name."""
        if self.trigger.pin:
            yield "trigger.pin", self.trigger.pin
        yield from ((f"lamp[{i}].pin", lamp.pin) for i, lamp in enumerate(self.lamp, 1))

    @model_validator(mode="after")
    def _parts_fit(self) -> "StationSettings":
        names = [pin.upper() for _, pin in self.pins()]
        for i, (place, pin) in enumerate(self.pins()):
            if pin.upper() in names[:i]:
                raise ValueError(f"{place}: pin {pin} is used twice; give each its own pin")
        if names and not self.gpio:
            raise ValueError('gpio: missing; add a [gpio] table with driver = "gpiod" or "mock"')
        if (self.trigger.pin or self.trigger.settle_s) and not self.camera:
            raise ValueError("trigger: there is no camera to trigger; add a [camera] table")
        if self.camera and not self.camera.live:
            raise ValueError("camera.source: a hand-fed unit needs a live camera, such as csi://0 or /dev/video0")
        return self
