"""Reports' figures, against the items that the journal holds."""

import json
import sqlite3
import time
from collections import Counter
from contextlib import closing
from datetime import date, datetime
from itertools import pairwise
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.clock import utc_text
from edge.control import reports
from edge.control.reports import Reports, astray, kept, rejected
from edge.control.unit import Unit
from edge.errors import EdgesortError
from edge.journal import buffer, journal, lots, production
from edge.journal.events import alarm_of
from edge.journal.home import JOURNAL
from edge.journal.shifts import day_span, shift_at, shifts_of
from edge.packs.pack import Words
from edge.strict import validated
from edge.unit_settings import UnitSettings
from edge.web.line_report import ReportWriter
from edge.web.words import page_words

START_S = 1_800_000_000  # a whole hour
HOUR = (START_S, START_S + 3600)


class Plant:
    """A line's unit on a clock that moves only when told."""

    def __init__(self, monkeypatch, stack):
        self.now_s, self.made, self._stack = START_S, 0, stack
        clock = SimpleNamespace(time=lambda: self.now_s, monotonic=lambda: self.now_s, time_ns=time.time_ns)
        for module in (buffer, journal, lots, production, reports):
            monkeypatch.setattr(module, "time", clock)
        monkeypatch.setattr(journal, "WRITE_EVERY_S", 1000)

    def open(self, replay=False, **kept):
        self.unit = Unit(validated(UnitSettings, {"unit": "one", "journal": kept}, "unit"), role="line", replay=replay)
        self._stack.callback(self.close)
        self.unit.start()
        self.unit.on_state("running")
        self.reports = Reports(self.unit.journal, replay)

    def close(self):
        if self.unit.state != "stopped":
            self.unit.close()

    def wait(self, seconds, speed_mm_s=500):
        self.unit.on_stats({"speed_mm_s": speed_mm_s})
        for _ in range(seconds):
            self.now_s += 0.999
            self.unit.on_stats({"speed_mm_s": speed_mm_s})
            self.now_s = round(self.now_s)

    def feed(self, count, label="good", outcome=None, area_mm2=100, product="nut", unsure=False, **others):
        reject = label != "good" or unsure
        record = {"time": utc_text(self.now_s), "product": product, "label": label, "unsure": unsure, "reject": reject}
        record |= {"ejector": "reject" if reject else None, "outcome": outcome or ("ejected" if reject else "passed")}
        record |= {"length_mm": 12, "area_mm2": area_mm2, "replay": self.unit.replay, **others}
        self.unit.on_items([record | {"id": str(self.made + index)} for index in range(count)])
        self.made += count

    def fault(self, code, seconds):
        self.unit.on_alarm(alarm_of(utc_text(self.now_s), code, "why", True, True))
        self.unit.on_state("fault")
        self.wait(seconds)
        self.unit.on_uninspected(500 * seconds, code)
        self.unit.on_alarm(alarm_of(utc_text(self.now_s), code, "why", False, False))
        self.unit.on_state("running")


@pytest.fixture
def plant(monkeypatch, stack):
    (made := Plant(monkeypatch, stack)).open()
    return made


def spent(output):
    return {spell.activity: (round(spell.seconds), spell.uninspected_mm) for spell in output.spells}


def test_a_lot_and_its_shift_give_weights_yield_downtime_and_what_went_unseen(plant):
    plant.feed(50)
    plant.wait(60)
    lot = plant.unit.start_lot("a")["id"]
    plant.feed(800)
    plant.feed(150, "mouldy", area_mm2=60)
    plant.feed(10, "mouldy", "missed", area_mm2=60)
    plant.feed(40, unsure=True, area_mm2=260)
    plant.wait(100)
    assert (plant.reports.of_lot(lot).amount(), plant.reports.of_lot(lot).yield_share) == ((1000, None), 0.8)
    plant.fault("camera", 30)
    plant.wait(20, speed_mm_s=0)
    plant.close()
    plant.now_s += 300
    plant.open()
    plant.wait(10)
    plant.unit.end_lot(lot)
    plant.wait(5)
    mean_mm2 = (850 * 100 + 160 * 60) / 1010
    plant.reports.weigh("nut", 100, 100 * mean_mm2 * 0.005)

    output = plant.reports.of_lot(lot)
    amounts = [output.amount(which) for which in (bool, kept, rejected, astray)]
    assert [each.items for each in amounts] == [1000, 800, 190, 10]
    assert [each.kg for each in amounts] == pytest.approx([0.5, 0.4, 0.097, 0.003])
    times = {"stopped": (300, 0), "running": (110, 0), "camera": (30, 15_000), "belt_standing": (20, 0)}
    assert {key: value for key, value in spent(output).items() if any(value)} == times
    shift = plant.reports.of_span(*HOUR)
    assert (shift.amount(), [each["name"] for each in shift.lots]) == ((1050, pytest.approx(0.525)), ["a"])
    assert {key: value for key, value in spent(shift).items() if any(value)} == times | {"running": (175, 0)}
    assert [(each["items"], each["ejected"]) for each in plant.reports.minutes(*HOUR)][:2] == [(50, 0), (1000, 190)]


