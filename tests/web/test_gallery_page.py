"""A line's gallery in headless Chromium."""

from playwright.sync_api import expect

from benchmarks.mosquitto import until
from edge.web.gallery_routes import GalleryQuery
from tests.web.browser import MISFITS, PHONE, double_tap, lose_reply, press


def test_two_phones_correct_crops_through_double_taps_and_lost_replies(live_line, visit):
    gallery = live_line.unit.gallery
    until(lambda: gallery.recent(GalleryQuery(outcome="ejected", doubt="sure").wants, None)[0][1:])
    one, two = visit(f"{live_line.url}#gallery"), visit(f"{live_line.url}#gallery", PHONE, "zh-CN")
    for page, word in ((one, "Ejected"), (two, "已剔除")):
        page.select_option("#gallery-doubt", "sure")
        page.select_option("#gallery-outcome", "ejected")
        expect(page.locator(".crop:not(:has([data-outcome=ejected])), .crop.unsure")).to_have_count(0)
        expect(page.locator(".crop").first).to_contain_text(word)
        assert page.evaluate(MISFITS) == []
    shown = [page.locator(".crop").evaluate_all("all => all.map((each) => each.dataset.id)") for page in (one, two)]
    first, second, *_ = (each for each in shown[0] if each in shown[1])

    def tile(page, item_id):
        return page.locator(f"[data-id='{item_id}']")

    tile(one, first).click()
    assert one.evaluate(MISFITS) == [] and one.locator(".crop-shown img").evaluate("img => img.naturalWidth") > 20
    double_tap(one, "Intact")
    expect(tile(one, first).locator(".tag")).to_have_text("✓ Intact")
    expect(tile(two, first).locator(".tag")).to_contain_text("✓")
    expect(one.locator("dialog")).to_be_hidden()
    assert gallery.corrections() == {first: "intact"}

    tile(one, second).click()
    lose_reply(one, "/api/gallery/correct")
    press(one, "Broken")
    expect(one.locator("#toast")).to_contain_text("did not answer")
    press(one, "Broken")
    expect(one.locator("dialog")).to_be_hidden()
    assert gallery.corrections() == {first: "intact", second: "broken"}

    # The second phone is not told of a change, and so acts on what it last saw.
    expect(tile(two, second).locator(".tag")).to_contain_text("✓")
    tile(two, second).click()
    two.route("**/api/gallery/corrections*", lambda route: route.abort())
    gallery.correct(second, "skin_damaged", "broken")
    press(two, "撤销更正")
    expect(two.locator("#toast")).to_contain_text("其他人")
    two.unroute("**/api/gallery/corrections*")
    expect(two.locator(".choices button").nth(live_line.unit.labels.index("skin_damaged"))).to_have_attribute(
        "aria-pressed", "true"
    )
    press(two, "撤销更正")
    expect(tile(one, second).locator(".tag")).to_be_hidden()

    for asked in ("gallery?outcome=eaten", "gallery?before=x", "gallery?corrected=perhaps"):
        assert one.evaluate("(path) => fetch(`/api/${path}`).then((reply) => reply.status)", asked) == 400
    press(one, "Corrected")
    expect(one.locator(".crop")).to_have_count(1)
    expect(one.locator(".gallery > p")).to_have_text("Corrections kept for the next teaching: 1")
    assert [path.name for path in live_line.unit.home.glob("corrected/demo/*/*")] == [f"{first}.png"]
    live_line.unit.choose_recipe("Almonds")
    expect(two.locator(".crop", has_text="整仁").first).to_be_visible()
    assert gallery.corrections() == {}
