import errno
import io
import re
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pytest
from edge_tools.datasets import class_photos
from edge_tools.labels.formats import read_xml

from benchmarks.mosquitto import until
from edge.errors import EdgesortError
from edge.images import read_image
from edge.packs.grades import Grade, Graded
from edge.station import photos, station
from edge.station.station import Ticket
from tests.web.rig import HOSTILE, beans, fruit


def noisy(unit):
    """An entry of about 150 kB."""
    photo = np.random.default_rng(0).integers(0, 256, (340, 400, 3), np.uint8)
    return unit.station.record("beans", [photo], Grade([Graded("red", 0.9, [0, 0, 50, 50], False)]), Ticket())


def ids(entries):
    return [entry["id"] for entry in entries]


def unpacked(unit, folder):
    zipfile.ZipFile(io.BytesIO(unit.get("/api/corrections.zip").body)).extractall(folder)
    return folder


def test_the_cap_removes_the_oldest_photos_but_no_row_and_no_corrected_photo(open_station):
    unit = open_station(history={"max_mb": 1})
    first = unit.correct(noisy(unit), "blue").json
    later = [noisy(unit) for _ in range(12)]
    assert ids(unit.history) == ids([first, *later])[::-1]
    kept = [entry["id"] for entry in unit.history if entry["has_photo"]]
    assert 3 < len(kept) < 8
    assert kept == [*ids(later[::-1])[: len(kept) - 1], first["id"]]
    assert sum(path.stat().st_size for path in (unit.home / "history").glob("2*")) <= 10**6
    assert [bool(row["photo"]) for row in unit.get("/api/history.csv").rows][:3] == [True, False, False]
    # A trader's correction always counts, even where its photo is gone or can't be kept for good.
    assert all(unit.correct(entry, "green").json["corrected"] for entry in later)
    assert unit.get("/api/history").json["crowded"]
    assert unit.get(f"/api/history/{noisy(unit)['id']}/jpg").status == 200
    assert unit.history[-1]["has_photo"]


def test_a_restart_keeps_entries_and_their_order_whatever_the_clock_says(open_station, monkeypatch):
    unit = open_station()
    entries = [unit.grade("beans", beans("red")).json for _ in range(3)]
    assert re.fullmatch(re.sub("[-:]", "", entries[0]["time"][:19]) + "Z-1", entries[0]["id"])
    unit.correct(entries[0], "green")
    unit.close()
    (unit.home / f"history/{entries[1]['id']}.json").write_text('{"id": ')
    for path in unit.home.glob(f"history/{entries[2]['id']}.*"):
        path.unlink()
    monkeypatch.setattr(station, "utc_text", lambda _: "1970-01-01T00:00:05.000Z")
    unit = open_station()
    newest = unit.grade("beans", beans("blue")).json
    assert newest["id"] == "19700101T000005Z-4"
    assert ids(unit.history) == ids([newest, *entries[::-1]])
    assert unit.history[-1]["corrected"] == {"0": "green"}
    assert ids(unit.get(f"/api/history?before={entries[1]['id']}").json["entries"]) == ids(entries[:1])


def test_a_newer_format_is_refused_untouched(open_station):
    unit = open_station()
    unit.close()
    (unit.home / "history/format").write_text("3\n")
    with pytest.raises(EdgesortError, match="upgrade edgesort"):
        open_station()
    assert (unit.home / "history/format").read_text() == "3\n"


