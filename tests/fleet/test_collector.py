import csv
import json
import signal
import socket
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from edge_tools.fleet.collector import Collector
from edge_tools.fleet.database import Database
from edge_tools.fleet.keys import public_text

from benchmarks.fleet_faults import FAULTS, run_rounds
from benchmarks.mosquitto import HOST, free_port, until
from benchmarks.process import write_copy
from edge.mqtt.endpoint import Endpoint
from edge.unit_settings import Mqtt
from tests.control.rig import LoopingCamera, loop
from tests.journal.test_journal import GRADE
from tests.line.rig import write_frames, write_line
from tests.mqtt.rig import ROOT, ids, records

ITEMS = "edgesort/default/one/items"


@pytest.fixture
def collect(broker, stack):
    def started(where, name="c", group=None):
        topic = f"$share/{group}/" * bool(group) + "edgesort/+/+/lots"
        before = broker.log.read_text().count(f"\t{topic} (QoS")
        database = stack.enter_context(closing(Database(where, create=True)))
        collector = Collector(Endpoint(Mqtt(host=HOST, port=broker.port), Path()), database, name, group)
        (thread := threading.Thread(target=collector.run)).start()
        collector.end = lambda: collector.stopping.set() or thread.join()
        stack.callback(collector.end)
        until(lambda: broker.subscribed(topic, before + 1))
        return collector

    return started


def query(where, sql):
    with closing(Database(where)) as database:
        return database.query(sql)


def stored(where):
    return [row[0] for row in query(where, "SELECT id FROM items ORDER BY journal, seq")]


def message(some, seq=1):
    return json.dumps({"schema": 1, "journal": "j", "seq": seq, "items": some})


def test_items_lots_and_alarms_are_stored_once(where, collect, broker, heard, open_unit, edgesort, tmp_path):
    collector, unit = collect(where), open_unit(broker.port)
    lot = unit.start_lot("'; DROP TABLE items; --")
    added = [*records(300, label="100% ?"), {"id": "g", "time": "2027-01-02T03:04:05.678Z", **GRADE}]
    unit.on_items(added)
    unit.on_alarm({"time": "t", "code": "camera", "message": "gone", "active": True, "fault": True})
    unit.end_lot()
    until(lambda: len(heard.records("lots")) == 3)
    for each in reversed([each for each in heard.messages if each.topic.endswith(("items", "lots", "alarms"))]):
        heard.client.publish(each.topic, each.payload, 1)
    heard.client.publish(ITEMS, message(last := records(1)), 1)
    until(lambda: collector.new == 302)
    assert (stored(where), collector.repeated) == (ids(added + last), 301)
    assert query(where, "SELECT lot, product, measures FROM items WHERE id = 'g'") == [
        (lot["id"], "banana", '{"a": 1.0}')
    ]
    assert query(where, "SELECT code, fault FROM alarms") == [("camera", True)]
    assert edgesort("fleet", "lots", where, tmp_path / "lots.csv").exit_code == 0
    rows = csv.DictReader((tmp_path / "lots.csv").read_text("utf-8-sig").splitlines())
    assert [(row["unit"], row["label"], row["items"]) for row in rows] == [
        ("one", "'100% ?", "300"),
        ("one", "ripe", "1"),
    ]


def test_a_lines_items_are_collected_with_their_product_and_outcome(collect, start_line, tmp_path):
    collector, running = collect(where := str(tmp_path / "fleet.db")), start_line(product={"min_score": 1})
    until(lambda: running.collected.items)
    items = running.close()["items"]
    until(lambda: collector.new == items)
    rows = query(where, "SELECT DISTINCT product, reject, outcome, area_mm2 > 0 FROM items")
    assert ("demo", True, "ejected", True) in rows and {row[0] for row in rows} == {"demo"}


@pytest.mark.parametrize("where", ["postgres"], indirect=True)
def test_a_postgresql_database_of_format_1_keeps_its_rows_and_takes_outcomes(where):
    """That release made the same tables in both kinds of database."""
    with (
        closing(sqlite3.connect(f"file:{ROOT}/tests/formats/collector-1.db?immutable=1", uri=True)) as old,
        psycopg.connect(where) as db,
    ):
        for table, sql in old.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall():
            db.execute(sql)
            with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in old.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
    before = query(where, "SELECT * FROM items ORDER BY seq")
    assert (len(before), query(where, "SELECT format FROM edgesort")) == (8, [(1,)])
    for added in (1, 0):
        with closing(Database(where, create=True)) as database:
            new = json.loads(message([{"id": "new", "reject": True, "outcome": "missed"}], 9))
            assert database.add([(("default", "line-1"), "items", new)]) == added
            assert [lot["name"] for *_, lot in database.lots()] == ["Farm 12", "Farm 13"]
    assert [row[: len(before[0])] for row in query(where, "SELECT * FROM items WHERE seq < 9 ORDER BY seq")] == before
    assert query(where, "SELECT reject, outcome FROM items WHERE seq = 9") == [(True, "missed")]


