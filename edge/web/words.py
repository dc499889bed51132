"""The page's words, for what the server writes out itself."""

import json
from functools import cache

from .app import STATIC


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


@cache
def line_words(language: str) -> PageWords:
    return PageWords(language, ("common", "names", "line"))
