"""The bundled banana, beef and mango packs."""

import json
import shutil

import cv2
import numpy as np
import PIL.Image
import pytest
from edge_tools.datasets import class_photos
from edge_tools.evaluate.classifier import grade_photos
from edge_tools.train.produce.fat import fat_overlap
from edge_tools.train.produce.masked import Masked, read_masked
from edge_tools.train.produce.scenes import stage
from edge_tools.train.scenes.foreign import draw_foreign

from edge.errors import EdgesortError
from edge.images import list_images, read_image
from edge.packs.many import open_for_many
from edge.packs.pack import bundled_packs, load_pack
from edge.vision.marbling import MEASURES
from tests.engines.produce import ROT_BGR, drawn_mango, patch_share, real_photos, save

PRODUCTS = ["banana", "beef", "mango"]
GREEN, YELLOW = (50, 130, 85), (40, 190, 230)


def ratio(grade):
    return grade.items[0].measures["defect_ratio"]


@pytest.mark.parametrize("product", PRODUCTS)
def test_a_pack_is_small(product):
    assert sum(path.stat().st_size for path in bundled_packs()[product].iterdir() if path.is_file()) <= 10e6


@pytest.mark.parametrize("product", PRODUCTS)
def test_empty_tables_and_tiny_pictures_are_refused(product, grader):
    grain = np.random.default_rng(0).normal(0, 3, (300, 400, 1))
    for colour in [(128, 128, 128), (245, 245, 245), (70, 120, 170), (50, 50, 160), (40, 190, 220), (60, 140, 60)]:
        grade = grader(product).grade((grain + colour).clip(0, 255).astype(np.uint8))
        assert (grade.items, grade.reason_code) == ([], "no_item")
    for shape in [(1, 1, 3), (2, 900, 3)]:
        assert grader(product).grade(np.full(shape, 200, np.uint8)).items == []