def test_a_photo_that_cant_be_stored_still_counts_under_an_alarm(open_station, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    unit = open_station()
    unit.start("a")
    with monkeypatch.context() as patch:
        patch.setattr(photos, "write_atomically", full)
        unit.grade("beans", beans("red"))
        assert [entry["has_photo"] for entry in unit.history] == [False]
        assert [alarm["code"] for alarm in unit.state["alarms"]] == ["history"]
        assert unit.get("/healthz").status == 503
    unit.grade("beans", beans("red"))
    assert (len(unit.history), unit.state["alarms"], unit.totals) == (2, [], {"a": {"red": 2}})


def test_on_a_full_disk_grades_wait_and_then_count_once(open_station):
    def allow(pages):
        with history.lock:
            history._db.execute(f"PRAGMA max_page_count = {pages}")

    unit = open_station()
    history, _ = unit.station.history, unit.start("a")
    allow(1)
    sent = []
    while not sent or sent[-1]["saved"]:
        sent.append(unit.grade("beans", beans("red", "red", "red")).json)
        assert len(sent) < 20
    assert [alarm["code"] for alarm in unit.state["alarms"]] == ["history"]
    assert unit.totals["a"].get("red", 0) in (3 * len(sent) - 3, 3 * len(sent))
    allow(10**6)
    until(lambda: unit.totals == {"a": {"red": 3 * len(sent)}} and not unit.state["alarms"])
    assert ids(unit.history) == ids(sent[::-1])


@pytest.mark.parametrize("damage", ["emptied", "header", "page"])
def test_a_damaged_history_is_an_alarm_and_its_lots_keep_their_totals(open_station, damage):
    unit = open_station()
    lot = unit.start("a")
    entries = [unit.grade("beans", beans("red")).json for _ in range(3)]
    unit.change(entries[0], "void")
    unit.close()
    path = unit.home / "history/history.db"
    with closing(sqlite3.connect(path)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'lots'")
    data, at = path.read_bytes(), 4096 * (page - 1) * (damage == "page")
    path.write_bytes(b"" if damage == "emptied" else data[:at] + b"\xff" * 200 + data[at + 200 :])
    unit = open_station()
    assert [alarm["code"] for alarm in unit.state["alarms"]] == ["history_damaged"]
    assert unit.grade("beans", beans("blue")).json["id"].endswith("-4")
    assert (unit.totals, len(unit.history)) == ({"a": {"blue": 1, "red": 2}}, 4 if damage == "page" else 1)
    assert ("no longer listed one by one: 2" in unit.get(f"/api/lots/{lot}/sheet").body.decode()) == (damage != "page")


def test_corrections_move_lot_totals_and_can_be_withdrawn(open_station):
    def totals():
        return [(row["lot"], row["label"], row["items"]) for row in unit.get("/api/lots.csv").rows]

    unit = open_station()
    unit.post("/api/lots/start", name="=SUM(A1)")
    entry = unit.grade("beans", beans("red", "red")).json
    unit.post("/api/lots/end")
    assert "no grade 'pink'" in unit.correct(entry, "pink").refused(400)
    assert "no item" in unit.correct(entry, "blue", item=-1).refused(400)
    entry = unit.correct(unit.correct(entry, "green", item=1).json, "blue", item=1).json
    assert totals() == [("'=SUM(A1)", "blue", "1"), ("'=SUM(A1)", "red", "1")]
    rows = unit.get("/api/history.csv").rows
    assert [(row["grade"], row["model_grade"]) for row in rows] == [("red", "red"), ("blue", "red")]
    unit.correct(entry, None, item=1)
    assert totals() == [("'=SUM(A1)", "red", "2")]
    assert unit.get("/api/history").json["corrected"] == 0


def test_corrections_export_as_training_reads_them(open_station, tmp_path):
    unit = open_station()
    entry = unit.grade("beans", beans("red", "green")).json
    unit.correct(entry, "blue", item=[item["label"] for item in entry["items"]].index("green"))
    unit.correct(unit.grade("odd", beans("red")).json, HOSTILE[2])
    both = unit.correct(unit.grade("fruit", fruit(), other_side=fruit(30)).json, "2").json
    unit.change(unit.correct(unit.grade("beans", beans("red")).json, "green").json, "void")
    boxed = unit.grade("beans", beans("red", "red", "red")).json
    unit.change(unit.correct(boxed, "green", item=1).json, "void", item=2)
    stored = unit.station.history.entry(boxed["id"])
    unit.station.history.replace(stored, stored | {"task": "detect", "product": "shells"})

    folder = unpacked(unit, tmp_path / "out")
    ((label, (photo,)),) = class_photos(folder / "beans").items()
    crop = read_image(photo.path)
    assert (label, crop[len(crop) // 2, crop.shape[1] // 2].argmax(), crop.shape[1] < 100) == ("blue", 1, True)
    assert list(class_photos(folder / "odd")) == ["%2E.%2F..%2Fup"]
    rows = [row.split(",") for row in (folder / "fruit/grades.csv").read_text().split()[1:]]
    assert [(name, (folder / "fruit" / file).exists(), grade) for name, file, grade in rows] == [
        (f"{both['id']}-1", True, "2")
    ] * 2
    (sheet,) = read_xml(folder / f"shells/{boxed['id']}.xml")
    assert [shape.label for shape in sheet.shapes] == ["red", "green"]
