"""The fleet's page, from the collector's command."""

import json
import re
import subprocess
import sys

from playwright.sync_api import expect

from benchmarks.mosquitto import HOST
from edge.errors import Cause
from edge.journal.events import alarm_of
from tests.fleet.test_table import STATUS
from tests.web.browser import DESKTOP, browser, press, visit  # noqa: F401
from tests.web.rig import HOSTILE


def test_every_unit_is_shown_those_in_trouble_first(start_line, broker, heard, visit, stack, tmp_path):  # noqa: F811
    start_line()
    alarm = alarm_of("t", "camera", Cause("camera_silent", "gone"), True, True)
    others = {"a": {"lot": HOSTILE[0]}, "b": {"state": "fault", "alarms": [alarm]}, "c": {"state": "offline"}}
    for name, changes in others.items():
        heard.client.publish(f"edgesort/plant/{name}/status", json.dumps(STATUS | changes), 1, retain=True)
    command = ["fleet", "collect", tmp_path / "fleet.db", "--host", HOST, "--port", broker.port, "--page", 0]
    process = subprocess.Popen([sys.executable, "-m", "edge", *map(str, command)], stdout=subprocess.PIPE, text=True)
    stack.enter_context(process)
    stack.callback(process.terminate)
    page = visit(next(line for line in process.stdout if "page" in line).split()[-1], DESKTOP)
    expect(page.locator(".units h2")).to_have_text(["plant / b", "plant / c", "one", "plant / a"])
    expect(page.locator(".counts b")).to_have_text(["Fault 1", "No connection 1", "Running 2"])
    expect(page.locator(".units .card").nth(2).locator(".figure b").first).to_have_text(re.compile("[1-9]"))
    expect(page.locator(".units .card").last).to_contain_text(HOSTILE[0])
    press(page, "中文")
    expect(page.locator(".note.fault .advice")).to_have_text(re.compile("^相机没有画面"))
    broker.close()
    expect(page.locator("#alarms")).to_contain_text("可能已过时")
    broker.start()
    expect(page.locator(".unheard")).to_have_count(0)
    process.terminate()
    assert process.wait() == 0
