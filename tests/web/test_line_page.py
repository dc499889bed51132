"""A line's page in headless Chromium."""

import re
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from playwright.sync_api import expect

from benchmarks.mosquitto import until
from edge.errors import Cause
from edge.journal.events import alarm_of
from edge.web.words import page_words
from tests.web.browser import DESKTOP, MISFITS, PHONE, double_tap, lose_reply, press
from tests.web.line_rig import UNPLUGGED, LiveLine
from tests.web.rig import HOSTILE

ZONE = "Asia/Kathmandu"
SPACED = "王记\u3000香蕉\u00a0A"
NAMES = {"intact": "Intact", "broken": "Broken", "skin_damaged": "Skin damaged", "low_score": "Unsure"}
NAMES |= page_words("en").tables["doubts"]


def rows(page, part):
    cells = "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    return {name: others for name, *others in page.locator(f"#report-{part} tbody tr").evaluate_all(cells)}


def number(text):
    return float(text.replace(",", "").removesuffix("%"))


def change_recipe(page, name, confirmation):
    press(page, "Change recipe")
    press(page, name)
    press(page, confirmation)
    expect(page.locator("#recipe h2")).to_have_text(name)


def test_a_shift_is_worked_on_the_page_alone(live_line, visit):
    page = visit(live_line.url, DESKTOP | {"timezone_id": ZONE})
    state, alarm = page.locator("#state"), page.locator(".alarm.fault", has_text="Camera")
    change_recipe(page, "Export", "Change")
    page.fill("#lot-name", HOSTILE[1])
    press(page, "Start lot")
    expect(page.locator("#lot h3")).to_have_text(re.compile(r"\d\d items, [1-9]"))
    expect(page.locator(".live .box").first).to_be_attached()
    press(page, "Weigh")
    page.fill("#sampleGrams", "52")
    press(page, "Save")
    expect(page.locator("#toast")).to_have_text("Saved: 0.52 g each.")

    live_line.camera.trouble = UNPLUGGED
    expect(state).to_have_text("Fault")
    expect(alarm.locator(".advice")).to_contain_text("sends no pictures")
    expect(page.locator(".view.old")).to_be_visible()
    assert "gst-launch" not in page.inner_text("body") and "gst-launch" in alarm.text_content()
    alarm.get_by_role("button", name="Acknowledge").click()
    expect(alarm).to_contain_text("Acknowledged")
    expect(page.locator("#lot .tag")).to_contain_text("m of belt")
    live_line.camera.trouble = Cause("camera_black", "black")
    expect(alarm.locator(".advice")).to_contain_text("The picture is black")
    live_line.camera.trouble = None
    expect(state).to_have_text("Running")
    expect(page.locator(".view.old")).to_have_count(0)

    change_recipe(page, "Almonds", "End the lot, and change")
    page.fill("#lot-name", SPACED)
    press(page, "Start lot")
    expect(page.locator("#lot h3")).to_have_text(re.compile(r"\d\d items"))
    press(page, "End lot")
    press(page, "Yes, end it")
    expect(page.locator("#lot h2")).to_have_text("No lot is open")
    expect(page.locator(".chart.rate .values")).to_have_attribute("d", re.compile("^M"))
    page.click("[href='#alarms']")
    expect(alarm).to_contain_text(re.compile("Cleared after .*Acknowledged"))

    first, second = live_line.unit.lots()
    assert [(lot["name"], lot["recipe"]) for lot in (first, second)] == [(HOSTILE[1], "Export"), (SPACED, "Almonds")]
    assert {item["product"] for item in live_line.journalled(second["id"])} == {"almond"}
    items = live_line.journalled(first["id"])
    ejected, passed = ([item for item in items if item["outcome"] == outcome] for outcome in ("ejected", "passed"))
    page.click("[href='#lots']")
    card = page.locator(".lots .card").last
    expect(card.locator(".figure b").nth(1)).to_have_text(str(len(ejected)))
    expect(card.locator("li", has_text="Camera trouble")).to_have_text(re.compile(r"\d s · [\d.]+ m of belt"))
    card.get_by_text("Report").click()
    expect(page.locator(".report h1")).to_have_text(f"Lot report: {HOSTILE[1]}")
    page.evaluate("() => { window.print = () => (window.printed = true); }")
    press(page, "Print")
    assert page.evaluate("window.printed") and page.pdf().startswith(b"%PDF")

    totals = rows(page, "totals")
    assert [number(totals[key][0]) for key in ("In", "Out, as product", "Rejected")] == [
        *map(len, (items, passed, ejected))
    ]
    defects = Counter(NAMES[item["reason" if item["unsure"] else "label"]] for item in items if item["reject"])
    assert {name: number(row[0]) for name, row in rows(page, "defects").items()} == defects
    unseen_m = sum(number(row[1]) for row in rows(page, "lapses").values() if row[1] != "-")
    assert unseen_m == pytest.approx(first["uninspected_mm"] / 1000, abs=0.006)
    started = datetime.fromisoformat(first["started"].replace("Z", "+00:00")).astimezone(ZoneInfo(ZONE))
    expect(page.locator(".report dl")).to_contain_text(f"{started:%Y-%m-%d %H:%M:%S}")

    with page.expect_download() as download:
        page.get_by_text("Spreadsheet").click()
    with download.value.path().open("rb") as file:
        sheet = {row[0]: row[1:] for row in reversed(list(openpyxl.load_workbook(file).active.values))}
    area_mm2, out_mm2 = (sum(item["area_mm2"] for item in some) for some in (items, passed))
    with live_line.unit.journal.store() as store:
        sample = store.production.weighing(False, "demo", first["ended"])
    kg = [each * 0.052 / sample.area_mm2 for each in (area_mm2, out_mm2)]
    assert kg[0] == pytest.approx(0.00052 * len(items), rel=0.15)
    assert [sheet["kg in (estimate)"][0], sheet["kg out (estimate)"][0]] == pytest.approx(kg)
    assert [number(totals[key][2]) for key in ("In", "Out, as product")] == pytest.approx(kg, abs=0.006)
    assert sheet["Yield by weight (estimate)"][0] == pytest.approx(out_mm2 / area_mm2)
    assert (sheet["In"][0], sheet["From"][0]) == (len(items), started.replace(tzinfo=None, microsecond=0))
    assert "Camera trouble" in rows(page, "downtime")

    page.click("[href='#shifts']")
    page.locator(".shift").first.click()
    expect(page.locator(".report h1")).to_contain_text("Shift report")
    assert number(rows(page, "lots")[SPACED][-1]) == len(live_line.journalled(second["id"]))
    page.emulate_media(media="print")
    expect(page.locator("header")).to_be_hidden()


