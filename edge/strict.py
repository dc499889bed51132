"""Strictly validated TOML, with errors that give the place and the fix."""

import difflib
import typing
from pathlib import Path
from typing import Any, TypeVar

import tomli
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from .errors import EdgesortError

MAX_TOML_BYTES = 1 << 20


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
        with path.open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
        if len(data) > MAX_TOML_BYTES:
            raise EdgesortError(f"{path}: too large for a settings file (the limit is 1 MB)")
        return tomli.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise EdgesortError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise EdgesortError(f"{path}: not UTF-8 text; save it as UTF-8") from error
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
