"""A line's page in headless Chromium."""

import re

from playwright.sync_api import expect

from tests.web.browser import DESKTOP, double_tap, lose_reply, press
from tests.web.rig import HOSTILE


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


def test_double_taps_and_lost_replies_start_and_end_one_lot(running_line, visit):
    page = visit(f"{running_line.url}#lots")
    expect(page.locator("#start-lot")).to_be_visible()
    lose_reply(page, "/api/lots/start")
    page.route("**/api/state", lambda route: route.abort())
    press(page, "Start lot")
    expect(page.locator("#toast")).to_contain_text("may not have happened")
    expect(page.locator("#alarms")).to_contain_text("What you see is from")
    page.unroute("**/api/state")
    double_tap(page, "End lot")
    double_tap(page, "Start lot")
    assert [bool(lot["ended"]) for lot in running_line.get("/api/lots").json] == [False, True]
