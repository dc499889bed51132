"""Whoever reads a sheet: the page's words in their language, and times in their zone."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from starlette.requests import Request

from ..packs.pack import Pack, Words
from .asking import LocalQuery, read_query
from .words import own_words, page_words


class SheetQuery(LocalQuery):
    language: Literal["en", "zh"] | None = None
    lot: str | None = None
    name: str = ""  # this and the rest search for lots
    since: str = ""
    until: str = "9"
    before: str | None = None


class SheetReader:
    def __init__(self, request: Request, packs: Mapping[str, Pack]) -> None:
        """The query may give `language` and `zone`. By default they are the browser's and the unit's."""
        browsers = "zh" if request.headers.get("accept-language", "").lower().startswith("zh") else "en"
        self.query = read_query(request, SheetQuery)
        self.language, self._zone = self.query.language or browsers, self.query.tzinfo
        self._packs, self._tables = packs, page_words(self.language, "station").tables

    def word(self, table: str, key: str, /, **values: object) -> str:
        return self._tables[table][key].format(**values)

    def t(self, key: str, /, **values: object) -> str:
        return self.word("page", key, **values)

    def measure(self, name: str) -> str:
        return self._tables["measures"].get(name, name)

    def product(self, product: str) -> str:
        words = self._words(product)
        return (words and words.product) or self._tables["names"].get(product, product)

    def grade(self, product: str, label: str) -> str:
        return own_words(label, self._words(product)) or self._tables["names"].get(label, label)

    def scale(self, product: str) -> str | None:
        return words.scale if (words := self._words(product)) else None

    def labels(self, product: str) -> list[str]:
        return self._packs[product].labels if product in self._packs else []

    def local(self, utc: str) -> datetime:
        """Without its zone, which a spreadsheet would take for text."""
        return self._zoned(utc).replace(tzinfo=None, microsecond=0)

    def zone(self, utc: str) -> str:
        offset = self._zoned(utc).strftime("UTC%z")
        return (f"{self._zone.key}, " if self._zone else "") + f"{offset[:6]}:{offset[6:8]}"

    def _zoned(self, utc: str) -> datetime:
        return datetime.fromisoformat(utc.replace("Z", "+00:00")).astimezone(self._zone)

    def _words(self, product: str) -> Words | None:
        words = self._packs[product].manifest.words if product in self._packs else {}
        return words.get(self.language)
