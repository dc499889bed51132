"""The gallery of a drawn line, and its corrections on their way to `teach`."""

import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from edge_tools.teach.corrections import copy_corrections, find_corrections, read_corrections
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.capture.views import View
from edge.control import gallery as module
from edge.control import recent_crops
from edge.control.gallery import Gallery
from edge.control.line_unit import LineUnit
from edge.control.recent_crops import OF_A_KIND, RecentCrops
from edge.errors import Conflict, EdgesortError
from edge.journal.corrected_crops import crop_path, crop_paths, label_of
from edge.line.inspections import Look
from edge.simulator.kernels import MM_PER_PX
from edge.sorting.geometry import Geometry
from edge.sorting.item import Item
from edge.vision.blob import Blob
from tests.line.rig import loaded, sort, write_line


def everything(record):
    return True


@pytest.fixture
def sorted_belt(tmp_path):
    (belt, camera), units = loaded(0.6), []

    def add_unit(line):
        units.append(LineUnit(line, tmp_path))
        units[0].start()

    return belt, sort([camera], before=add_unit, web={"port": 0}), units[0]


def test_each_crop_shows_its_own_item_with_its_real_outcome(sorted_belt):
    belt, run, unit = sorted_belt
    first, more = unit.gallery.recent(everything, None)
    second, _ = unit.gallery.recent(everything, first[-1].record["id"])
    assert more and [each.record for each in first + second] == [
        item for item in reversed(run.items) if item["id"] in {each.record["id"] for each in first + second}
    ]
    assert {each.record["outcome"] for each in first + second} >= {"passed", "ejected"}
    for record, (pixels, blob), _ in first:
        x, y = np.array([record["across_mm"], record["along_mm"]]) / MM_PER_PX - np.reshape(blob.box, (2, 2)).mean(0)
        truth = belt.picture(round(y), len(pixels))[:, round(x) : round(x) + pixels.shape[1]]
        assert np.abs(truth.astype(int) - pixels).mean() < 6 and pixels.base is None


def test_a_correction_is_safe_to_repeat_and_reaches_teach(sorted_belt, tmp_path):
    _, _, unit = sorted_belt
    gallery, line, samples = unit.gallery, write_line(tmp_path), tmp_path / "samples"
    one, two, *_ = gallery.recent(lambda record: not record["unsure"], None)[0]
    ids = one.record["id"], two.record["id"]
    for label, was in [("broken", None), ("broken", None), ("intact", "broken"), ("intact", "broken")]:
        gallery.correct(ids[0], label, was)
    gallery.correct(ids[1], "broken", None)
    for item_id, label, was, kind in [
        (ids[0], "broken", None, Conflict),
        ("ab-1", "broken", None, Conflict),
        (ids[0], "../up", "intact", EdgesortError),
    ]:
        with pytest.raises(kind):
            gallery.correct(item_id, label, was)

    assert find_corrections(line, tmp_path / "other", None) is None
    folder = find_corrections(line, tmp_path / "demo", None)
    assert folder == find_corrections(line, tmp_path / "other", "demo") == find_corrections(line, line, str(folder))
    with pytest.raises(EdgesortError, match="no folder of corrections"):
        find_corrections(line, tmp_path / "other", "dmeo")
    (folder / "intact/damaged.png").write_bytes(b"\x89PNG")
    copy_corrections(folder, samples)
    [(label, crop)] = read_corrections(samples, ["intact"], MM_PER_PX)
    assert label == "intact" and np.array_equal(crop.pixels, one.crop.pixels)
    assert crop.blob.box == pytest.approx(one.crop.blob.box, abs=0.2)
    [(_, finer)] = read_corrections(samples, ["intact"], MM_PER_PX / 2)
    assert finer.blob.length_px == pytest.approx(2 * crop.blob.length_px, rel=0.01)

    restarted = Gallery(SimpleNamespace(crops=[]), unit.home, lambda: unit.pack)
    assert {each.record["id"] for each in restarted.corrected(None, None)[0]} == set(ids)
    restarted.correct(ids[0], None, "intact")
    restarted.correct(ids[0], None, "intact")
    copy_corrections(folder, samples)
    assert [label for label, _ in read_corrections(samples, ["intact", "broken"], MM_PER_PX)] == ["broken"]
    shutil.rmtree(folder)
    assert restarted.corrections() == {}


