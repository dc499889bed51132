"""What the collector keeps beside its items, so that `gaps` and a dashboard need not read them all."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

Run = tuple[str, str, str, int, int]  # a site, a unit, its journal, and the first and last of neighbouring numbers

RUNS_TABLE = (
    "CREATE TABLE runs (site TEXT, unit TEXT, journal TEXT, first_seq BIGINT, last_seq BIGINT, "
    "PRIMARY KEY (site, unit, journal, first_seq))"
)
# Counting is several times as fast as the window, which then sees only the journals that lack something.
RUNS_IN_ITEMS = """
WITH journals AS (SELECT site, unit, journal, count(*) AS held, max(seq) AS last_seq FROM items GROUP BY 1, 2, 3)
SELECT site, unit, journal, 1, last_seq FROM journals WHERE held >= last_seq
UNION ALL
SELECT site, unit, journal, min(seq), max(seq) FROM (
    SELECT site, unit, journal, seq, seq - dense_rank() OVER (PARTITION BY site, unit, journal ORDER BY seq) AS run
    FROM journals JOIN items USING (site, unit, journal) WHERE held < last_seq
) AS numbered GROUP BY site, unit, journal, run
"""
# In one statement, so of one moment. They differ if rows were added or deleted by hand.
RUNS_MATCH_ITEMS = "SELECT (SELECT count(*) FROM items) = (SELECT coalesce(sum(last_seq - first_seq + 1), 0) FROM runs)"

MINUTE_KEY = "minute, site, unit, product, label, unsure, reject, outcome"
MINUTES_TABLE = (
    'CREATE TABLE minutes (minute TEXT COLLATE "C", site TEXT, unit TEXT, product TEXT, label TEXT, unsure BOOLEAN, '
    f"reject BOOLEAN, outcome TEXT, items BIGINT, area_mm2 FLOAT, PRIMARY KEY ({MINUTE_KEY}))"
)
# Lines' production only: a hand-fed unit's grades have no place on a belt, and may yet be corrected.
ADD_MINUTES = rf"""
INSERT INTO minutes
SELECT left(time, 16), site, unit, coalesce(product, ''), label, unsure, coalesce(reject, false), coalesce(outcome, ''),
    count(*), coalesce(sum(area_mm2), 0)
FROM $items WHERE NOT replay AND along_mm IS NOT NULL AND time ~ '^\d{{4}}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d'
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8 ORDER BY 1, 2, 3, 4, 5, 6, 7, 8
ON CONFLICT ({MINUTE_KEY})
DO UPDATE SET items = minutes.items + excluded.items, area_mm2 = minutes.area_mm2 + excluded.area_mm2
"""


class SeqGap(NamedTuple):
    site: str
    unit: str
    journal: str
    seq: int
    items: int


def merged(runs: Iterable[Run]) -> list[Run]:
    """In order, with those that touch or overlap made one."""
    joined: list[Run] = []
    for run in sorted(runs):
        if joined and joined[-1][:3] == run[:3] and run[3] <= joined[-1][4] + 1:
            joined[-1] = (*joined[-1][:4], max(joined[-1][4], run[4]))
        else:
            joined.append(run)
    return joined


def gaps_between(runs: Iterable[Run]) -> list[SeqGap]:
    gaps = []
    for (site, unit, journal), its_runs in groupby(merged(runs), lambda run: run[:3]):
        expected = 1
        for *_, first, last in its_runs:
            if first > expected:
                gaps.append(SeqGap(site, unit, journal, expected, first - expected))
            expected = last + 1
    return gaps