def test_a_bad_message_is_skipped_and_blocks_nothing(where, collect, heard, caplog):
    collector = collect(where)
    for payload in ("", "{", message([{"id": 5}]), message(records(1), seq=10**30), message(good := records(2))):
        heard.client.publish(ITEMS, payload, 1)
    until(lambda: collector.new == 2)
    assert stored(where) == ids(good)
    assert caplog.text.count("skipped a message") == 3


def test_collectors_share_the_load(where, collect, heard):
    collectors = [collect(where, name, "plant") for name in "ab"]
    batches = [records(20) for _ in range(30)]
    for index in [*range(30), *range(1, 30)]:  # so that each one's repeats go to the other
        heard.client.publish(ITEMS, message(batches[index], 1 + 20 * index), 1)
    until(lambda: sum(each.new + each.repeated for each in collectors) == 59 * 20)
    assert stored(where) == [name for batch in batches for name in ids(batch)]
    assert sorted(each.new + each.repeated for each in collectors) == [29 * 20, 30 * 20]


def test_nothing_is_acknowledged_while_the_database_fails(collect, heard, tmp_path, caplog):
    collector = collect(where := str(tmp_path / "fleet.db"))
    collector._database._db.execute("PRAGMA query_only = ON")
    heard.client.publish(ITEMS, message(first := records(2)), 1)
    until(lambda: "trying again" in caplog.text)
    collector.end()
    heard.client.publish(ITEMS, message(second := records(2), 3), 1).wait_for_publish()
    collect(where)
    until(lambda: stored(where) == ids(first + second))


def test_what_a_broker_loses_is_found_and_sent_again(where, collect, broker, open_unit, key, fleet, caplog):
    collector = collect(where)
    unit = open_unit(broker.port, mqtt={"command_keys": [public_text(key)]})
    batches = [records(5), records(7), records(3)]
    unit.on_items(batches[0])
    until(lambda: collector.new == 5)
    collector.end()
    unit.on_items(batches[1])
    unit.journal.flush()
    until(lambda: not unit.journal.backlog)
    with unit.journal.store() as store:
        assert store.marks.delivered == 2
    assert "held nothing" not in caplog.text
    broker.close(signal.SIGKILL)
    broker.start()
    collector = collect(where)
    until(lambda: broker.subscribed("edgesort/default/one/command"))
    unit.on_items(batches[2])
    until(lambda: collector.new == 3)
    until(lambda: "the broker held nothing for this collector" in caplog.text)
    result = fleet("gaps", where)
    assert (result.exit_code, "default/one: 7 items from number 6" in result.output) == (1, True)
    assert fleet("gaps", where, "--resend").exit_code == 0
    until(lambda: stored(where) == [name for batch in batches for name in ids(batch)])
    assert fleet("gaps", where).output == "no gaps\n"


def test_a_broker_that_shortens_the_session_is_named(tmp_path, stack, caplog):
    server = stack.enter_context(socket.create_server((HOST, 0)))

    def greet():
        for _ in range(2):  # the question of its version, and the collector itself
            stream = stack.enter_context(server.accept()[0])
            stream.recv(1000)
            stream.sendall(b"\x20\x08\0\0\x05\x11" + (3600).to_bytes(4, "big"))

    threading.Thread(target=greet, daemon=True).start()
    database = stack.enter_context(closing(Database(str(tmp_path / "fleet.db"), create=True)))
    collector = Collector(Endpoint(Mqtt(host=HOST, port=server.getsockname()[1]), Path()), database, "c")
    (thread := threading.Thread(target=collector.run)).start()
    stack.callback(lambda: collector.stopping.set() or thread.join())
    until(lambda: "holds messages for only 60 min" in caplog.text)


def test_a_database_error_is_one_line_without_the_password(edgesort, tmp_path):
    (tmp_path / "junk.db").write_text("junk" * 100)
    for where, told in [
        (f"postgresql://me:hunter2@{HOST}:{free_port()}/x", "connection failed"),
        ("postgresql://me:hunter2%zz@[/x", "not a PostgreSQL URL"),
        ("mysql://me:hunter2@x", "starts with postgresql://"),
        (tmp_path / "none.db", "no such file"),
        (tmp_path / "junk.db", "not a database"),
    ]:
        output = edgesort("fleet", "lots", where, tmp_path / "lots.csv").output
        assert (told in output, "hunter2" in output, output.count("\n")) == (True, False, 1), output


def test_rounds_of_faults_lose_nothing_and_repeat_nothing(tmp_path):
    write_frames(tmp_path / "loop", loop()[1])
    line = write_line(tmp_path, camera={"source": "loop", "fps": 1 / LoopingCamera.period_s})
    (folder := tmp_path / "run").mkdir()
    faults, journalled, collected = run_rounds(write_copy(line, folder, 300), len(FAULTS), seed=1)
    assert set(faults) == set(FAULTS)
    assert len(journalled) > 10
    assert sorted(collected) == sorted(journalled)
