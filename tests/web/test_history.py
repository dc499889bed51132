import errno
import io
import re
import zipfile

import numpy as np
import pytest
from edge_tools.datasets import class_photos
from edge_tools.labels.formats import read_xml

from edge.errors import EdgesortError
from edge.images import read_image
from edge.packs.grades import Grade, Graded
from edge.station import history, station
from tests.web.rig import HOSTILE, beans, fruit


def noisy(unit):
    """An entry of about 150 kB."""
    photo = np.random.default_rng(0).integers(0, 256, (340, 400, 3), np.uint8)
    return unit.station.record("beans", [photo], Grade([Graded("red", 0.9, [0, 0, 50, 50], False)]))


def ids(entries):
    return [entry["id"] for entry in entries]


def unpacked(unit, folder):
    zipfile.ZipFile(io.BytesIO(unit.get("/api/corrections.zip").body)).extractall(folder)
    return folder


def test_the_cap_removes_the_oldest_but_never_a_correction(open_station):
    unit = open_station(history={"max_mb": 1})
    first = unit.correct(noisy(unit), "blue").json
    later = [noisy(unit) for _ in range(12)]
    kept = ids(unit.history)
    assert 3 < len(kept) < 8
    assert kept == [*ids(later[::-1])[: len(kept) - 1], first["id"]]
    assert sum(path.stat().st_size for path in (unit.home / "history").iterdir()) <= 10**6
    replies = [unit.correct(entry, "green") for entry in later[-3:]]
    assert "history.max_mb" in replies[-1].refused(400)


def test_a_restart_keeps_entries_and_their_order_whatever_the_clock_says(open_station, monkeypatch):
    unit = open_station()
    entries = [unit.grade("beans", beans("red")).json for _ in range(3)]
    assert re.fullmatch(re.sub("[-:]", "", entries[0]["time"][:19]) + "Z-1", entries[0]["id"])
    unit.correct(entries[0], "green")
    unit.close()
    (unit.home / f"history/{entries[1]['id']}.json").write_text('{"id": ')
    monkeypatch.setattr(station, "utc_text", lambda _: "1970-01-01T00:00:05.000Z")
    unit = open_station()
    newest = unit.grade("beans", beans("blue")).json
    assert ids(unit.history) == ids([newest, entries[2], entries[0]])
    assert unit.history[-1]["corrected"] == {"0": "green"}
    assert ids(unit.get(f"/api/history?before={entries[2]['id']}").json["entries"]) == ids(entries[:1])


def test_a_newer_format_is_refused_untouched(open_station):
    unit = open_station()
    unit.close()
    (unit.home / "history/format").write_text("2\n")
    with pytest.raises(EdgesortError, match="upgrade edgesort"):
        open_station()
    assert (unit.home / "history/format").read_text() == "2\n"


def test_a_full_disk_still_grades_and_raises_an_alarm(open_station, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    unit = open_station()
    before = unit.grade("beans", beans("red")).json
    assert unit.history
    with monkeypatch.context() as patch:
        patch.setattr(history, "write_atomically", full)
        assert unit.grade("beans", beans("red")).json["items"]
        assert "No space" in unit.correct(before, "blue").refused(503)
        assert unit.history == [before]
        assert [alarm["code"] for alarm in unit.state["alarms"]] == ["history"]
        assert unit.get("/healthz").status == 503
    unit.grade("beans", beans("red"))
    assert (len(unit.history), unit.state["alarms"]) == (2, [])


def test_corrections_move_lot_totals_and_can_be_withdrawn(open_station):
    def totals():
        return [(row["lot"], row["label"], row["items"]) for row in unit.get("/api/lots.csv").rows]

    unit = open_station()
    unit.post("/api/lots/start", name="=SUM(A1)")
    entry = unit.grade("beans", beans("red", "red")).json
    unit.post("/api/lots/end")
    assert "no grade 'pink'" in unit.correct(entry, "pink").refused(400)
    assert "no item" in unit.correct(entry, "blue", item=-1).refused(400)
    unit.correct(entry, "green", item=1)
    unit.correct(entry, "blue", item=1)
    assert totals() == [("'=SUM(A1)", "blue", "1"), ("'=SUM(A1)", "red", "1")]
    rows = unit.get("/api/history.csv").rows
    assert [(row["grade"], row["model_grade"]) for row in rows] == [("red", "red"), ("blue", "red")]
    unit.correct(entry, None, item=1)
    assert totals() == [("'=SUM(A1)", "red", "2")]
    assert unit.state["corrections"] == 0


def test_corrections_export_as_training_reads_them(open_station, tmp_path):
    unit = open_station()
    entry = unit.grade("beans", beans("red", "green")).json
    unit.correct(entry, "blue", item=[item["label"] for item in entry["items"]].index("green"))
    unit.correct(unit.grade("odd", beans("red")).json, HOSTILE[2])
    both = unit.correct(unit.grade("fruit", fruit(), other_side=fruit(30)).json, "2").json
    boxed = unit.grade("beans", beans("red", "red")).json
    unit.correct(boxed, "green", item=1)
    result = unit.home / f"history/{boxed['id']}.json"
    result.write_text(result.read_text().replace('"classify"', '"detect"').replace('"beans"', '"shells"'))

    folder = unpacked(unit, tmp_path / "out")
    ((label, (photo,)),) = class_photos(folder / "beans").items()
    crop = read_image(photo.path)
    assert (label, crop[len(crop) // 2, crop.shape[1] // 2].argmax(), crop.shape[1] < 100) == ("blue", 1, True)
    assert list(class_photos(folder / "odd")) == ["%2E.%2F..%2Fup"]
    rows = [row.split(",") for row in (folder / "fruit/grades.csv").read_text().split()[1:]]
    assert [(name, (folder / "fruit" / file).exists(), grade) for name, file, grade in rows] == [
        (both["id"], True, "2")
    ] * 2
    (sheet,) = read_xml(folder / f"shells/{boxed['id']}.xml")
    assert [shape.label for shape in sheet.shapes] == ["red", "green"]
