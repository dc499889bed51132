"""The page's words, for what the server writes out itself."""

import json
import re
from functools import cache

from ..packs.pack import Words
from .app import STATIC

CODE = re.compile(r"[A-Z\d]{1,3}")  # such as L7: people know the grade by it, so it is shown beside the words


class PageWords:
    def __init__(self, language: str, parts: tuple[str, ...]) -> None:
        self.tables: dict[str, dict[str, str]] = {}
        for part in parts:
            for name, table in json.loads((STATIC / f"{part}.{language}.json").read_bytes()).items():
                self.tables.setdefault(name, {}).update(table)

    def __call__(self, key: str, **values: object) -> str:
        return self.tables["report"][key].format(**values)

    def find(self, key: str, *tables: str) -> str:
        """A user's own products and grades keep their names."""
        return next((self.tables[name][key] for name in tables if key in self.tables[name]), key)


def own_words(label: str, words: Words | None) -> str | None:
    """What its pack calls a label."""
    if not words or label not in words.labels:
        return None
    return f"{label} " * bool(CODE.fullmatch(label)) + words.labels[label]


@cache
def page_words(language: str, kind: str = "line") -> PageWords:
    return PageWords(language, ("common", "names", kind))
