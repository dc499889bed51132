"""A record for each supplier: several lots, changes with who and when, and what the supplier is handed."""

import html
import http.client
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import cv2
import pytest
from edge_tools.fleet.database import Database

from benchmarks.mosquitto import HOST, until
from edge.errors import Conflict
from edge.journal import lots
from edge.journal.journal import Journal
from edge.journal.store import read_lots
from edge.packs.grades import Grade, Graded
from edge.station import station
from edge.station.entry import Wish
from edge.station.station import Ticket
from tests.web.rig import HOSTILE, beans, encoded, fruit

FORM = "multipart/form-data; boundary=x"


def text_of(reply):
    assert reply.status == 200, reply.body
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", reply.body.decode())).split())


def test_a_photo_goes_to_the_lot_that_it_names_and_never_to_a_guess(open_station):
    unit, photo = open_station(), beans("red")
    assert unit.grade("beans", photo).json["lot"] is None
    wang = unit.start("王记\u3000香蕉")
    assert unit.grade("beans", photo).json["lot_id"] == wang
    li = unit.start("Li")
    assert "several lots" in unit.grade("beans", photo).refused(409)
    assert "several lots" in unit.post("/api/lots/end").refused(409)
    assert [unit.grade("beans", photo, lot=lot).json["lot_id"] for lot in (li, "王记 香蕉", "")] == [li, wang, None]
    assert "is open" in unit.post("/api/lots/start", name="ＬＩ").refused(409)  # noqa: RUF001
    assert unit.post("/api/lots/end", id=li).json == unit.post("/api/lots/end", id=li).json
    assert "has ended" in unit.grade("beans", photo, lot=li).refused(409)
    assert unit.post("/api/lots/start", name="Li", id=li).json["ended"]  # a late repeat starts nothing
    unit.post("/api/lots/reopen", id=li)
    unit.close()
    unit = open_station()
    assert unit.grade("beans", photo, lot=li).json["lot"] == "Li"
    assert unit.totals == {"王记\u3000香蕉": {"red": 2}, "Li": {"red": 2}}


def test_an_upload_with_a_key_counts_once_whatever_happens_between(open_station):
    unit, photo = open_station(), beans("red")
    lot = unit.start("a")
    with ThreadPoolExecutor(4) as pool:
        [first] = {reply.json["id"] for reply in pool.map(lambda key: unit.grade("beans", photo, key), "kkxy")}
    again = unit.grade("beans", photo, "picked twice").json
    assert (again["id"], again["repeated"]) == (first, True)
    other = unit.grade("beans", beans("blue"), "other").json
    unit.change(other, "void")
    unit.post("/api/lots/end")
    unit.close()
    unit = open_station()
    assert unit.grade("beans", beans("blue"), "other", lot=lot).json["void"]
    assert (unit.get("/api/sent/other").json["id"], unit.get("/api/sent/never").json) == (other["id"], None)
    assert (unit.totals, len(unit.history)) == ({"a": {"red": 1}}, 2)


def test_phones_whose_uploads_hang_hold_up_no_other(open_station, stack):
    unit = open_station()
    for _ in range(8):
        link = stack.enter_context(closing(http.client.HTTPConnection(HOST, unit.port)))
        link.request("POST", "/api/grade", b"--x", {"Content-Type": FORM, "Content-Length": "5000000"})
    assert unit.grade("beans", beans("red"), by="A\0nn\n").json["by"] == "A nn"


