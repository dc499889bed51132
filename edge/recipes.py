"""The tables of a settings file that say what a line sorts: its product, and the recipes that it can change to."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from .inference.runner import Backend
from .sorting.settings import Ejector, Robot, Rule
from .sorting.sizes import ItemSize
from .strict import Table, suggest

MAX_RECIPE_NAME = 64
MAX_LIMITS = 16


def _printable(name: str) -> str:
    if not "".join(name.split()).isprintable() or name != name.strip() or len(name.splitlines()) != 1:
        raise ValueError("use printable characters, with no space at either end")
    return name


RecipeName = Annotated[str, Field(min_length=1, max_length=MAX_RECIPE_NAME), AfterValidator(_printable)]


class Product(Table):
    name: RecipeName | None = None
    pack: str = Field(min_length=1)
    backend: Backend = "auto"
    min_score: float | None = Field(default=None, ge=0, le=1)
    reject: str | None = None
    unsure: str | None = None
    item: ItemSize | None = None
    optional_labels: list[str] = []
    any_view: list[str] | None = None  # of items that roll: labels that need show in only a few views
    thresholds: dict[str, Annotated[float, Field(ge=0, le=1)]] | None = Field(default=None, max_length=MAX_LIMITS)
    tolerance_pct: dict[str, Annotated[float, Field(ge=0, lt=100)]] | None = Field(default=None, max_length=MAX_LIMITS)
    sample: str | None = Field(default=None, min_length=1)
    max_good_lost_pct: float | None = Field(default=None, gt=0, lt=100)

    @property
    def recipe_name(self) -> str:
        return self.name or Path(self.pack).name or self.pack


class RecipeEjector(Table):
    takes: list[str] | None = None
    cover: float | None = Field(default=None, gt=0, le=2)
    min_pulse_ms: float | None = Field(default=None, gt=0)
    max_pulse_ms: float | None = Field(default=None, gt=0)

    def applied_to(self, ejector: Ejector) -> Ejector:
        changed = ejector.model_copy(update=self.model_dump(exclude_none=True))
        if not ejector.min_pulse_ms <= changed.min_pulse_ms <= changed.max_pulse_ms <= ejector.max_pulse_ms:
            raise ValueError(
                f"ejector.{ejector.name}: its valves give pulses of {ejector.min_pulse_ms:g} to "
                f"{ejector.max_pulse_ms:g} ms; keep min_pulse_ms and max_pulse_ms within that, and in order"
            )
        return changed


class RecipeRobot(Table):
    takes: list[str]


class Recipe(Product):
    """With the product's pack it states only what differs. With another, none of the product's settings apply."""

    name: RecipeName
    pack: str = Field(default="", min_length=1)  # the product's, if it is left out
    number: int | None = Field(default=None, ge=1, le=65535)  # for a PLC
    ejector: dict[str, RecipeEjector] = {}
    rule: list[Rule] | None = None
    robot: RecipeRobot | None = None

    def tables(self, product: Product, ejectors: list[Ejector], rules: list[Rule], robot: Robot | None) -> Any:
        """What takes the place of those tables of the line's settings."""
        names = [ejector.name for ejector in ejectors]
        if unknown := sorted(self.ejector.keys() - names):
            raise ValueError(f"ejector: there is no ejector {unknown[0]!r}; {suggest(unknown[0], names)}")
        if self.robot and not robot:
            raise ValueError("robot: this line has no [robot]")
        if self.pack not in ("", product.pack):
            if key := self._missing_route(ejectors, rules, robot):
                raise ValueError(
                    f"{key}: missing. Its pack is not spelt as product.pack is, so it keeps none of the product's "
                    "routes, and everything would ride on; state its own, or leave its pack out"
                )
            product, rules = Product(pack=self.pack, backend=product.backend), []
            ejectors = [ejector.model_copy(update={"takes": []}) for ejector in ejectors]
            robot = robot and robot.model_copy(update={"takes": None})
        stated = {key: getattr(self, key) for key in self.model_fields_set & Product.model_fields.keys()}
        return {
            "product": product.model_copy(update=stated),
            "ejector": [self.ejector.get(ejector.name, RecipeEjector()).applied_to(ejector) for ejector in ejectors],
            "rule": rules if self.rule is None else self.rule,
            "robot": robot.model_copy(update={"takes": self.robot.takes}) if robot and self.robot else robot,
        }

    def _missing_route(self, ejectors: list[Ejector], rules: list[Rule], robot: Robot | None) -> str | None:
        taker = next((ejector.name for ejector in ejectors if ejector.takes), None)
        if taker and all(each.takes is None for each in self.ejector.values()):
            return f"ejector.{taker}.takes"
        if robot and robot.takes and not self.robot:
            return "robot.takes"
        return "rule" if rules and not taker and self.rule is None else None
