"""A line's settings file."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import Field, model_validator

from .capture.settings import Camera, SecondCamera
from .hardware.settings import Encoder, WiredSettings
from .recipes import Product, Recipe
from .sorting.settings import RIDE_ON, Robot, Rule
from .strict import Table, read_toml, suggest, validated
from .unit_settings import Modbus, UnitSettings, Web


class BeltSettings(Table):
    """With an encoder, `speed_mm_s` is the top speed, against which the geometry is checked."""

    speed_mm_s: float = Field(ge=1, le=20_000)
    encoder: Encoder | None = None
    regulated: bool = False  # the user's word that the drive holds its speed
    rolling: bool = False  # items roll or slide on it
    max_unseen_mm: float = Field(default=300, ge=0)


class Checks(Table):
    max_softness: float = Field(default=0.42, ge=0.3, le=1)
    max_cover: float = Field(default=0.6, ge=0.05, le=1)
    max_clipped: float = Field(default=0.6, ge=0.05, le=1)
    unknown_things: bool = True


class LineSettings(WiredSettings, UnitSettings):
    camera: Camera
    second_camera: SecondCamera | None = None
    belt: BeltSettings
    product: Product
    checks: Checks = Checks()
    rule: list[Rule] = []
    robot: Robot | None = None
    recipe: list[Recipe] = Field(default=[], max_length=500)
    web: Web | None = None
    modbus: Modbus | None = None

    @property
    def cameras(self) -> list[Camera]:
        return [self.camera, *([self.second_camera] if self.second_camera else [])]

    def recipes(self) -> dict[str, "LineSettings"]:
        """The settings as each recipe would have them, by its name. The first is that of `[product]`."""
        return {self.product.recipe_name: self} | {recipe.name: self._under(recipe) for recipe in self.recipe}

    def recipe_numbers(self) -> dict[int, str]:
        numbered = {recipe.number or i: recipe.name for i, recipe in enumerate(self.recipe, 1)}
        return {0: self.product.recipe_name} | numbered

    def _under(self, recipe: Recipe) -> "LineSettings":
        tables = recipe.tables(self.product, self.ejector, self.rule, self.robot)
        return self.model_copy(update=tables | {"recipe": []})

    def pins(self) -> Iterator[tuple[str, str]]:
        yield from super().pins()
        for key in ("pin", "pin_b"):
            if pin := getattr(self.belt.encoder, key, None):
                yield f"belt.encoder.{key}", pin

    @model_validator(mode="after")
    def _names(self) -> "LineSettings":
        self._check_ejector_names()
        names, numbers = [self.product.recipe_name], [0]
        for i, recipe in enumerate(self.recipe, 1):
            try:
                if recipe.name in names:
                    raise ValueError(f"name: {recipe.name!r} is taken; choose another, or set product.name")
                if (number := recipe.number or i) in numbers:
                    raise ValueError(f"number: {number} is taken; choose another")
                self._under(recipe)._check_ejector_names()
            except ValueError as error:
                raise ValueError(f"recipe[{i}].{error}".replace(".product.", ".", 1)) from None
            names, numbers = [*names, recipe.name], [*numbers, number]
        return self

    def _check_ejector_names(self) -> None:
        names = [RIDE_ON]
        for i, ejector in enumerate(self.ejector, 1):
            if ejector.name in names:
                raise ValueError(f"ejector[{i}].name: {ejector.name!r} is taken; choose another name")
            names.append(ejector.name)
        used = {f"rule[{i}].ejector": rule.ejector for i, rule in enumerate(self.rule, 1)}
        for place, name in (used | {"product.unsure": self.product.unsure or RIDE_ON}).items():
            if name not in names:
                raise ValueError(f"{place}: there is no ejector {name!r}; {suggest(name, names)}")

    @model_validator(mode="after")
    def _speed_is_known(self) -> "LineSettings":
        if self.belt.rolling and (self.second_camera or self.camera.kind != "area"):
            raise ValueError("belt.rolling: is for one area camera, which sees each item many times; leave it out")
        if self.belt.rolling and self.camera.live and not (self.belt.encoder or self.belt.regulated):
            raise ValueError(
                "belt.encoder: missing. Items that roll don't show the belt's speed exactly: fit an encoder, or set "
                "regulated = true in [belt] if the drive holds its speed to 0.5%"
            )
        cannot_see_it = any(camera.live and camera.kind == "line-scan" for camera in self.cameras)
        if cannot_see_it and not (self.belt.encoder or self.belt.regulated):
            raise ValueError(
                "belt.encoder: missing. A line-scan camera can't see the belt's speed, and 1% of error is enough to "
                "miss: fit an encoder, or set regulated = true in [belt] if the drive holds its speed to 0.5%"
            )
        return self

    @model_validator(mode="after")
    def _safe_to_drive(self) -> "LineSettings":
        if len({camera.live for camera in self.cameras}) > 1:
            raise ValueError("second_camera.source: use two live cameras or two recordings, not one of each")
        if not (self.gpio and self.real_pins and self.ejector):
            return self
        if not self.gpio.ready and not self.gpio.without_ready:
            raise ValueError(
                "gpio.ready: missing. Closed valves let everything pass, so a fault must stop the feeder: "
                "name the pin of its interlock, or set without_ready = true"
            )
        for table, camera in zip(("camera", "second_camera"), self.cameras, strict=False):
            if camera.live and camera.latency_ms is None:
                raise ValueError(
                    f"{table}.latency_ms: missing, and real pins would fire late by that much; "
                    "measure it with `edgesort calibrate`"
                )
        return self


def load_settings(path: Path) -> LineSettings:
    return validated(LineSettings, read_toml(path), path)
