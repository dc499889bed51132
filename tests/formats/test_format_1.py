"""Files that release 0.1.0 wrote from made-up items: a lot of five that ended, and one of three that is open."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from edge_tools.fleet.database import Database

from edge.journal.store import Store, read_lots

HERE = Path(__file__).parent


def rows(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


def test_a_journal_keeps_its_lots_and_its_undelivered_items(tmp_path):
    path = Path(shutil.copy(HERE / "journal-1.db", tmp_path))
    assert rows(path, "PRAGMA user_version") == [(1,)]
    lots = [json.loads(text) for (text,) in rows(path, "SELECT lot FROM lots")]
    assert [lot["name"] for lot in lots] == ["Farm 12", "Farm 13"]
    assert list(read_lots(path)) == lots
    for _ in ("upgraded", "opened again"):
        with closing(Store(path, 1 << 26)) as store:
            assert store.lots() == lots
            batches = [json.loads(batch.payload) for batch in iter(store.next_batch, None)]
            assert [len(batch["items"]) for batch in batches if "items" in batch] == [5, 3]
    assert rows(path, "PRAGMA user_version") == [(2,)]


def test_a_collectors_database_keeps_its_rows_and_takes_outcomes(tmp_path):
    path = shutil.copy(HERE / "collector-1.db", tmp_path)
    before = rows(path, "SELECT * FROM items ORDER BY seq")
    assert (len(before), rows(path, "SELECT format FROM edgesort")) == (8, [(1,)])
    with closing(Database(str(path))) as reader:
        lots = list(reader.lots())
    assert [lot["name"] for _, _, lot in lots] == ["Farm 12", "Farm 13"]
    message = {"journal": "new", "seq": 9, "items": [{"id": "new", "reason": "label", "outcome": "missed"}]}
    with closing(Database(str(path), create=True)) as database:
        database.add([(("default", "line-1"), "items", message)])
        assert list(database.lots()) == lots
    *kept, new = rows(path, "SELECT * FROM items ORDER BY seq")
    assert kept == [(*row, *[None] * 6) for row in before]
    assert new[-2:] == ("label", "missed")


@pytest.mark.parametrize("size", [0, 1])
def test_a_journal_cut_to_a_stump_is_not_taken_for_a_new_one(tmp_path, size):
    (path := tmp_path / "journal.db").write_bytes((HERE / "journal-1.db").read_bytes()[:size])
    with pytest.raises(sqlite3.DatabaseError, match="cut to"):
        Store(path, 1 << 26)