def test_two_phones_double_taps_lost_replies_and_a_restart(live_line, visit, tmp_path, stack):
    page, unit = visit(f"{live_line.url}#lots", PHONE, "zh-CN"), live_line.unit
    page.fill("#lot-name", "a\u202eb")
    press(page, "开始批次")
    expect(page.locator("#toast")).to_have_text(re.compile("^批次名称须为 1 至 100"))
    page.fill("#lot-name", "")
    page.route("**/api/state", lambda route: route.abort())
    lose_reply(page, "/api/lots/start")
    press(page, "开始批次")
    expect(page.locator("#toast")).to_contain_text("操作可能未执行")
    with page.expect_response("**/api/lots/start") as again:
        press(page, "开始批次")
    assert again.value.ok
    expect(page.locator("#alarms")).to_contain_text("当前显示的是")
    page.unroute("**/api/state")

    double_tap(page, "结束批次")
    expect(page.locator("dialog h2")).to_contain_text(unit.lot["name"])
    unit.end_lot()
    unit.start_lot("another phone's")
    double_tap(page, "确定结束")
    expect(page.locator("dialog")).to_be_hidden()
    assert [bool(lot["ended"]) for lot in unit.lots()] == [True, False]
    expect(page.locator(".lots h2").first).to_have_text("another phone's")
    assert page.evaluate(MISFITS) == []

    page.click("[href='#line']")
    unit.choose_recipe("Almonds")
    expect(page.locator(".classes")).to_contain_text("整仁")
    expect(page.locator("#recipe h3")).to_contain_text("杏仁")
    unit.report("belt_speed", Cause("belt_speed_differs", HOSTILE[0], measured=412, set=400), fault=True)
    expect(page.locator(".alarm.fault .advice").first).to_contain_text("实测带速为 412 mm/s")
    held = []
    page.route("**/api/pause", lambda route: held.append(route), times=1)
    double_tap(page, "暂停")
    expect(page.locator("#pause.pending")).to_be_visible()
    held.pop().continue_()
    expect(page.locator(".headline")).to_contain_text("同时处于暂停状态")
    assert not re.search("[a-z]{5}", page.inner_text(".line > .alarms")) and page.evaluate(MISFITS) == []

    live_line.close()
    expect(page.locator("#state")).to_have_text("连接中断")
    page.click("[href='#alarms']")
    LiveLine(tmp_path, stack, live_line.port, wait_for="paused")
    expect(page.locator(".history .alarm.cleared", has_text="412")).to_be_visible()
    page.click("[href='#line']")
    expect(page.locator("#state")).to_have_text("已暂停")
    press(page, "English")
    press(page, "Resume")
    expect(page.locator("#state")).to_have_text("Running")
    until(lambda: page.locator(".headline h2").evaluate("(word) => word.scrollWidth <= word.clientWidth"))
    assert page.locator("img[src=x]").count() == 0


def test_a_sudden_change_shows_at_once_and_a_stuck_line_does_not_read_as_running(live_line, visit):
    state = until(lambda: (now := live_line.state)["stats"] and now)
    live_line.line.pause()
    first = {"running_s": 30, "items": 3000, "unsure": 0, "outcomes": {"passed": 2700, "ejected": 300}}
    state |= {"state": "running", "alarms": [], "stats": state["stats"] | first}
    page = visit(live_line.url, DESKTOP)
    page.route("**/api/state", lambda route: route.fulfill(json=state))
    state["at_s"] += 100
    expect(page.locator(".since")).to_contain_text("3,000")
    state["stats"] |= {"running_s": 32, "items": 3200, "outcomes": {"passed": 2700, "ejected": 500}}
    expect(page.locator(".figure.ejected small")).to_have_text("Just now: 100.0%")
    state["stats"]["tolerances"] = {"broken": {"left_pct": 0.5, "tolerance_pct": 0.2, "held": False}}
    expect(page.locator(".tolerances .doubt")).to_have_text(re.compile(r"^Broken left.*limit 0.2%\)0.50%"))
    state["at_s"] += 6
    expect(page.locator("#state")).to_have_text("Not responding")
    state |= {"at_s": live_line.state["at_s"], "alarms": [alarm_of("t", "focus", "soft", True, True)]}
    with page.expect_response("**/api/recheck") as reply:
        press(page, "Check again")
    assert reply.value.ok and live_line.unit.paused