@pytest.mark.parametrize("product", PRODUCTS)
def test_dark_blurred_and_wrong_photos_are_refused(product, grader, shared):
    for photo in real_photos(shared, product, 6):
        assert grader(product).grade(photo).items
        assert grader(product).grade(photo // 8).reason_code == "dark"
        assert not grader(product).grade(cv2.GaussianBlur(photo, (0, 0), min(photo.shape[:2]) / 30)).items
    for other in {*PRODUCTS, "shellfish", "peanut"} - {product}:
        assert not any(grader(product).grade(photo).items for photo in real_photos(shared, other, 5))


def graded_val(product, shared):
    photos = [photo for photos in class_photos(shared / "data" / product / "val").values() for photo in photos]
    with open_for_many(load_pack(product), "cpu", len(photos)) as (task, each):
        return grade_photos(task, photos, each)


def test_banana_is_no_worse_than_documented(shared):
    results = graded_val("banana", shared)[0]
    assert results.summary()["accuracy"] >= 0.91


def test_drawn_things_seldom_get_a_sure_stage(grader):
    rng = np.random.default_rng(99)
    graded = [grader("banana").grade(stage(draw_foreign(rng), [], rng)).items for _ in range(30)]
    assert sum(not item.unsure for items in graded for item in items) <= 1


def test_bananas_that_lie_apart_are_graded_each(grader, shared):
    counts = [
        len(grader("banana").grade(read_image(path)).items) for path in list_images(shared / "data/banana-web/ripe")
    ]
    assert min(counts) == 1 and max(counts) >= 6


def test_beef_is_within_one_level_and_its_fat_rises_with_the_level(shared):
    results, measures = graded_val("beef", shared)
    assert np.mean((np.abs(results.chosen - results.truth) <= 1) & results.scores.any(1)) >= 0.9
    levels, fat = zip(
        *[(level, m["fat_ratio"]) for level, m in zip(results.truth, measures, strict=True) if m], strict=True
    )
    assert np.corrcoef(levels, fat)[0, 1] > 0.78  # it is 0.802, too near 0.8 for other processors' rounding
    assert tuple(measures[0]) == MEASURES


def test_fat_is_found_in_held_out_loins_whichever_way_they_lie(grader, shared):
    loins = read_masked(shared / "data/pork-marbling")[1][::4]
    for photos in (loins, [Masked(*map(cv2.transpose, loin)) for loin in loins]):
        assert float(fat_overlap(grader("beef").fat, photos).split()[-1].rstrip("%")) > 68


def test_beef_is_found_on_a_table_or_taken_from_the_chosen_region(grader, shared):
    lean, *_, rich = (cv2.resize(photo, (300, 300)) for photo in real_photos(shared, "beef", 12))
    photo = np.full((500, 900, 3), 225, np.uint8)
    photo[100:400, 50:350] = lean
    [found] = grader("beef").grade(photo).items
    assert found.box == pytest.approx([50, 100, 350, 400], abs=20)
    photo[100:400, 500:800] = rich
    [chosen], [alone] = grader("beef").grade(photo, region=(500, 100, 800, 400)).items, grader("beef").grade(rich).items
    assert (chosen.label, chosen.measures, chosen.box) == (alone.label, alone.measures, [500, 100, 800, 400])
    corners = np.concatenate(chosen.outlines)
    assert (corners >= (500, 100)).all() and (corners <= (800, 400)).all()


@pytest.mark.parametrize("skin", [GREEN, YELLOW])
@pytest.mark.parametrize("table", [(215, 215, 215), (0, 0, 0), (190, 90, 20)])
def test_a_patch_is_measured_and_outlined(skin, table, grader):
    for patch_px in (15, 55):
        grade = grader("mango").grade(drawn_mango(skin, table, patch_px))
        assert ratio(grade) == pytest.approx(patch_share(patch_px), abs=0.015)
    [item] = grade.items
    assert (item.label, list(item.measures)) == ("blemished", ["defect_ratio"])
    assert item.box == pytest.approx([90, 110, 270, 370], abs=6)
    assert np.linalg.norm(np.concatenate(item.outlines) - (190, 220), axis=1) == pytest.approx(55, abs=4)


def test_several_mangoes_are_graded_each(grader):
    items = grader("mango").grade(np.hstack([drawn_mango(GREEN), drawn_mango(patch_px=40), drawn_mango()])).items
    assert [item.label for item in sorted(items, key=lambda item: item.box)] == ["clean", "blemished", "clean"]


def test_specks_and_shadows_are_not_defects(grader):
    specked = drawn_mango()
    for y in range(160, 330, 25):
        for x in range(135, 230, 25):
            specked[y : y + 2, x : x + 2] = ROT_BGR
    shaded = (drawn_mango() * np.interp(np.arange(360), (165, 195), (0.5, 1))[:, None]).astype(np.uint8)
    assert [ratio(grader("mango").grade(photo)) for photo in (specked, shaded)] == [0, 0]


def test_both_sides_count_alike_however_near_each_is(grader):
    bad, sound = drawn_mango(patch_px=50), cv2.resize(drawn_mango(), None, fx=3, fy=3)
    assert ratio(grader("mango").grade(sound, other_side=bad)) == pytest.approx(patch_share(50) / 2, abs=0.01)
    assert grader("mango").grade(bad, other_side=sound // 9).reason == "the other side: the picture is too dark"
    with pytest.raises(EdgesortError, match="grades from one photo"):
        grader("banana").grade(bad, other_side=sound)


def test_diseased_mangoes_have_more_defects_than_sound_ones(grader, shared):
    diseased, graded = (
        np.array([ratio(grader("mango").grade(photo)) for photo in real_photos(shared, name, 59)])
        for name in ("mango-diseased", "mango")
    )
    assert np.mean(diseased[:, None] > graded) >= 0.9


def test_the_limits_can_be_edited_and_are_checked(grader, tmp_path):
    folder = shutil.copytree(bundled_packs()["mango"], tmp_path / "mine")
    settings = folder / "pack.toml"
    start = settings.read_text().split("[defects]")[0]
    settings.write_text(f"{start}[defects]\nlimits = [0.05, 0.2]\n")
    labels = [grader(folder).grade(drawn_mango(patch_px=radius)).items[0].label for radius in (15, 35, 60)]
    assert labels == ["clean", "marked", "blemished"]
    for limits, cause in (("[0.2, 0.05]", "larger than the one before"), ("[0.2]", "3 labels need 2 limits")):
        settings.write_text(f"{start}[defects]\nlimits = {limits}\n")
        with pytest.raises(EdgesortError, match=cause):
            load_pack(folder)


def test_a_buyers_limits_decide_the_grade_now_or_later(grader, edgesort, tmp_path, monkeypatch):
    mango, photo = grader("mango"), drawn_mango(patch_px=35)
    [usual] = mango.grade(photo).items
    for limits, label in (([0.01, 0.05], "blemished"), ([0.05, 0.2], "marked"), ([0.2, 0.5], "clean")):
        with monkeypatch.context() as patch:
            patch.setattr(mango, "limits", limits)
            [item] = mango.grade(photo).items
        assert (label, item.score, item.unsure) == mango.regrade(usual.measures, limits)
        assert item.label == label
    assert mango.regrade({"defect_ratio": 0.05}, [0.05, 0.2])[:2] == ("clean", 0.5)
    for limits in ([], [0.2], [0.2, 0.2], [1, 3], [-0.1, 0.2], [float("nan"), 0.2]):
        with pytest.raises(EdgesortError, match="give 2 limits"):
            mango.check_limits(limits)
    path = save(tmp_path / "mango.png", photo)
    assert "[Lightly marked]" in edgesort("grade", "mango", path, "--limit", 0.05, "--limit", 0.2).stdout
    assert "does not grade by limits" in edgesort("grade", "banana", path, "--limit", 0.05).output


@pytest.mark.parametrize("product", PRODUCTS)
def test_every_grade_has_words_and_a_scale_in_both_languages(product):
    manifest = load_pack(product).manifest
    assert {language: list(words.labels) for language, words in manifest.words.items() if words.scale} == {
        "en": manifest.labels,
        "zh": manifest.labels,
    }


def test_a_turned_phone_photo_gets_its_box_in_full_pixels(grader, edgesort, tmp_path):
    upright = cv2.resize(drawn_mango(patch_px=30), (3000, 4000))
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(np.rot90(upright)[..., ::-1]).save(tmp_path / "phone.jpg", exif=exif, quality=92)
    result = edgesort("grade", "mango", tmp_path / "phone.jpg", "--json", "--overlay", tmp_path / "seen")
    [item], [full] = json.loads(result.stdout)["items"], grader("mango").grade(upright).items
    assert sorted(item) == ["box", "label", "measures", "score", "unsure"]
    assert item["box"] == pytest.approx(full.box, abs=25)
    assert item["measures"] == pytest.approx(full.measures, abs=0.002)
    overlay = cv2.imread(str(tmp_path / "seen/phone.overlay.jpg"))
    assert cv2.inRange(overlay, (130, 130, 0), (255, 255, 120)).any()


def test_the_command_takes_a_region_and_another_side(edgesort, tmp_path):
    pair = save(tmp_path / "pair.png", np.hstack([drawn_mango(), drawn_mango(patch_px=40)]))
    sound = save(tmp_path / "sound.png", drawn_mango())
    result = edgesort("grade", "mango", pair, "--json", "--region", 360, 0, 720, 480, "--other-side", sound)
    [item] = json.loads(result.stdout)["items"]
    assert item["measures"]["defect_ratio"] == pytest.approx(patch_share(40) / 2, abs=0.01)
    assert item["box"][0] == pytest.approx(450, abs=6)
    missed = edgesort("grade", "mango", sound, "--region", 400, 0, 700, 400)
    assert (missed.exit_code, "of this 360x480 picture" in missed.stdout) == (1, True)
    assert "give one image" in edgesort("grade", "mango", pair, sound, "--other-side", sound).output


def test_eval_scores_what_grade_answers(edgesort, tmp_path):
    for label, patch_px in (("clean", 0), ("marked", 13), ("blemished", 50)):
        save(tmp_path / f"data/{label}/a.png", drawn_mango(patch_px=patch_px))
    assert "Accuracy 100.0% on 3 photos" in edgesort("eval", "mango", tmp_path / "data", "--out", tmp_path).stdout
