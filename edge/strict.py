"""Strictly validated TOML, with errors that give the place and the fix."""

import difflib
import json
import re
import typing
import unicodedata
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
    for name in names:  # macOS stores a folder's accents apart, and a web page's spaces may be no-break ones
        if name != word and unicodedata.normalize("NFKC", name) == unicodedata.normalize("NFKC", word):
            return f"it only looks like {name!r}, which is written {json.dumps(name)}"
    close = difflib.get_close_matches(word, names, 1)
    return f"did you mean {close[0]!r}?" if close else f"use one of: {', '.join(names)}"


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_TOML_MB)
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        raise EdgesortError(f"{path}: not valid TOML: {error}{_toml_fix(text, str(error))}") from error


def _toml_fix(text: str, error: str) -> str:
    """For the slips that the parser's words don't explain. The line is not quoted, since it may hold a password."""
    if not (place := re.search(r"at line (\d+), column (\d+)", error)):
        return ""
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2]) - 1
    before, rest = line[:column], line[column:]
    if not rest[:1].isascii() and not rest[0].isalpha():
        return f"; that is a {unicodedata.name(rest[0], 'stray sign').lower()}, so type it again as plain text"
    if re.search(r"=\s*[\d.]+$", before):
        return "; write a number with a decimal point and no unit"
    if re.search(r"[=\[,]\s*$", before) and re.match(r"[^\W\d]|/", rest):
        return "; put text in quotes, and write true and false in small letters"
    return ""


def validated(kind: type[T], values: dict[str, Any], source: Path | str) -> T:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise EdgesortError("\n".join(f"{source}: {_explain(each)}" for each in error.errors())) from error


def _explain(error: ErrorDetails) -> str:
    steps = [*error["loc"], *([error["ctx"]["key"]] if error["type"] == "unknown_key" else [])]
    place = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    message = "missing; add it" if error["type"] == "missing" else error["msg"].removeprefix("Value error, ")
    if error["type"] in ("int_type", "float_type", "bool_type") and isinstance(error["input"], str):
        message += ", without quotes"
    elif error["type"] == "list_type":
        message += f"; write [[{place}]]" if isinstance(error["input"], dict) else ", in [square brackets]"
    return f"{place}: {message}" if place else message
