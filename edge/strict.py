"""Strictly validated TOML, with errors that give the place and the fix."""

import difflib
import typing
from pathlib import Path
from typing import Any, TypeVar

import tomli
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from .errors import EdgesortError
from .files import read_text

MAX_TOML_MB = 1


class Table(BaseModel):
    """A TOML table: no unknown keys, no numbers in quotes, no NaN."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise PydanticCustomError(
                    "unknown_key", "unknown key; {fix}", {"key": key, "fix": suggest(key, cls.model_fields)}
                )
        return values


T = TypeVar("T", bound=Table)


def suggest(word: str, choices: typing.Iterable[str]) -> str:
    names = list(choices)
    close = difflib.get_close_matches(word, names, 1)
    return f"did you mean {close[0]!r}?" if close else f"use one of: {', '.join(names)}"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(read_text(path, MAX_TOML_MB))
    except tomli.TOMLDecodeError as error:
        raise EdgesortError(f"{path}: not valid TOML: {error}") from error


def validated(kind: type[T], values: dict[str, Any], source: Path | str) -> T:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise EdgesortError("\n".join(f"{source}: {_explain(each)}" for each in error.errors())) from error


def _explain(error: ErrorDetails) -> str:
    steps = [*error["loc"], *([error["ctx"]["key"]] if error["type"] == "unknown_key" else [])]
    place = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    message = "missing; add it" if error["type"] == "missing" else error["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