def test_any_span_matches_the_items_in_the_journal_though_writes_fail(plant):
    random = np.random.default_rng(1)
    for step in range(120):
        plant.feed(int(random.integers(1, 30)), str(random.choice(["good", "split"])))
        plant.wait(int(random.integers(0, 9)))
        with plant.unit.journal.store() as store:
            store._db.execute(f"PRAGMA query_only = {30 < step < 50}")
        if random.random() < 0.5:
            plant.unit.journal.flush()
    plant.unit.journal.flush()
    with closing(sqlite3.connect(plant.unit.home / JOURNAL)) as db:
        rows = db.execute("SELECT records FROM log WHERE kind = 'items'").fetchall()
    items = [item for (text,) in rows for item in json.loads(b"[%s]" % text)]
    assert len(items) == plant.made
    for first, last in [(0, 60), (1, 2), (2, 5)]:
        span = START_S + 60 * first, START_S + 60 * last
        truth = Counter(item["label"] for item in items if utc_text(span[0]) <= item["time"] < utc_text(span[1]))
        assert {each.label: each.items for each in plant.reports.of_span(*span).counts} == truth


def test_a_later_sample_leaves_earlier_reports_alone_and_an_absurd_one_is_refused(plant):
    with pytest.raises(EdgesortError, match="measured no nut"):
        plant.reports.weigh("nut", 100, 50)
    lot = plant.unit.start_lot("a")["id"]
    plant.feed(1000)
    for items, grams in [(100, 0.05), (1, 50_000)]:
        with pytest.raises(EdgesortError, match="can't be right"):
            plant.reports.weigh("nut", items, grams)
    plant.reports.weigh("nut", 100, 50)
    plant.unit.end_lot()
    plant.wait(5)
    plant.reports.weigh("nut", 100, 70)
    assert [plant.reports.of_lot(lot).amount().kg, plant.reports.of_span(*HOUR).amount().kg] == pytest.approx(
        [0.5, 0.7]
    )
    plant.feed(1, product="bean")
    assert plant.reports.of_span(*HOUR).amount() == (1001, None)
    assert plant.reports.of_span(*HOUR).amount(lambda each: each.product == "nut").kg == pytest.approx(0.7)


def test_old_minutes_go_and_lots_stay_and_a_replay_is_kept_apart(plant):
    plant.close()
    plant.open(max_mb=1)
    lot = plant.unit.start_lot("a")["id"]
    for _ in range(130):
        plant.feed(1)
        plant.now_s += 59
        plant.wait(1)
        plant.unit.journal.flush()
    everything = START_S, START_S + 86_400
    output = plant.reports.of_span(*everything)
    assert 100 <= output.amount().items < 130 and output.recorded_from_s > START_S
    assert plant.reports.of_lot(lot).amount().items == 130
    plant.close()
    plant.open(replay=True)
    plant.feed(7)
    assert plant.reports.of_span(*everything).amount().items == 7


def test_a_lot_from_before_these_sums_gives_its_counts_and_claims_no_more(plant):
    lot = plant.unit.start_lot("a")["id"]
    plant.feed(5)
    plant.reports.weigh("nut", 100, 50)
    with plant.unit.journal.store() as store, store._db as db:
        db.execute("DELETE FROM counts")
    plant.feed(2, "split")
    output = plant.reports.of_lot(lot)
    assert (output.amount(), output.yield_share) == ((7, None), None)


def test_a_report_tells_foreign_things_and_rules_from_classes(plant):
    lot = plant.unit.start_lot("a")["id"]
    plant.feed(5, reason="label")
    plant.feed(6, "split", reason="threshold")
    plant.feed(4, unsure=True, reason="foreign")
    plant.feed(3, unsure=True, reason="low_score")
    plant.feed(2, "L7", rule="small")
    plant.feed(1, outcome="swept")
    own = {"nut": Words(product="Nut", labels={"L7": "Lean"})}
    sheet = ReportWriter(plant.reports.of_lot(lot), "one", page_words("en"), None, own).sheet("shiftTitle").as_json()
    totals, defects, grades = ({name: int(items) for name, items, *_ in part["rows"]} for part in sheet["parts"][:3])
    assert (list(totals.values()), grades) == ([21, 5, 15, 1], {"good": 5})
    assert defects == {"Foreign things": 4, "Unsure": 3, "L7 Lean (small)": 2, "split (over a threshold)": 6}


def test_the_night_on_which_clocks_go_back_is_an_hour_longer():
    zone = ZoneInfo("Europe/Berlin")
    night = shift_at(datetime(2026, 10, 25, 1, tzinfo=zone).timestamp(), ["06:00", "14:00", "22:00"], zone)
    assert (datetime.fromtimestamp(night[0], zone).hour, night[1] - night[0]) == (22, 9 * 3600)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.dates(date(2026, 3, 27), date(2026, 4, 7)),
    st.lists(st.sampled_from(["00:00", "02:30", "03:00", "06:45", "23:59"]), min_size=1),
    st.sampled_from(["Europe/Berlin", "Asia/Kathmandu", "America/Santiago", "Australia/Lord_Howe"]),
)
def test_shifts_cover_each_day_once(day, starts, zone):
    spans, (first_s, last_s) = shifts_of(day, starts, ZoneInfo(zone)), day_span(day, ZoneInfo(zone))
    assert spans[0][0] <= first_s < spans[0][1] and spans[-1][0] < last_s <= spans[-1][1]
    assert all(a[0] < a[1] == b[0] for a, b in pairwise(spans))
