"""A hand-fed unit's page in headless Chromium."""

import re
import zipfile
from datetime import date

import pytest
from playwright.sync_api import expect

from benchmarks.mosquitto import until
from edge.packs.grades import Grade, Graded
from tests.web.browser import DESKTOP, MISFITS, double_tap, lose_reply, press
from tests.web.rig import HEIC, HOSTILE, TABLE, beans, encoded, fruit, steak, table

NO_SHIELDS = """const sheet = new CSSStyleSheet();
sheet.insertRule(".shield { display: none !important; }");
document.adoptedStyleSheets = [sheet];"""


@pytest.fixture
def hurry(visit):
    """A page whose taps need not wait out the guard against double taps."""

    def opened(*where, **how):
        page = visit(*where, **how)
        page.add_init_script(NO_SHIELDS)
        page.evaluate(NO_SHIELDS)
        return page

    return opened


def choose(page, product):
    expect(page.locator(".grade")).to_have_attribute("aria-busy", "false")
    press(page, product)
    expect(page.locator(".chips [aria-pressed=true]")).to_have_text(product)
    expect(page.locator(".grade")).to_have_attribute("aria-busy", "false")


def give(page, photo, button="#do-upload"):
    with page.expect_file_chooser() as chooser:
        page.click(button)
    data = photo if isinstance(photo, bytes) else encoded(photo)
    chooser.value.set_files({"name": "photo", "mimeType": "image/png", "buffer": data})


def drag(page, x1, y1, x2, y2):
    """In shares of the picture."""
    box = page.locator(".choosing").bounding_box()
    page.mouse.move(box["x"] + x1 * box["width"], box["y"] + y1 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + x2 * box["width"], box["y"] + y2 * box["height"])
    page.mouse.up()


def work_in(page, name):
    page.click("#my-lot")
    press(page, name)
    expect(page.locator("#my-lot b")).to_have_text(name)


def in_view(page, selector):
    """Whether all of it shows without scrolling, clear of the buttons."""
    box, buttons = (page.locator(each).bounding_box() for each in (selector, ".actions"))
    return 0 <= box["y"] <= buttons["y"] - box["height"]


def hold_requests(page, path):
    """A link so slow that nothing passes until the test lets it."""
    held = []
    page.route(f"**{path}", lambda route: held.append(route))
    return held


def let_pass(page, held):
    until(lambda: page.title() and held).pop(0).continue_()


def test_double_taps_start_correct_and_end_nothing_unasked(open_station, visit):
    unit = open_station()
    page = visit(f"{unit.url}#lots")
    name, verdict = f"王记\u3000{HOSTILE[0]}", page.locator(".verdict")
    page.get_by_label("Lot name").fill(name)
    double_tap(page, "Start lot")
    expect(page.locator(".open h2")).to_have_text([name])
    assert page.evaluate(MISFITS) == []

    page.click("[href='#grade']")
    expect(page.locator("#my-lot")).to_contain_text(name)
    choose(page, "odd")
    give(page, beans("blue"), "#do-take")
    expect(verdict).to_have_text(HOSTILE[0])
    double_tap(page, "Correct this grade")
    assert (unit.history[0]["changes"], page.evaluate(MISFITS)) == ([], [])
    double_tap(page, HOSTILE[1])
    expect(verdict).to_have_text(HOSTILE[1])
    page.click("[href='#history']")
    with page.expect_download() as download:
        page.get_by_text("Training set (1)").click()
    assert len(zipfile.ZipFile(download.value.path()).namelist()) == 1

    page.click("[href='#lots']")
    double_tap(page, "End lot")
    assert len(unit.state["open_lots"]) == 1
    double_tap(page, "End it")
    expect(page.locator(".ended .bar span")).to_have_text([HOSTILE[1]])
    assert (unit.totals, unit.state["open_lots"], unit.history[0]["revision"]) == ({name: {HOSTILE[1]: 1}}, [], 1)
    page.get_by_role("link", name="Sheet", exact=True).click()
    expect(page.locator("h1")).to_have_text(name)
    assert (page.locator("img[src=x]").count(), page.evaluate(MISFITS)) == (0, [])


