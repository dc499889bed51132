"""A lot's or a shift's report, in the reader's language and local time."""

import json
import time
from collections.abc import Callable, Mapping
from datetime import datetime, tzinfo
from typing import Any

from ..control.reports import Amount, Output, astray, epoch_s, kept, rejected
from ..journal.lots import Lot
from ..journal.production import RUNNING, ItemSum
from ..packs.pack import Words
from .sheet import Cell, Quantity, ReportSheet, SheetPart, text_of
from .words import PageWords, own_words


class ReportWriter:
    def __init__(
        self, output: Output, unit: str, words: PageWords, zone: tzinfo | None, own: Mapping[str, Words]
    ) -> None:
        """With no `zone`, times are this machine's. `own` has packs' own words, by their names."""
        self._own = own
        self._output, self._unit, self._words, self._zone = output, unit, words, zone
        self._whole = output.amount()
        self._mixed = len({count.product for count in output.counts}) > 1

    def sheet(self, span_title: str) -> ReportSheet:
        output, words, lot = self._output, self._words, self._output.lot
        start, end = self._local(output.start_s), self._local(output.end_s)
        unfinished = not lot["ended"] if lot else time.time() - output.end_s < 1
        facts: list[list[Cell]] = [[words("unit"), self._unit], [words("from"), start]]
        facts += [[words("untilNow" if unfinished else "to"), end], [words("zone"), self._zone_name(start)]]
        warnings = [words("replay")] * output.replay
        if lot:
            facts += [[words("recipe"), self._recipes(lot)]] if "recipe" in lot else []
            warnings += [words("notInspected")] * (not lot["fully_inspected"])
        elif output.recorded_from_s and output.recorded_from_s - output.start_s > 60 and output.spells:
            warnings.append(words("recordsStart", time=text_of(self._local(output.recorded_from_s))))
        elif not output.spells:
            warnings.append(words("noRecords"))
        if any(count.reject is None for count in output.counts):
            amounts = [self._classes("classes", bool)]
        else:
            amounts = [self._in_and_out(), self._classes("defects", lambda count: count.reject)]
            amounts.append(self._classes("grades", kept))
        parts = [*amounts, self._downtime(), self._lapses(), *(self._changes(lot) if lot else self._lots())]
        parts = parts if output.spells or lot else parts[-1:]  # no record is not the same as no items
        title = words("lotTitle", name=lot["name"]) if lot else words(span_title, time=f"{start:%Y-%m-%d %H:%M}")
        return ReportSheet(title, facts, self._headline(), parts, warnings)

    def _headline(self) -> list[list[Cell]]:
        output, words, whole = self._output, self._words, self._whole
        out = output.amount(kept) if output.yield_share is not None or not whole.items else None
        if whole.kg is None:
            figures: list[list[Cell]] = [[words("itemsIn"), Quantity(whole.items, "count")]]
            figures.append([words("itemsOut"), Quantity(out.items if out else None, "count")])
        else:
            figures = [[words("kgIn"), Quantity(whole.kg, "decimal")]]
            figures.append([words("kgOut"), Quantity(out.kg if out else None, "decimal")])
        down_s = sum(spell.seconds for spell in output.downtime) if output.spells else None
        figures.append([words("yieldByWeight" if whole.kg else "yieldByCount"), Quantity(output.yield_share, "share")])
        figures.append([words("downtime"), Quantity(down_s, "seconds")])
        return figures if output.spells or output.lot else []

    def _in_and_out(self) -> SheetPart:
        output, words = self._output, self._words
        kinds: dict[str, Callable[[ItemSum], Any]] = {"in": bool, "out": kept}
        kinds["rejected"] = lambda count: rejected(count) and count.reject
        kinds["swept"] = lambda count: rejected(count) and not count.reject
        kinds["astray"] = astray
        amounts = {key: output.amount(chosen) for key, chosen in kinds.items()}
        rows = [
            self._row(words(key), amount) for key, amount in amounts.items() if amount.items or key in ("in", "out")
        ]
        notes = []
        for product in sorted({count.product for count in output.counts}):
            if sample := output.weighings.get(product):
                facts = {"items": sample.items, "grams": f"{sample.grams:g}", "time": text_of(self._at(sample.time))}
                notes.append(words("weighed", product=self._name(product), **facts))
            else:
                notes.append(words("notWeighed", product=self._name(product)))
        return SheetPart("totals", words("totals"), self._heading(""), rows, " ".join(notes))

    def _classes(self, key: str, chosen: Callable[[ItemSum], Any]) -> SheetPart:
        names = {count: self._class_name(count) for count in self._output.counts if chosen(count)}
        amounts = {name: self._amount_named(names, name) for name in sorted(set(names.values()))}
        rows = [self._row(*each) for each in sorted(amounts.items(), key=lambda each: -each[1].items)]
        return self._part(key, self._heading(self._words("class")), rows)

    def _amount_named(self, names: dict[ItemSum, str], name: str) -> Amount:
        return self._output.amount(lambda count: names.get(count) == name)

    def _class_name(self, count: ItemSum) -> str:
        """An unsure item has no class. Others are told apart by the rule that took them, and by their bin."""
        if count.unsure:
            name = self._words.tables["doubts"].get(count.why) or self._words("unsure")
        else:
            why = "" if count.why == "label" else self._words.find(count.why, "reasonsOnLine")
            name = self._label(count) + (f" ({why})" if why else "")
        name += f" → {count.ejector}" if count.ejector and not count.reject else ""
        return f"{self._name(count.product)} · {name}" if self._mixed else name

    def _downtime(self) -> SheetPart:
        output, words = self._output, self._words
        whole_s = sum(spell.seconds for spell in output.spells)
        rows: list[list[Cell]] = [
            [
                self._cause(spell.activity),
                Quantity(spell.seconds, "seconds"),
                Quantity(spell.seconds / whole_s, "share"),
            ]
            for spell in output.downtime
            if round(spell.seconds)
        ]
        running_s = sum(spell.seconds for spell in output.spells if spell.activity == RUNNING)
        note = words("ranFor", time=text_of(Quantity(running_s, "seconds"))) if output.spells else words("notRecorded")
        return SheetPart(
            "downtime", words("downtimeByCause"), [words("cause"), words("time"), words("share")], rows, note
        )

    def _lapses(self) -> SheetPart:
        rows: list[list[Cell]] = [
            [
                self._cause(lapse.cause),
                Quantity(lapse.seconds or None, "seconds"),
                Quantity(lapse.belt_mm / 1000 or None, "decimal"),
                Quantity(lapse.items or None, "count"),
            ]
            for lapse in self._output.lapses
        ]
        heading = [self._words(key) for key in ("cause", "time", "beltM", "items")]
        return self._part("lapses", heading, rows, self._words("lapsesNote"))

    def _changes(self, lot: Lot) -> list[SheetPart]:
        rows: list[list[Cell]] = []
        for change in lot.get("changes", []):
            changed = change["changed"]
            if "recipe" in changed:  # which stands for all that came with it
                what = self._words("changedTo", name=self._name(changed["recipe"]))
            else:
                what = "; ".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in changed.items())
            rows.append([what, self._at(change["time"]), self._words.find(change["by"], "changers")])
        heading = [self._words(key) for key in ("change", "when", "by")]
        return [self._part("changes", heading, rows)] if rows else []

    def _lots(self) -> list[SheetPart]:
        rows: list[list[Cell]] = [
            [
                lot["name"] + ("" if lot["fully_inspected"] else " *"),
                self._recipes(lot),
                self._at(lot["started"]),
                self._at(lot["ended"]) if lot["ended"] else "",
                Quantity(lot["items"], "count"),
            ]
            for lot in self._output.lots
        ]
        heading = [self._words(key) for key in ("lot", "recipe", "from", "to", "items")]
        doubted = not all(lot["fully_inspected"] for lot in self._output.lots)
        return [
            self._part("lots", heading, rows, self._words("lotsNote") + f" * {self._words('notInspected')}" * doubted)
        ]

    def _part(self, key: str, heading: list[str], rows: list[list[Cell]], note: str = "") -> SheetPart:
        return SheetPart(key, self._words(key), heading, rows, note if rows else self._words("none"))

    def _heading(self, first: str) -> list[str]:
        return [first, self._words("items"), self._words("shareOfItems"), self._words("kg")]

    def _row(self, name: str, amount: Amount) -> list[Cell]:
        share = amount.items / self._whole.items if self._whole.items else None
        return [name, Quantity(amount.items, "count"), Quantity(share, "share"), Quantity(amount.kg, "decimal")]

    def _recipes(self, lot: Lot) -> str:
        names = [lot.get("recipe"), *(change["changed"].get("recipe") for change in lot.get("changes", []))]
        return ", ".join(self._name(name) for name in dict.fromkeys(names) if name)

    def _name(self, name: str) -> str:
        return own.product if (own := self._own.get(name)) else self._words.find(name, "names")

    def _label(self, count: ItemSum) -> str:
        return own_words(count.label, self._own.get(count.product)) or self._words.find(count.label, "names")

    def _cause(self, cause: str) -> str:
        return self._words.find(cause, "lapses", "alarms")

    def _at(self, utc: str) -> datetime:
        return self._local(epoch_s(utc))

    def _local(self, at_s: float) -> datetime:
        return datetime.fromtimestamp(at_s).astimezone(self._zone)

    def _zone_name(self, moment: datetime) -> str:
        return f"{self._zone or moment.tzname()} (UTC{moment.isoformat()[-6:]})"
