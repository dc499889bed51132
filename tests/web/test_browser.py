"""The operator's flows in headless Chromium."""

import json
import re
import shutil
import zipfile
from typing import get_args

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.mosquitto import until
from edge.journal.events import State
from edge.packs.grades import REASONS
from edge.web.app import STATIC
from tests.web.rig import HEIC, HOSTILE, beans, encoded, fruit, steak, table

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
MISFITS = """() => [...document.querySelectorAll("button, a, input")]
    .filter((each) => each.offsetParent && Math.min(each.offsetWidth, each.offsetHeight) < 48)
    .map((each) => each.outerHTML)
    .concat(document.documentElement.scrollWidth > screen.width ? ["wider than the screen"] : [])"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "install Chromium: apt install chromium"
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error and ask nothing of any other host."""
    contexts, trouble = [], []

    def opened(url, device=PHONE, locale="en"):
        contexts.append(browser.new_context(locale=locale, **device))
        page, own = contexts[-1].new_page(), (url.partition("#")[0], "data:", "blob:")
        page.set_default_timeout(60_000)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: "Content Security" in message.text and trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith(own) or trouble.append(request.url))
        page.goto(url)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert trouble == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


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


def test_a_phone_grades_corrects_and_exports(open_field, visit):
    unit = open_field()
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


def test_a_region_two_sides_heic_and_a_lost_connection(open_field, visit):
    unit = open_field()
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


def test_the_units_camera_in_chinese(open_field, visit):
    unit = open_field(camera=True, trigger={"pin": "0"}, gpio={"driver": "mock"})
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


def test_the_token_signs_a_phone_in(open_field, visit):
    unit = open_field(web={"host": "0.0.0.0", "port": 0})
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


def test_a_line_is_watched_paused_and_resumed(running_line, visit):
    page = visit(running_line.url, DESKTOP)
    expect(page.locator(".live .box").first).to_be_attached()
    expect(page.locator(".live img")).to_have_js_property("naturalWidth", 720)
    expect(page.locator(".bar b").first).to_have_text(re.compile("[1-9]"))
    press(page, "Pause")
    expect(page.locator("#state")).to_have_text("Paused")
    press(page, "Resume")
    expect(page.locator("#state")).to_have_text("Running")
    running_line.line.report("disk", HOSTILE[0], fault=True)
    expect(page.locator("#alarms")).to_contain_text(HOSTILE[0])


def test_both_languages_have_every_word():
    english, chinese = (json.loads((STATIC / f"{name}.json").read_bytes()) for name in ("en", "zh"))
    for table_name, words in english.items():
        blanks = [
            {key: set(re.findall(r"\{\w+\}", text)) for key, text in each.items()}
            for each in (words, chinese[table_name])
        ]
        assert blanks[0] == blanks[1]
    used = {key for path in STATIC.glob("*.js") for key in re.findall(r'\b(?:t|big)\("(\w+)"', path.read_text())}
    assert used <= set(english["page"])
    assert (set(english["reasons"]), set(english["states"])) == (set(REASONS), set(get_args(State)))
