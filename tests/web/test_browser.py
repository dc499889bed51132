"""A hand-fed unit's page in headless Chromium."""

import zipfile

from playwright.sync_api import expect

from benchmarks.mosquitto import until
from tests.web.browser import DESKTOP, MISFITS, press
from tests.web.rig import HEIC, HOSTILE, beans, encoded, fruit, steak, table


def choose(page, product):
    press(page, product)
    expect(page.locator(".chips [aria-pressed=true]")).to_have_text(product)
    expect(page.locator(".grade")).to_have_attribute("aria-busy", "false")


def give(page, photo, button="#do-upload"):
    with page.expect_file_chooser() as chooser:
        page.click(button)
    data = photo if isinstance(photo, bytes) else encoded(photo)
    chooser.value.set_files({"name": "photo", "mimeType": "image/png", "buffer": data})


def drag_over_right_half(page):
    box = page.locator(".choosing").bounding_box()
    page.mouse.move(box["x"] + 0.52 * box["width"], box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 5, box["y"] + box["height"] - 10)
    page.mouse.up()


def test_a_phone_grades_corrects_and_exports(open_station, visit):
    unit = open_station()
    page = visit(f"{unit.url}#lots")
    verdict = page.locator(".verdict")
    page.fill("#lot-name", HOSTILE[0])
    press(page, "Start lot")
    expect(page.locator("#lot h2")).to_have_text(HOSTILE[0])

    page.click("[href='#grade']")
    choose(page, "odd")
    give(page, table(), "#do-take")
    expect(verdict).to_have_text("Can't grade")
    expect(page.locator(".reason")).to_contain_text("No item")
    give(page, b"not a photo")
    expect(page.locator("#toast")).to_contain_text("not a picture")
    give(page, beans("blue"))
    expect(verdict).to_have_text(HOSTILE[0])
    expect(page.locator(".confidence")).to_contain_text("90%")
    expect(page.locator(".box")).to_have_count(1)
    press(page, "Correct this grade")
    assert page.evaluate(MISFITS) == []
    press(page, HOSTILE[1])
    expect(verdict).to_have_text(HOSTILE[1])

    page.click("[href='#history']")
    expect(page.locator(".entry b")).to_have_text([HOSTILE[1], "Can't grade"])
    with page.expect_download() as download:
        page.get_by_text("Training set (1)").click()
    assert len(zipfile.ZipFile(download.value.path()).namelist()) == 1
    page.locator(".entry").first.click()
    expect(page.locator("dialog .verdict")).to_have_text(HOSTILE[1])
    assert page.evaluate(MISFITS) == []
    press(page, "Close")

    page.click("[href='#lots']")
    press(page, "End lot")
    expect(page.locator(".lots .bar span")).to_have_text([HOSTILE[1]])
    assert page.locator("img[src=x]").count() == 0


def test_a_region_two_sides_heic_and_a_lost_connection(open_station, visit):
    unit = open_station()
    page = visit(unit.url, DESKTOP)
    choose(page, "steak")
    give(page, HEIC.read_bytes())  # which Chromium can't show by itself
    expect(page.locator(".choosing img")).to_have_js_property("naturalHeight", 160)
    press(page, "Cancel")
    give(page, steak())
    drag_over_right_half(page)
    page.route("**/api/grade", lambda route: route.abort(), times=1)
    press(page, "Grade")
    expect(page.locator("#toast")).to_contain_text("No connection")
    press(page, "Grade")
    expect(page.locator(".verdict")).to_have_text("a")
    expect(page.locator(".found")).to_have_count(1)
    expect(page.locator(".figure")).to_have_count(5)

    choose(page, "fruit")
    give(page, fruit(30))
    expect(page.locator(".hint")).to_contain_text("Turn it over")
    give(page, fruit() // 8)
    expect(page.locator(".reason")).to_contain_text("The other side: The picture is too dark")
    give(page, fruit())
    expect(page.locator(".verdict")).to_have_text("1")
    assert [entry["sides"] for entry in unit.history] == [2, 2, 1]
    unit.close()
    expect(page.locator("#alarms")).to_contain_text("No connection")


def test_the_units_camera_in_chinese(open_station, visit):
    unit = open_station(camera=True, trigger={"pin": "0"}, gpio={"driver": "mock"})
    page = visit(unit.url, locale="zh-CN")
    press(page, "用设备相机分级")
    expect(page.locator(".verdict")).to_have_text("无法分级")
    unit.scene.content = steak()
    choose(page, "steak")
    drag_over_right_half(page)
    until(lambda: page.title() and unit.stand.region)
    unit.stand.button.pin.state = False
    expect(page.locator(".verdict")).to_have_text("a")
    assert page.evaluate(MISFITS) == []
    press(page, "English")
    expect(page.locator("#do-unitCamera")).to_have_text("Grade from the camera")


def test_the_token_signs_a_phone_in(open_station, visit):
    unit = open_station(web={"host": "0.0.0.0", "port": 0})
    page = visit(unit.url)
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