def test_one_picture_is_not_both_sides_and_a_first_side_can_be_tried(open_station):
    unit = open_station()
    for copy in (fruit(30), encoded(cv2.resize(fruit(30), None, fx=2, fy=2), ".jpg")):
        assert "same side" in unit.grade("fruit", fruit(30), other_side=copy).refused(400)
    tried = [unit.grade("fruit", photo, trial="true").json["reason_code"] for photo in (fruit() // 8, fruit())]
    assert (tried, unit.history) == (["dark", None], [])


def test_nobody_overwrites_what_they_have_not_seen(open_station):
    unit = open_station()
    a, b = unit.start("a"), unit.start("b")
    seen = unit.grade("beans", beans("red", "red"), lot=a).json
    assert unit.correct(seen, "blue", by="Ann").json == unit.correct(seen, "blue", by="Ann").json
    for reply in (unit.correct(seen, "green"), unit.correct(seen, None), unit.change(seen, "void")):
        assert "Ann changed this" in reply.refused(409)
    seen = unit.correct(seen, "green", item=1, by="Bo").json  # another item is another matter
    moved = unit.change(seen, "move", lot=b, by="Bo").json
    assert unit.change(seen, "move", lot=b).json == moved
    assert "Bo changed this" in unit.change(seen, "move", lot="").refused(409)
    assert unit.totals == {"a": {}, "b": {"blue": 1, "green": 1}}
    voided = unit.change(moved, "void").json
    assert unit.totals == {"a": {}, "b": {}}
    changes = unit.change(voided, "restore", by="Ann").json["changes"]
    assert [(each["action"], each["by"], each["was"], each["now"]) for each in changes] == [
        ("correct", "Ann", "red", "blue"),
        ("correct", "Bo", "red", "green"),
        ("move", "Bo", "a", "b"),
        ("void", HOST, None, None),
        ("restore", "Ann", None, None),
    ]
    assert seen["time"] <= changes[0]["time"] <= changes[-1]["time"]


def test_a_lot_is_graded_by_its_own_limits(open_station):
    def set_limits(lot, limits, was=(0.02, 0.1)):
        return unit.post("/api/lots/limits", lot=lot, product="fruit", limits=limits, was=was, by="Ann")

    unit = open_station()
    a, b = unit.start("a"), unit.start("b")
    entries = [unit.grade("fruit", fruit(20), lot=a).json for _ in range(3)]  # a twentieth of the skin
    unit.correct(entries[0], "P")
    assert set_limits(a, [0.2, 0.1]).status == set_limits(a, [0.1]).status == 400
    assert set_limits(a, [0.001, 0.01]).json == set_limits(a, [0.001, 0.01]).json
    assert "someone else" in set_limits(a, [0.3, 0.4]).refused(409)
    assert unit.totals["a"] == {"P": 1, "2": 2}
    unit.change(unit.history[0], "move", lot=b)
    unit.close()
    unit = open_station()
    for lot in (a, b, unit.start("c")):
        unit.grade("fruit", fruit(20), lot=lot)
    assert unit.totals == {"a": {"P": 1, "2": 2}, "b": {"1": 2}, "c": {"2": 1}}
    assert "P up to 0.1%, 1 up to 1%" in text_of(unit.get(f"/api/lots/{a}/sheet"))


def test_whatever_people_do_the_rows_the_totals_the_journal_and_the_collector_agree(
    open_station, broker, heard, tmp_path, monkeypatch
):
    def collected():
        with closing(Database(str(tmp_path / "fleet.db"), create=True)) as database:
            for kind in ("corrections", "items"):  # in any order, and twice
                database.add([(("s", "u"), kind, message) for message in heard.of(kind)[::-1] * 2])
            rows = database.query("SELECT lot, label, unsure FROM counted_items WHERE lot IS NOT NULL")
        return Counter((lot, label, bool(unsure)) for lot, label, unsure in rows)

    def counts(lots):
        latest = {lot["id"]: lot for lot in sorted(lots, key=lambda lot: lot["revision"])}.values()
        return {(lot["id"], each["label"], each["unsure"]): each["items"] for lot in latest for each in lot["totals"]}

    rng, labels, mqtt = random.Random(1), ["red", "green", "blue"], {"host": HOST, "port": broker.port}
    unit = open_station(mqtt=mqtt)
    places, entries = [unit.start("a"), unit.start("b"), ""], []
    with monkeypatch.context() as patch:
        for step in range(150):
            if step == 100:  # from here the journal gets nothing, as if the power were cut before it could
                patch.setattr(Journal, "relay", lambda *_: None)
                patch.setattr(Journal, "flush", lambda _: False)
            if step % 10 == 0:
                items = [Graded(rng.choice(labels), 0.5, [0, 0, 9, 9], rng.random() < 0.4) for _ in range(3)]
                entries.append(unit.station.record("beans", [beans()], Grade(items), Ticket(rng.choice(places))))
            item, action = rng.randrange(3), rng.choice(["void", "restore", "restore"])
            wishes = [Wish("correct", item, rng.choice([*labels, None])), Wish(action, rng.choice([item, None]))]
            wish = rng.choice([*wishes, Wish("move", lot_id=rng.choice(places) or None)])
            with suppress(Conflict):
                unit.station.books.change(rng.choice(entries)["id"], wish, rng.choice([0, 99, 99]), "Ann")
        unit.close()
    unit = open_station(mqtt=mqtt)
    totals = counts(unit.get("/api/lots").json)
    rows = [row for row in unit.get("/api/history.csv").rows if row["lot_id"] and row["grade"]]
    assert Counter((row["lot_id"][-16:], row["grade"], row["unsure"] == "True") for row in rows) == totals
    assert len(totals) > 6
    until(lambda: collected() == totals)
    until(lambda: counts(lot for message in heard.of("lots") for lot in message["lots"]) == totals)
    assert counts(read_lots(unit.home / "journal.db")) == totals


def test_a_sheet_is_one_suppliers_in_local_time_and_words(open_station, monkeypatch):
    for module in (lots, station):
        monkeypatch.setattr(module, "utc_text", lambda _: "2020-06-30T17:30:00.000Z")
    unit = open_station()
    wang, li = unit.start(f"王记 {HOSTILE[0]}"), unit.start("Secret Li")
    unit.grade("beans", beans("red", "green", "dull"), lot=wang)
    unit.grade("steak", beans() // 9, lot=wang)
    unit.change(unit.grade("beans", beans("blue"), lot=wang).json, "move", lot=li, by="Bo")
    unit.change(unit.grade("beans", beans("red"), lot=li).json, "move", lot=wang, by="Bo")
    wrong = unit.grade("beans", beans("blue"), lot=wang).json
    unit.post("/api/lots/end", id=wang)
    unit.change(wrong, "void", by=HOSTILE[1])

    reply = unit.get(f"/api/lots/{wang}/sheet.html?language=zh&zone=Asia/Shanghai")
    sheet = text_of(reply)
    assert "开始 2020-07-01 01:30:00" in sheet and "Asia/Shanghai, UTC+08:00" in sheet
    assert "绿豆 1 25.0% 红豆 2 50.0% 不确定 1 25.0% 合计 4 " in sheet
    assert all(words in sheet for words in ("Bo 移出本批次", "Bo 移入本批次", f"{HOSTILE[1]} 作废", "结束后有过改动"))
    assert "Secret" not in sheet and not re.search(r"<(img|script|link)", reply.body.decode())
    assert "%E7%8E%8B%E8%AE%B0" in reply.headers["content-disposition"]
    assert "Started 2020-06-30 13:30:00" in text_of(unit.get(f"/api/lots/{wang}/sheet?zone=America/New_York"))

    reply = unit.get(f"/api/lots/{wang}/items.csv?zone=Asia/Calcutta", {"Accept-Language": "zh-CN"})
    assert Counter(row["等级"] for row in reply.rows if row["计入数量"] == "1") == {"红豆": 2, "绿豆": 1, "不确定": 1}
    assert reply.rows[0]["时间 (Asia/Calcutta, UTC+05:30)"] == "2020-06-30 23:00:00"
    assert b"Secret" not in reply.body
    for query in ("zone=../etc", "zone=Asia", "zone=Mars/Base", "language=xx"):
        assert query.partition("=")[0] in unit.get(f"/api/lots/{wang}/sheet?{query}").refused(400)


@pytest.mark.parametrize("query, found", [("", 57), ("name=FARM%200", 10), ("until=2001", 0), ("name=%25", 0)])
def test_every_old_lot_can_be_found(open_station, query, found):
    unit = open_station()
    with unit.station.history.writing():
        for number in range(57):
            unit.station.books.end_lot(unit.station.books.start_lot(f"Farm {number:02}")["id"])
    page, seen = {"more": True}, []
    while page["more"]:
        page = unit.get(f"/api/lots/find?{query}" + (f"&before={seen[-1]['id']}" if seen else "")).json
        seen += page["ended"]
    assert [lot["name"] for lot in seen] == [f"Farm {number:02}" for number in reversed(range(found))]
    assert len(unit.get(f"/api/totals.csv?{query}").rows) == found
