"""Headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
MISFITS = """() => [...document.querySelectorAll("button, a, input")]
    .filter((each) => each.offsetParent && Math.min(each.offsetWidth, each.offsetHeight) < 48)
    .map((each) => each.outerHTML)
    .concat(document.documentElement.scrollWidth > screen.width ? ["wider than the screen"] : [])"""

# The waits between a line's page's polls, and between a station's.
QUICK_POLLS = """const later = window.setTimeout;
window.setTimeout = (call, ms) => later(call, [1000, 400].includes(ms) ? 200 : ms);"""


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
        contexts[-1].add_init_script(QUICK_POLLS)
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


def double_tap(page, name, gap_ms=150):
    """Twice on one spot, whatever has come to be there."""
    button = page.get_by_role("button", name=name, exact=True)
    button.click(trial=True)
    box = button.bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.wait_for_timeout(gap_ms)


def lose_reply(page, path):
    """The unit gets the next such request, and the page no answer."""
    page.route(f"**{path}", lambda route: (route.fetch(), route.abort()), times=1)
