"""What a line's page asks, asked late, twice or wrongly."""

import io
import json

import openpyxl

from benchmarks.mosquitto import until
from edge.web.line_records import PAGE_LOTS


def code(reply):
    return reply.status, json.loads(reply.body).get("cause_code")


def test_orders_act_only_on_what_the_operator_saw(live_line):
    line, unit = live_line, live_line.unit
    seen_s = line.state["at_s"]
    line.post("/api/pause", as_of_s=seen_s)
    assert code(line.post("/api/resume", as_of_s=seen_s - 20)) == (409, "too_late") and unit.paused
    lot = unit.start_lot("a")
    assert code(line.post("/api/recipe", name="Export", lot=None)) == (409, "other_lot")
    assert code(line.post("/api/recipe", name="Walnuts", lot=lot["id"])) == (400, "no_recipe")
    assert line.post("/api/recipe", name="Export", lot=lot["id"]).status == 200
    sheet = line.get(f"/api/report?lot={lot['id']}").json
    assert [row[::2] for row in sheet["parts"][-1]["rows"]] == [["Recipe changed to Export", "This page"]]

    for name in ("stain", "focus", "light"):
        unit.report(name, "why")
    seen = until(lambda: (alarms := {each["code"]: each for each in unit.alarm_history()}).get("light") and alarms)
    line.post("/api/alarms/acknowledge", id=seen["focus"]["id"], and_older=True)
    acknowledged = {each["code"]: bool(each["acknowledged"]) for each in line.get("/api/alarms").json}
    assert [acknowledged[name] for name in ("stain", "focus", "light")] == [True, True, False]


def test_every_lot_can_be_found_and_names_stay_text(live_line):
    line, unit = live_line, live_line.unit
    unit.pause()
    until(lambda: unit.state == "paused")
    names = ["=1+1 王记", *(f"load {index}" for index in range(PAGE_LOTS + 2))]
    for name in names:
        unit.end_lot(unit.start_lot(name)["id"])
    newest = line.get("/api/lots").json
    older = line.get(f"/api/lots?before={newest[-1]['id']}").json
    assert [lot["name"] for lot in newest + older] == names[::-1]
    assert line.get("/api/lots?named=%E7%8E%8B").json == older[-1:]
    assert [lapse["cause"] for lapse in older[-1]["lapses"]][:1] == ["paused"]

    start_s, end_s = line.get("/api/shifts?zone=America/St_Johns").json["span_s"]
    reply = line.get(f"/api/report.xlsx?start={start_s - 86_400}&end={end_s}&language=zh")
    cells = {
        cell.value: cell.data_type for row in openpyxl.load_workbook(io.BytesIO(reply.body)).active for cell in row
    }
    assert cells[f"{names[0]} *"] == "s" and "f" not in cells.values() and "停机原因" in cells
    assert "filename*=utf-8''%E7%94%9F" in reply.headers["content-disposition"]

    wrong = ["", "lot=1", f"lot={'0' * 16}", "start=0&end=999999960", "start=1&end=61", "start=0&end=60&zone=../x"]
    wrong += ["start=0&end=60&zone=Asia", "start=0&end=60&language=fr", "start=-60&end=60"]
    assert [line.get(f"/api/report?{query}").status for query in wrong] == [400] * len(wrong)
    assert [line.get(f"/api/shifts?day={day}").status for day in ("0001-01-01", "soon", "2199-01-01")] == [
        400,
        400,
        200,
    ]
    assert line.get("/api/report?start=0&end=60").json["warnings"] == ["There are no records of this time"]
