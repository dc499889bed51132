"""The line's checks on its own picture: what it corrects for, what it faults on, and what it lets be."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.line.load_check import Strangers
from edge.simulator.belt import DrawnBelt, DrawnCamera
from edge.simulator.kernels import Sprite
from edge.simulator.outcome import match
from tests.line.rig import Changed, assert_each_once, faults, loaded, sort, steady

NOISE = np.random.default_rng(0).normal(0, 2, (600, 640, 3))


def lit(*gains):
    return lambda picture: cv2.multiply(picture, (*np.broadcast_to(gains, 3), 0))


def blurred(sigma):
    return lambda picture: cv2.GaussianBlur(picture, (0, 0), sigma)


def covered(level):
    rng = np.random.default_rng(1)
    return lambda picture: cv2.convertScaleAbs(level + NOISE[rng.integers(60) :][: len(picture)])


def misted(picture):
    return cv2.convertScaleAbs(cv2.GaussianBlur(picture, (0, 0), 2.5), alpha=0.4, beta=114)


def smeared(picture):
    return np.hstack([blurred(5)(picture[:, :180]), picture[:, 180:]])


def half_covered(picture):
    picture[:, :300] = 60
    return picture


def stained(picture):
    return cv2.circle(picture, (200, 270), 22, (45, 70, 110), -1)


def railed(picture):
    picture[:, :60] = picture[:, -60:] = (185, 190, 195)
    for y in (70, 270, 470):
        cv2.circle(cv2.circle(picture, (30, y), 20, (60, 75, 95), -1), (610, y), 20, (60, 75, 95), -1)
    return picture


def patterned(belt, holes):
    """A grey belt with dark holes or slats that move with it."""
    plain = belt.picture

    def picture(top_px, rows):
        kernels, belt.kernels = belt.kernels, []
        bare, belt.kernels = plain(top_px, rows), kernels
        shown, (y, x) = plain(top_px, rows), np.ogrid[top_px : top_px + rows, : belt.width_px]
        marks = (y % 97 < 26) & (x % 71 < 44) if holes else (y % 131 < 14) & (x >= 0)
        shown[marks & (cv2.absdiff(shown, bare).max(2) < 20)] = 30
        return shown

    belt.picture = picture


def assert_sorted(belt, run, extra=0):
    items = match(belt.kernels, run.items)
    assert faults(run) == [] and all(items) and len(run.items) <= len(items) + extra
    bad = np.array([kernel.label != "intact" for kernel in belt.kernels])
    assert np.mean(np.array(run.blown(belt)) == bad) >= 0.95


@pytest.mark.parametrize("colour", [(235, 60, 25), (130, 130, 130)])
@pytest.mark.parametrize("gains", [(0.55,), (0.8, 1, 1.2)], ids=["dim", "tint"])
def test_a_lamp_that_fades_or_changes_colour_is_corrected_for(gains, colour):
    belt, camera = loaded(2.5, colour=colour)
    for step in range(10):  # over a second
        camera = Changed(camera, lit(*np.power(gains, 0.1)), 0.7 + step / 10)
    assert_sorted(belt, sort([camera]))


def test_flicker_is_corrected_for():
    belt, camera = loaded(2, colour=(130, 130, 130))
    rng = np.random.default_rng(0)
    assert_sorted(belt, sort([Changed(camera, lambda picture: lit(rng.uniform(0.8, 1.2))(picture))]))


def test_a_belt_that_gets_wet_is_not_taken_for_a_failing_lamp():
    belt, camera = loaded(2.5)
    wet, _ = loaded(2.5, colour=(120, 25, 10))
    dry = belt.picture
    belt.picture = lambda top_px, rows: (wet.picture if top_px > 2500 else dry)(top_px, rows)
    assert_sorted(belt, sort([camera]))


@pytest.mark.parametrize("from_s", [0, 0.8])
@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (blurred(4), "focus", "focus the lens"),
        (misted, "focus", "misted"),
        (smeared, "focus", "part of the picture"),
        (lambda picture: cv2.blur(picture, (1, 12)), "focus", "shorten camera.exposure_us"),
        (covered(50), "lens", "uncover the lens"),
        (covered(255), "light", "too bright"),
        (lit(0.2), "light", "too dark"),
        (lit(1.8), "light", "too bright"),
    ],
    ids=["focus", "fog", "smear", "motion", "covered", "whited out", "lamp", "sun"],
)
def test_a_spoilt_picture_is_a_fault_within_two_seconds(change, code, words, from_s):
    run = sort([Changed(loaded(from_s + 2)[1], change, from_s)])
    assert from_s <= run.fault_s < from_s + 2
    assert any(each in (code, "lens") and words in message for each, message in faults(run))
    assert all(item["ejector"] == "reject" for item in run.items if item["along_mm"] > steady(from_s + 2))


def test_a_lens_that_is_half_covered_is_a_fault():
    run = sort([Changed(loaded(3)[1], half_covered, 1)])
    assert faults(run)[0][0] == "lens" and run.fault_s < 3


def test_a_fault_of_focus_outlasts_the_items_until_sharp_ones_come_or_the_operator_resumes():
    belt, _ = loaded(1)
    camera = Changed(DrawnCamera(belt, steady, 5), blurred(4))
    assert sort([camera]).states[-2:] == [("fault", False), ("stopped", False)]
    assert sort([Changed(loaded(4)[1], blurred(4), 0, 1)]).states[-2][0] == "running"
    lines = []
    run = sort(
        [Changed(camera, lambda picture: [line.resume() for line in lines] * 0 or picture, 2)], before=lines.append
    )
    assert [state for state, _ in run.states[-3:]] == ["fault", "running", "stopped"]


@pytest.mark.parametrize("from_s", [0, 0.7])
def test_a_stain_is_no_item_and_asks_for_cleaning(from_s):
    belt, _ = loaded(1.5)
    run = sort([Changed(DrawnCamera(belt, steady, 2.5), stained, from_s)])
    assert_sorted(belt, run, extra=bool(from_s))  # as it lands, it is seen once before it is seen to stay
    assert {alarm["code"] for alarm in run.alarms} == {"stain"}


@pytest.mark.parametrize("empty_mm", [0, 900])
def test_rails_and_their_bolts_are_left_out(empty_mm):
    belt = DrawnBelt(120, empty_mm + 20, empty_mm + 1200, width_px=640)
    belt.kernels = [kernel for kernel in belt.kernels if 60 < kernel.left_px < 580 - kernel.sprite.mask.shape[1]]
    run = sort([Changed(DrawnCamera(belt, steady, 2 + empty_mm / 800), railed)])
    assert_sorted(belt, run)
    assert run.alarms == []


def test_pale_plastic_of_the_belts_own_hue_is_rejected_and_glare_is_not_counted():
    belt, camera = loaded(1, rate=12)
    belt.kernels[2] = belt.kernels[2]._replace(
        sprite=Sprite(np.full((60, 50, 3), (250, 180, 140), np.uint8), np.ones((60, 50), np.uint8))
    )
    glow = np.exp(-(np.linspace(-2, 2, 100)[:, None, None] ** 2)) * np.ones((1, 30, 1))
    glare = (np.array([235, 60, 25]) + glow * (15, 150, 150)).astype(np.uint8)
    belt.kernels[6] = belt.kernels[6]._replace(sprite=Sprite(glare, np.ones((100, 30), np.uint8)))
    items = match(belt.kernels, sort([camera]).items)
    assert (items[2]["ejector"], items[2]["reason"], items[6]) == ("reject", "foreign", None)


def piled(count, seconds):
    belt, camera = loaded(seconds, rate=0)
    for seed in range(count):
        belt.kernels += DrawnBelt(round(60 * seconds), 150, 150 + steady(seconds), width_px=640, seed=seed).kernels
    belt.kernels.sort(key=lambda kernel: kernel.top_px)
    return belt, camera


def test_what_cannot_be_parted_is_rejected_with_every_nozzle_under_it():
    belt, camera = loaded(1.5, rate=30)
    mask = np.zeros((90, 90), np.uint8)
    for centre, angle in (((45, 20), 0), ((20, 45), 90)):  # one end lies on the other's, which leaves no neck
        cv2.ellipse(mask, centre, (42, 18), angle, 0, 360, 1, -1)
    heap = Sprite(np.full((90, 90, 3), (95, 105, 185), np.uint8), mask)
    belt.kernels[30] = belt.kernels[30]._replace(sprite=heap, left_px=300)
    run = sort([camera])
    [pile] = [item for item in run.items if item["reason"] == "pile"]
    at_s = (pile["along_mm"] + run.line.settings.ejector[0].distance_mm) / steady(1)
    assert (faults(run), pile["outcome"]) == ([], "ejected")
    assert sum(pulse.on_s < at_s - 0.012 and at_s + 0.006 < pulse.off_s for pulse in run.pulses) >= 2


def test_a_flood_is_a_fault():
    run = sort([piled(12, 1.5)[1]])
    assert faults(run)[0][0] == "flood" and run.fault_s < 2


@pytest.mark.parametrize("pack", ["demo", "shellfish-fast"])
def test_a_belt_of_things_that_the_pack_does_not_know_is_a_fault(pack):
    belt, camera = loaded(1.5, rate=20)
    thing = Sprite(np.full((90, 60, 3), (40, 200, 40), np.uint8), np.ones((90, 60), np.uint8))
    belt.kernels = [kernel._replace(sprite=thing, left_px=min(kernel.left_px, 570)) for kernel in belt.kernels]
    run = sort([camera], product={"pack": pack}, ejector=[], gpio=None)
    assert faults(run)[0][0] == "unknown_product" and run.fault_s < 2
    assert len(run.items) > 0.7 * len(belt.kernels) and all(item["unsure"] for item in run.items)
    assert faults(sort([camera], checks={"unknown_things": False}, product={"pack": pack}, ejector=[], gpio=None)) == []


def test_product_that_is_too_small_for_the_pack_is_a_fault():
    run = sort([loaded(1.5, rate=150)[1]], product={"item": {"min_length_mm": 30, "max_length_mm": 60}})
    assert faults(run)[0][1].code == "things_too_small" and run.fault_s < 2


@pytest.mark.parametrize("holes", [True, False])
def test_a_belt_that_the_finder_cannot_read_is_a_fault(holes):
    belt, camera = loaded(1.5, colour=(165, 165, 168))
    patterned(belt, holes)
    run = sort([camera])
    assert "belt_unreadable" in dict(faults(run)) and run.fault_s < 2


def test_items_close_to_the_belts_colour_are_still_found():
    belt, camera = loaded(1.5, colour=(130, 165, 185))
    run = sort([camera])
    assert faults(run) == []
    assert_each_once(belt, run.items)


def test_a_belt_that_starts_loaded_or_stays_empty_is_no_fault():
    belt = DrawnBelt(150, 10, 1000, width_px=640)
    assert_sorted(belt, sort([DrawnCamera(belt, steady, 1.5)]))
    assert sort([loaded(3, rate=0, colour=(130, 130, 130))[1]]).alarms == []


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.floats(0, 0.25), st.sampled_from([2, 20, 200]), st.integers(0, 99))
def test_debris_among_the_product_is_no_other_product(share, rate, seed):
    rng, strangers = np.random.default_rng(seed), Strangers()
    shares = np.minimum(share, 0.03 + np.arange(3000) / 3000)
    for index, unknown in enumerate((rng.random(3000) < shares).tolist()):
        strangers.add(index / rate, unknown)
        assert not strangers.convinced
    for later in range(1, 12 + 2 * rate):
        strangers.add((index + later) / rate, True)
    assert strangers.convinced or rate == 2