def test_two_phones_keep_to_their_own_lots_and_see_each_others_work(open_station, hurry):
    unit = open_station()
    wang, _ = unit.start("Wang"), unit.start("Li")
    ann, bo = hurry(unit.url), hurry(unit.url)
    give(ann, beans("red"))  # it is asked for a lot, and the photo waits
    ann.get_by_label("Your name").fill("Ann")
    press(ann, "Wang")
    expect(ann.locator(".place")).to_contain_text("Lot: Wang")
    work_in(bo, "Li")
    give(bo, beans("green"))
    expect(bo.locator("#my-lot")).to_contain_text("1 in all")
    assert unit.totals == {"Wang": {"red": 1}, "Li": {"green": 1}}

    bo.click("[href='#history']")
    bo.locator(".entry", has_text="Wang").click()
    for page in (ann, bo):
        press(page, "Correct this grade")
    press(ann, "blue")
    expect(ann.locator(".verdict")).to_have_text("blue")
    press(bo, "green")
    expect(bo.locator("dialog .problem")).to_contain_text("Ann has just changed this photo")
    expect(bo.locator("dialog .verdict")).to_have_text("blue")
    press(bo, "Move")
    press(bo, "Li")
    expect(ann.locator(".place")).to_contain_text("Lot: Li")
    press(bo, "Close")
    press(ann, "Void photo")
    press(ann, "Void it")
    expect(bo.locator(".entry b")).to_have_text(["green", "Void"])
    expect(ann.locator(".changes li").first).to_have_text(re.compile(r"VoidedAnn · .*\d\d:\d\d"))

    # Ann's page lags: it ends the lot that she saw, and her next photo enters no other unasked.
    ann.click("[href='#lots']")
    ann.locator(".lot", has_text="Wang").get_by_role("button", name="End lot").click()
    unit.post("/api/lots/end", id=wang)
    unit.start("Zhao")
    press(ann, "End it")
    expect(ann.locator(".open h2")).to_have_text(["Zhao", "Li"])
    ann.click("[href='#grade']")
    give(ann, beans("blue"))
    expect(ann.locator("dialog h2")).to_contain_text("Which lot")
    assert unit.totals == {"Wang": {}, "Li": {"green": 1}, "Zhao": {}}


def test_on_a_bad_link_each_photo_counts_once_and_the_last_correction_stands(open_station, hurry):
    unit = open_station()
    lot, _ = unit.start("a"), unit.start("b")
    page = hurry(unit.url)
    verdict = page.locator(".verdict")
    work_in(page, "a")
    page.route("**/api/sent/*", lambda route: route.abort(), times=1)
    lose_reply(page, "/api/grade")
    give(page, beans("red"))
    expect(verdict).to_have_text("red")  # found by its key, with no second upload
    page.route("**/api/grade", lambda route: route.abort(), times=1)
    give(page, beans("green"))
    expect(verdict).to_have_text("No answer yet")
    page.reload()
    lose_reply(page, "/api/grade")
    page.route("**/api/sent/*", lambda route: route.fulfill(body="null"))
    press(page, "Grade")
    until(lambda: page.title() and len(unit.history) == 2)
    press(page, "Grade")
    expect(verdict).to_have_text("green")
    give(page, beans("green"))
    expect(page.locator(".result .problem")).to_contain_text("not counted again")
    assert unit.totals["a"] == {"red": 1, "green": 1}

    held = hold_requests(page, "/correct")
    for name in ("Correct this grade", "red", "blue"):
        press(page, name)
    let_pass(page, held)
    let_pass(page, held)
    expect(verdict).to_have_text("blue")
    assert [change["now"] for change in unit.history[0]["changes"]] == ["red", "blue"]

    for name in ("Correct this grade", "green"):
        press(page, name)
    page.click("[href='#lots']")
    until(lambda: page.title() and held).pop().abort()
    expect(page.locator("dialog h2")).to_have_text("Your change to No. 2 may not be saved")
    press(page, "Close")
    page.click("[href='#grade']")

    held = hold_requests(page, "/api/grade")
    give(page, beans("red", "red"))
    until(lambda: page.title() and held)
    unit.post("/api/lots/end", id=lot)
    let_pass(page, held)
    expect(page.locator(".reason")).to_contain_text("a has ended")
    work_in(page, "b")
    press(page, "Grade")
    let_pass(page, held)
    expect(page.locator("#my-lot")).to_contain_text("2 in all")


