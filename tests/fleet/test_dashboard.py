"""The Grafana dashboard's queries, on PostgreSQL, and the sums that make them and `gaps` quick."""

import json
import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import psycopg
import pytest
from edge_tools.fleet.database import Database
from edge_tools.fleet.summaries import RUNS_MATCH_ITEMS, gaps_between
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.clock import utc_text
from edge.journal.events import alarm_of
from edge.journal.lots import OpenLot

ROOT = Path(__file__).parents[2]
DASHBOARD = json.loads((ROOT / "examples/grafana/lines.json").read_text())
START_S = 1_700_000_400
ONE, OTHER = ("north", "o'ne"), ("north", "two")
on_postgres = pytest.mark.parametrize("where", ["postgres"], indirect=True)


def items(first_seq, count, at_s=0, label="good", **others):
    record = {"time": utc_text(START_S + at_s), "product": "nut", "label": label, "unsure": False, "along_mm": 1.0}
    record |= {"reject": label != "good", "outcome": "passed" if label == "good" else "ejected", **others}
    return {"journal": "j", "seq": first_seq, "items": [record | {"id": str(first_seq + i)} for i in range(count)]}


def shown(where, units, span_s=(0, 3599), interval_ms=1000):
    """Each panel's rows, with Grafana's macros and variables written out as its manual says."""
    values = {"$__unixEpochFrom()": START_S + span_s[0], "$__unixEpochTo()": START_S + span_s[1]}
    values["$__interval_ms"] = interval_ms
    values["${unit:sqlstring}"] = ",".join("'{}'".format(unit.replace("'", "''")) for unit in units)
    found = {}
    with psycopg.connect(where) as db:
        db.execute("SET TIME ZONE 'Asia/Kathmandu'")
        db.execute(re.search("```sql(.*?)```", (ROOT / "docs/dashboards.md").read_text(), re.DOTALL)[1])
        db.execute("GRANT USAGE ON SCHEMA public TO grafana; SET ROLE grafana")
        for panel in DASHBOARD["panels"]:
            [sql] = [target["rawSql"] for target in panel["targets"]]
            for name, value in values.items():
                sql = sql.replace(name, str(value))
            found[panel["title"]] = db.execute(sql).fetchall()
        db.rollback()
    return found


def at(seconds):
    return datetime.fromtimestamp(START_S + seconds, timezone.utc)


@on_postgres
def test_every_panel_gives_the_figures_of_the_chosen_units_and_time(where):
    sent = [items(1, 60), items(61, 30, 61, "mouldy"), items(91, 6, 62, "mouldy", outcome="missed")]
    sent += [items(97, 4, 63, unsure=True, reject=True, outcome="ejected"), items(101, 9, -1), items(110, 9, 3600)]
    sent += [items(119, 9, replay=True), items(128, 9, along_mm=None), items(137, 1, time="soon")]
    changes = [(-60, "camera", True), (120, "camera", False), (3540, "focus", True)]
    alarms = [alarm_of(utc_text(START_S + at_s), code, "why", active, active) for at_s, code, active in changes]
    lot = OpenLot.named("a", 5, False).snapshot() | {"started": utc_text(START_S - 9), "ended": utc_text(START_S + 9)}
    lots = [lot | {"items": 60, "recipe": "Export"}, lot | {"id": "b", "replay": True}]
    deliveries = [*((ONE, "items", each) for each in sent), (OTHER, "items", items(1, 100))]
    deliveries += [
        (ONE, kind, {"journal": "j", "seq": 1, kind: each}) for kind, each in (("alarms", alarms), ("lots", lots))
    ]
    with closing(Database(where, create=True)) as database:
        assert [database.add(deliveries), database.add(deliveries)] == [237, 0]
        units = [name for (name,) in database.query(DASHBOARD["templating"]["list"][1]["query"])]
    one = units[0]
    assert units == ["north/o'ne", "north/two"]
    assert shown(where, [one]) == {
        "Items": [(100,)],
        "Yield by count": [(0.6,)],
        "Unsure": [(0.04,)],
        "Not sorted as decided": [(6,)],
        "Items a minute": [(at(0), one, 60), (at(60), one, 40)],
        "Share of rejects": [(at(0), one, 0), (at(60), one, 1)],
        "Defects by class": [("nut", "mouldy", 36), ("nut", "unsure", 4)],
        "Units": [(one, 100, 60)],
        "Time in fault, by cause": [(one, "camera", 2), (one, "focus", 1)],
        "Lots": [(one, "a", "Export", at(-9), at(9), 60, True, 0)],
        "Alarms": [(at(3540), one, "focus", "fault", "why"), (at(120), one, "camera", "cleared", "why")],
    }
    both = shown(where, units, interval_ms=600_000)
    assert (both["Yield by count"], both["Items a minute"]) == ([(0.8,)], [(at(0), unit, 10) for unit in units])
    assert shown(where, units, (-9000, -8000))["Items"] == [(0,)]


def test_sums_stay_true_when_collectors_race_with_repeats(where):
    random = np.random.default_rng(1)
    sent = [(ONE, "items", items(1 + 10 * index, 10, 7 * index)) for index in range(60) if index not in (0, 20, 21)]

    def collect(order):
        with closing(Database(where, create=True)) as database:
            return sum(database.add([sent[index] for index in some]) for some in np.array_split(order, 15))

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(collect, [random.permutation(len(sent)) for _ in range(3)])) == 570
    with closing(Database(where)) as database:
        assert [gap[3:] for gap in database.gaps()] == [(1, 10), (201, 20)]
        assert (len(database.query("SELECT * FROM runs")), database.query(RUNS_MATCH_ITEMS)) == (2, [(True,)])
        if where.startswith("postgres"):
            assert database.query("SELECT sum(items) FROM minutes") == [(570,)]
        database.query("DELETE FROM items WHERE seq = 300 RETURNING seq")
        assert [gap[3:] for gap in database.gaps()] == [(1, 10), (201, 20), (300, 1)]


@on_postgres
def test_an_upgrade_sums_what_was_there(where, tmp_path):
    old = shutil.copy(ROOT / "tests/formats/collector-1.db", tmp_path)
    with closing(sqlite3.connect(old)) as source, psycopg.connect(where) as target:
        source.execute("DELETE FROM items WHERE seq = 3")
        source.commit()
        for name, statement in source.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall():
            target.execute(statement)
            with target.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                for row in source.execute(f"SELECT * FROM {name}"):
                    copy.write_row(row)
    for place in (old, where):
        for create in (False, True):
            with closing(Database(place, create=create)) as database:
                assert [gap[3:] for gap in database.gaps()] == [(3, 1)]
                assert not create or database.query(RUNS_MATCH_ITEMS) == [(True,)]
    figures = shown(where, ["default/line-1"], (0, 10**9))
    assert (figures["Items"], figures["Yield by count"]) == ([(7,)], [(None,)])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 40), st.integers(0, 5))))
def test_gaps_are_exactly_the_numbers_that_no_run_holds(runs):
    held = {(journal, seq) for journal, first, more in runs for seq in range(first, first + more + 1)}
    gaps = gaps_between(("s", "u", journal, first, first + more) for journal, first, more in runs)
    lacking = [(gap.journal, seq) for gap in gaps for seq in range(gap.seq, gap.seq + gap.items)]
    assert lacking == sorted({(journal, seq) for journal, last in held for seq in range(1, last)} - held)