def test_corrections_are_bounded(sorted_belt, monkeypatch):
    gallery = sorted_belt[2].gallery
    monkeypatch.setattr(module, "MAX_CORRECTIONS", 1)
    one, two, *_ = (each.record["id"] for each in gallery.recent(lambda record: not record["unsure"], None)[0])
    gallery.correct(one, "broken", None)
    with pytest.raises(Conflict, match="take some back"):
        gallery.correct(two, "broken", None)
    gallery.correct(one, "intact", "broken")
    assert gallery.corrections() == {one: "intact"}


def flood(views, distance_mm, label_of_item, late_views=0):
    """Ten views a second, of 100 mm and 50 items each."""
    line = SimpleNamespace(ejector=[SimpleNamespace(distance_mm=distance_mm)], belt=SimpleNamespace(speed_mm_s=1000))
    recent = RecentCrops(line, [Geometry("up", 1, 100, 100, 100, 1, 5, 30)])
    blob, batches = Blob.around(np.array([(20, 20), (60, 20), (60, 60), (20, 60)], np.float32)), []
    for view in range(views):
        items = [Item(100 * view + 40, 40, 40, 40, blob.box, blob=blob, id=f"a-{50 * view + i}") for i in range(50)]
        picture = np.zeros((100, 100, 3), np.uint8)
        recent.cut_out(look := Look(View(picture, 100 * view, 100 * view + 100, view / 10), items, []))
        recent.on_look(0, look)
        same = {"product": "nut", "outcome": "passed", "unsure": False, "along_mm": 100 * view + 40}
        batches.append([same | {"id": item.id, "label": label_of_item(int(item.id[2:]))} for item in items])
        if view >= late_views:
            recent.on_items(batches[view - late_views])
    return recent


def test_a_flood_is_seldom_copied_and_crowds_no_rare_item_out(monkeypatch):
    copies, cut = [], recent_crops.ItemCrop
    monkeypatch.setattr(recent_crops, "ItemCrop", lambda *args: copies.append(1) or cut(*args))
    recent = flood(600, 400, lambda number: "rare" if number in (49, 777, 9000) else "common", 4)
    assert Counter(each.record["label"] for each in recent.crops) == {"common": OF_A_KIND, "rare": 3}
    assert len(copies) < OF_A_KIND + 3 + 61 and max(int(each.record["id"][2:]) for each in recent.crops) > 29_000


def test_a_rolling_item_that_was_lost_from_sight_has_no_crop():
    recent, lost = flood(0, 400, str), Item(40, 40, 40, 40, (20, 20, 60, 60), id="a-0")
    recent.cut_out(Look(View(np.zeros((100, 100, 3), np.uint8), 0, 100, 0), [lost], []))
    recent.on_items(
        [{"id": "a-0", "product": "nut", "label": "a", "outcome": "passed", "unsure": False, "along_mm": 40}]
    )
    assert recent.crops == []


def test_memory_is_bounded_and_far_nozzles_still_give_crops(monkeypatch):
    monkeypatch.setattr(recent_crops, "WAITING_BYTES", 600_000)
    monkeypatch.setattr(recent_crops, "CROP_BYTES", 100_000)
    recent = flood(200, 3000, lambda number: "rare" if number == 5 else f"class {number % 3}", 30)
    assert 80_000 < sum(each.crop.pixels.nbytes for each in recent.crops) <= 100_000 and len(recent._waiting) <= 2
    assert len({each.record["label"] for each in recent.crops}) == 4


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text("./\\%2Ea霉 \x00", min_size=1, max_size=5))
def test_any_label_names_one_folder_of_its_own(tmp_path_factory, label):
    folder = tmp_path_factory.mktemp("labels")
    (path := crop_path(folder, label, "a-1")).parent.mkdir()
    path.touch()
    assert [label_of(each) for each in crop_paths(folder)] == [label]