def test_a_fruits_sides_stay_paired_and_its_limits_are_the_buyers(open_station, hurry, monkeypatch):
    unit = open_station()
    unit.start("a")
    page = hurry(unit.url)
    reason, hint = page.locator(".reason"), page.locator(".hint")
    work_in(page, "a")
    choose(page, "fruit")
    give(page, fruit(30) // 8)
    expect(reason).to_have_text("The picture is too dark.")
    expect(page.locator(".advice")).to_contain_text("Add light")
    page.route("**/api/grade", lambda route: route.abort(), times=1)  # so this dark side is not noticed at once
    give(page, fruit(30) // 8)
    give(page, fruit())
    expect(reason).to_have_text("First side: The picture is too dark.")
    expect(hint).to_contain_text("This side is kept")
    give(page, fruit())
    expect(reason).to_contain_text("the same side")
    press(page, "中文")
    expect(hint).to_contain_text("请翻面")
    give(page, fruit(30) // 8)
    expect(reason).to_have_text("第二面：画面太暗。")  # noqa: RUF001
    give(page, fruit(30))
    expect(page.locator(".headline b")).to_have_text(re.compile(r"[56]\.\d\d%"))
    expect(page.locator(".scale [aria-current=true]")).to_have_text("≤ 10%")
    assert (unit.totals, unit.history[0]["sides"]) == ({"a": {"1": 1}}, 2)

    press(page, "设置标准")
    page.locator(".limit input").last.fill("1")
    press(page, "保存")
    expect(page.locator("dialog .problem")).to_contain_text("逐级增大")
    page.locator(".limit input").last.fill("3,5")
    assert page.evaluate(MISFITS) == []
    press(page, "保存")
    expect(page.locator(".scale [aria-current=true]")).to_have_text("> 3.5%")
    assert unit.totals == {"a": {"2": 1}}

    two = Grade([Graded("P", 1, [0, 0, 9, 9], False, {"defect_ratio": 0})] * 2)
    monkeypatch.setattr(unit.station, "grade", lambda *_: two)
    give(page, fruit())
    expect(hint).to_contain_text("多个果")
    press(page, "开始分级")
    expect(page.locator(".counts li")).to_have_text(["P2"])


def test_a_bad_drag_costs_no_photo_and_a_grade_comes_with_its_scale(open_station, visit):
    unit = open_station()
    page = visit(unit.url)
    choose(page, "steak")
    give(page, HEIC.read_bytes())  # which Chromium can't show by itself
    expect(page.locator(".choosing img")).to_have_js_property("naturalHeight", 160)
    press(page, "Cancel")
    photo = steak()
    photo[:, :160] = TABLE
    give(page, photo)
    drag(page, 0.1, 0.5, 0.9, 0.53)
    expect(page.locator("#toast")).to_contain_text("too thin")
    drag(page, 0.02, 0.1, 0.45, 0.9)
    press(page, "Grade")
    expect(page.locator(".hint")).to_contain_text("Drag over the meat")
    drag(page, 0.52, 0.05, 1.01, 0.95)
    slow = {"offline": False, "latency": 200, "downloadThroughput": 50_000, "uploadThroughput": 10_000}
    page.context.new_cdp_session(page).send("Network.emulateNetworkConditions", slow)
    double_tap(page, "Grade")
    expect(page.locator(".verdict")).to_have_text("Lean")
    expect(page.locator(".scale small")).to_have_text("Fat, from least to most")
    expect(page.locator(".scale [aria-current=true]")).to_have_text("1")
    expect(page.locator(".found")).to_have_count(1)
    expect(page.locator(".figure")).to_have_count(5)
    assert in_view(page, ".scale")
    assert [len(entry["items"]) for entry in unit.history] == [1, 0]


def test_a_tray_shows_its_counts_and_a_tap_picks_the_item_that_was_meant(open_station, hurry, monkeypatch):
    boxes = [[130, 90, 170, 130], [20, 20, 120, 120], [70, 20, 170, 70], [100, 60, 300, 220]]
    items = [Graded(label, 0.9, box, False) for label, box in zip(["blue", "red", "red", "red"], boxes, strict=True)]
    items[2] = Graded("red", 0.04, boxes[2], True)
    unit = open_station()
    monkeypatch.setattr(unit.station, "grade", lambda *_: Grade(items))
    page = hurry(unit.url)
    give(page, table())
    expect(page.locator(".counts li")).to_have_text(["blue1", "red2", "Unsure1"])
    assert in_view(page, ".counts") and not page.locator(".verdict").count()
    fetched = []
    page.on("request", lambda request: request.url.endswith("/jpg") and fetched.append(request))
    for number, (x, y) in enumerate([(165, 125), (75, 62), (115, 40), (200, 140)], 1):
        frame = page.locator(".frame")
        scale = frame.bounding_box()["width"] / 320
        frame.tap(position={"x": x * scale, "y": y * scale})
        expect(page.locator(".stepper span")).to_have_text(f"Item {number} of 4")
        assert in_view(page, ".close-up")
    assert len(fetched) < 3  # not once for each item
    press(page, "Check unsure")
    expect(page.locator(".verdict")).to_have_text("Unsure")
    press(page, "Correct this grade")
    press(page, "Not an item: don't count it")
    expect(page.locator(".counts li")).to_have_text(["blue1", "red2"])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_in_chinese_a_refusal_replaces_the_last_grade_and_has_no_english(open_station, hurry):
    unit = open_station()
    page = hurry(unit.url, locale="zh-CN")
    give(page, beans("red"))
    expect(page.locator(".verdict")).to_have_text("红豆")
    huge = encoded(table(), ".jpg").replace(b"\x08\x00\xf0\x01\x40", b"\x08\x27\x10\x27\x10", 1)
    for file, words in [(b"text", "不是图片"), (huge, "像素"), (table()[:4], "太小"), (table(), "未发现产品")]:
        give(page, file)
        expect(page.locator(".reason")).to_contain_text(words)
        assert in_view(page, ".result") and "红豆" not in page.inner_text("main")
        assert not re.search("[a-z]", page.inner_text(".result"))


def test_old_lots_are_found_and_the_list_comes_back_after_a_restart(open_station, hurry):
    unit = open_station()
    with unit.station.history.writing():
        for number in range(57):
            unit.station.books.end_lot(unit.station.books.start_lot(f"Farm {number}")["id"])
    page = hurry(unit.url)
    expect(page.locator(".chips")).to_be_visible()
    unit.close()
    page.click("[href='#lots']")
    expect(page.locator(".outdated")).to_be_visible()
    unit = open_station(web={"port": unit.port})
    press(page, "Show older")
    expect(page.locator(".ended h2").first).to_have_text("Farm 36")
    page.get_by_label("Find by name").fill("farm 0")
    expect(page.locator(".ended h2")).to_have_text(["Farm 0"])
    page.get_by_label("Find by day").fill("2001-01-01")
    expect(page.locator(".ended h2")).to_have_count(0)
    page.get_by_label("Find by day").fill(date.today().isoformat())
    press(page, "Reopen")
    expect(page.locator(".open h2")).to_have_text(["Farm 0"])
    unit.grade("beans", beans("red", "dull"))
    expect(page.locator(".open .bar span")).to_have_text(["red", "Unsure"])


def test_the_units_camera_in_chinese(open_station, hurry):
    unit = open_station(camera=True, trigger={"pin": "0"}, gpio={"driver": "mock"})
    page = hurry(unit.url, DESKTOP, locale="zh-CN")
    press(page, "用设备相机分级")
    expect(page.locator(".verdict")).to_have_text("无法分级")
    unit.scene.content, _, _ = steak(), unit.start("Wang"), unit.start("Li")
    work_in(page, "Li")
    expect(page.locator(".side .problem")).to_contain_text("Wang")
    press(page, "改为本机批次")
    choose(page, "steak")
    drag(page, 0.52, 0.05, 1.01, 0.95)
    until(lambda: page.title() and unit.stand.region)
    unit.stand.button.pin.state = False
    expect(page.locator(".verdict")).to_have_text("a")
    assert (page.evaluate(MISFITS), unit.totals) == ([], {"Wang": {}, "Li": {"a": 1}})


def test_the_token_signs_a_phone_in(open_station, hurry):
    unit = open_station(web={"host": "0.0.0.0", "port": 0})
    page = hurry(unit.url)
    page.fill("#token", "wrong")
    press(page, "Sign in")
    expect(page.locator("#toast")).to_contain_text("not this unit's token")
    page.goto(f"{unit.url}#token={unit.server.token}")
    expect(page.locator(".chips")).to_be_visible()
    assert unit.server.token not in page.url
    page.reload()
    give(page, beans("red"))
    expect(page.locator(".photos img")).to_have_js_property("naturalWidth", 320)
    press(page, "Add a phone")
    expect(page.locator(".qr")).to_be_visible()


def test_a_photo_that_was_taken_under_the_wrong_product_need_not_be_taken_again(open_station, hurry, monkeypatch):
    unit = open_station()
    monkeypatch.setattr(unit.station.tasks["steak"], "grade", lambda *_, **__: Grade.refused("wrong_product", "steak"))
    page = hurry(unit.url)
    choose(page, "steak")
    give(page, beans("blue"))
    page.click("#do-grade")
    expect(page.locator(".result")).to_contain_text("Choose the right product")
    choose(page, "beans")
    assert len(unit.history) == 1
    page.click("#do-grade")
    expect(page.locator(".verdict")).to_have_text("blue")
    choose(page, "steak")
    expect(page.locator("#do-grade")).to_have_count(0)
