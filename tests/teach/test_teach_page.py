"""The guided flow on a phone. Training is stood in for, since the other tests have that."""

import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from edge_tools.evaluate.metrics import Results
from edge_tools.teach.cutting import item_size
from edge_tools.teach.page import TeachPage
from edge_tools.teach.report import Outcome
from edge_tools.teach.rig import read_rig
from edge_tools.teach.samples import open_samples
from playwright.sync_api import expect

from edge.progress import track
from edge.simulator.kernels import MM_PER_PX
from edge.unit_settings import Web
from edge.web.server import Server
from tests.teach.belts import belt_of, write_rig, write_take
from tests.teach.test_samples import plainly_cut
from tests.web.browser import browser, double_tap, press, visit  # noqa: F401

ODD = "<b>好 & bad"


def test_filming_teaching_and_sorting_the_doubted(visit, tmp_path):  # noqa: F811
    waits = [60_000, 0]

    def teach(samples, out):
        for _ in track(range(waits.pop(0)), "Training"):
            time.sleep(0.001)
        cuts = [(take, plainly_cut(take)) for take in samples.takes if take.facts.label]
        samples.store(cuts, item_size([[cut.crop.blob for cut in cuts[0][1]]], MM_PER_PX), "")
        items = samples.items()
        doubts = [ODD, ODD] + [None] * (len(items) - 2)
        results = Results(["good", ODD], np.array([0, 0, 1]), np.eye(2, dtype=np.float32)[[0, 1, 1]], 0.4)
        items = [samples.set_apart(item, doubt) for item, doubt in zip(items, doubts, strict=True)]
        return Outcome(None, items, doubts, "keep", [], results, [("good", cuts[0][0].picture(1), [])])

    write_take(tmp_path / "drawn", belt_of(6, 1))
    rig = read_rig(line := write_rig(tmp_path)).beside(line)
    with (
        open_samples(tmp_path / "samples") as samples,
        closing(site := TeachPage(rig, samples, Path("nuts"), lambda: SimpleNamespace(teach=teach))),
        closing(server := Server(Web(port=0), site, tmp_path)),
    ):
        page = visit(server.urls[0])
        expect(page.locator("#teach")).to_be_disabled()
        page.click("#empty")
        for label in ("good", "spare", ODD):
            expect(page.locator("#label")).to_have_value("")
            page.fill("#label", label)
            page.click("#add")
            expect(page.locator(".grow b").last).to_have_text(label)
        page.get_by_label("Delete").nth(1).click()
        page.locator("dialog .lead").click()
        expect(page.locator(".grow b")).to_have_text(["good", ODD])
        assert [take.facts.label for take in samples.all_takes] == [None, "good", ODD]

        double_tap(page, "Teach")
        expect(page.locator(".job b")).to_have_text("Learning the classes")
        assert page.request.post(f"{server.urls[0]}api/film").status == 409
        press(page, "Stop")
        press(page, "Teach")
        expect(page.locator("main")).to_contain_text("6 items; 50% right of 2 held out")
        page.locator(".doubt-row").first.get_by_role("button", name=ODD).click()
        expect(page.locator(".doubt-row")).to_have_count(1)
        press(page, "Neither")
        expect(page.locator(".doubt-row")).to_have_count(0)
        expect(page.locator(".tag.doubt")).to_contain_text("Teach again")
        assert sorted(item.label for item in samples.items()) == [ODD] * 7 + ["good"] * 4
