"""What a line sorts by: a recipe, and its pack and threshold. Each is replaced whole, between two views of the belt."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import Cause, EdgesortError
from ..line.inspector import Inspector
from ..line.line import Line
from ..line.succession import geometry_for, settings_for
from ..packs.pack import load_pack
from ..strict import suggest
from .fingerprint import pack_sha256
from .overrides import PRODUCT, OverrideFile

EJECTOR_KEYS = {"takes", "cover", "min_pulse_ms", "max_pulse_ms"}


class Setup(NamedTuple):
    recipe: str  # its key among the overrides
    pack: str  # as a settings file would name it
    sha256: str
    inspector: Inspector


class Changeover:
    def __init__(self, line: Line, folder: Path, home: Path | None, record: Callable[[Any, str], None]) -> None:
        """Packs are named relative to `folder`. `record` gets the settings in force, and who changed them."""
        self._line, self._folder, self._record = line, folder, record
        self.recipes = line.settings.recipes()
        self._keys = {name: name if i else PRODUCT for i, name in enumerate(self.recipes)}
        self._settings = {self._keys[name]: settings for name, settings in self.recipes.items()}
        written = {key: settings.product for key, settings in self._settings.items()}
        self.overrides = OverrideFile(home and home / "choices.toml", written, folder)
        self._first, self._geometries = line.inspector, line.inspector.geometries  # as the views were laid out
        self.now = Setup(PRODUCT, line.settings.product.pack, pack_sha256(self._first.pack), self._first)
        self._lock = threading.RLock()  # a threshold must not be set on an inspector that is on its way out

    @property
    def recipe_name(self) -> str:
        return self._settings[self.now.recipe].product.recipe_name

    def restore(self, can_choose: bool) -> EdgesortError | None:
        """Before the line runs, take up what was chosen. Returns why its pack gave way to an earlier one, if it did."""
        key = self.overrides.now.recipe
        if key != PRODUCT and not (can_choose and len(self.recipes) > 1):  # the settings are the later word
            self.overrides.save(recipe=(key := PRODUCT))
        try:
            setup, failure = self._load_latest(self._key(key) if key != PRODUCT else key)
        except EdgesortError as error:  # the belt may well carry that product still
            message = f"the recipe {key!r} can't be taken up again, so choose one: {error}"
            self._line.report("recipe", Cause("recipe_lost", message, name=key), fault=True)
            setup, failure = self._load_latest(PRODUCT)
        self.use(setup, "restart")
        if setup.inspector is not self._first:
            self._first.task.close()
        return failure

    def choose(self, name: str, by: str) -> None:
        """If it raises, nothing has changed."""
        key, old = self._key(name), self.now
        try:
            new = old if key == old.recipe else self.load(key, self.overrides.of(key).pack)
            try:
                if key != self.overrides.now.recipe:  # a PLC may ask on every scan
                    self.overrides.save(recipe=key)
            except OSError:
                if new is not old:
                    new.inspector.task.close()
                raise
        except (EdgesortError, OSError) as error:
            message = f"kept {self.recipe_name!r}, since {name!r} can't be used: {error}"
            raise EdgesortError(Cause("recipe_refused", message, name=name, detail=str(error))) from error
        self._line.report("recipe", None)
        if new is not old:
            self.use(new, by)
            self._line.report("pack", None)
            self._line.retire(old.inspector)

    def set_min_score(self, min_score: float, by: str) -> str:
        """For the pack that is deciding, whose name it returns."""
        with self._lock:
            key, name = self.now.recipe, self.now.inspector.pack.name
            self.overrides.save_for(key, {"min_scores": self.overrides.of(key).min_scores | {name: min_score}})
            self.use(self.now, by)
        return name

    def load(self, recipe: str, pack_name: str) -> Setup:
        """Nothing changes until it is given to `use`."""
        settings, pack = self._settings[recipe], load_pack(pack_name, self._folder)
        settings = settings_for(pack, load_pack(settings.product.pack, self._folder), settings)
        inspector = Inspector(
            settings, [geometry_for(pack, settings, each) for each in self._geometries], pack, self._folder
        )
        return self._with_min_score(Setup(recipe, pack_name, pack_sha256(pack), inspector))

    def use(self, setup: Setup, by: str) -> None:
        """From the next view on."""
        with self._lock:
            if len(self.recipes) > 1:
                setup.inspector.rules.recipe = self._settings[setup.recipe].product.recipe_name
            self._line.use(self._with_min_score(setup).inspector)
            self.now = setup
            self._record(self._described(), by)

    def _key(self, name: str) -> str:
        if name not in self._keys:
            message = f"there is no recipe {name!r}; {suggest(name, self._keys)}"
            raise EdgesortError(Cause("no_recipe", message, name=name))
        return self._keys[name]

    def _load_latest(self, recipe: str) -> tuple[Setup, EdgesortError | None]:
        chosen, failure = self.overrides.of(recipe), None
        for name in dict.fromkeys(filter(None, (chosen.pack, chosen.previous_pack, chosen.written_pack))):
            try:
                # With recipes, the first inspector has the sizes of the largest product.
                ready = len(self.recipes) == 1 and name == self.now.pack
                return self.now if ready else self.load(recipe, name), failure
            except EdgesortError as error:
                failure = failure or error
        assert failure
        raise failure

    def _with_min_score(self, setup: Setup) -> Setup:
        inspector = setup.inspector
        inspector.min_score = self.overrides.of(setup.recipe).min_scores.get(inspector.pack.name, inspector.min_score)
        return setup

    def _described(self) -> dict[str, Any]:
        settings, inspector = self._settings[self.now.recipe], self.now.inspector
        geometry = inspector.geometries[0]
        described = settings.product.model_dump(mode="json", exclude={"name", "backend"}, exclude_none=True) | {
            "recipe": self.recipe_name,
            "pack": inspector.pack.name,
            "pack_sha256": self.now.sha256,
            "min_score": inspector.min_score,
            "item": {"min_length_mm": geometry.min_length_mm, "max_length_mm": geometry.max_length_mm},
            "ejector": {each.name: each.model_dump(mode="json", include=EJECTOR_KEYS) for each in settings.ejector},
            "rule": [rule.model_dump(mode="json", exclude_defaults=True) for rule in settings.rule],
        }
        return described | ({"robot": {"takes": settings.robot.takes}} if settings.robot else {})
