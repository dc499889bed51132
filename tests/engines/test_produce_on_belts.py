"""The hand-fed packs on a composite belt."""

import json

import cv2
import numpy as np

from tests.engines.produce import drawn_mango, real_photos, save

BELT_BGR = (190, 90, 20)
LINE = """
unit = "test"
camera = {{ source = "frames", kind = "line-scan", mm_per_px = 0.5 }}
belt = {{ speed_mm_s = 500 }}
product = {{ pack = "{pack}" }}
gpio = {{ driver = "mock" }}
ejector = [{{ name = "reject", takes = {takes}, distance_mm = 900, pins = ["GPIO4"] }}]
"""


def run_belt(edgesort, folder, pack, takes, pictures):
    """`pictures` are 480 rows of belt, 360 wide, each with one item."""
    bare = np.full((480, 360, 3), BELT_BGR, np.uint8)
    for index, picture in enumerate([bare, *pictures, bare]):
        save(folder / f"frames/{index}.png", cv2.copyMakeBorder(picture, 0, 0, 200, 200, cv2.BORDER_REPLICATE))
    (folder / "line.toml").write_text(LINE.format(pack=pack, takes=json.dumps(takes)))
    result = edgesort("run", folder / "line.toml", "--fast", "--items", folder / "items.jsonl")
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in (folder / "items.jsonl").read_text().splitlines()]


def on_belt(photo):
    """An oval piece of the photo."""
    mask = cv2.ellipse(np.zeros((480, 360), np.uint8), (180, 240), (150, 150), 0, 0, 360, 1, cv2.FILLED)
    laid = cv2.copyMakeBorder(cv2.resize(photo, (300, 300)), 90, 90, 30, 30, cv2.BORDER_REPLICATE)
    return np.where(mask[..., None], laid, BELT_BGR).astype(np.uint8)


def test_mangoes_are_sorted_by_their_defects(edgesort, tmp_path):
    mangoes = [drawn_mango(table_bgr=BELT_BGR, patch_px=radius) for radius in (0, 30, 0)]
    items = run_belt(edgesort, tmp_path, "mango", ["blemished"], mangoes)
    assert [item["label"] for item in items] == ["clean", "blemished", "clean"]
    assert [item["ejector"] for item in items] == [None, "reject", None]


def test_lean_beef_and_what_is_not_beef_are_ejected(edgesort, tmp_path, shared):
    lean, *_, rich = real_photos(shared, "beef", 12)
    pictures = [on_belt(lean), on_belt(rich), drawn_mango(table_bgr=BELT_BGR)]
    items = run_belt(edgesort, tmp_path, "beef", ["L0", "L1", "L2"], pictures)
    assert [item["ejector"] for item in items] == ["reject", None, "reject"]


def test_overripe_bananas_are_ejected(edgesort, tmp_path, shared):
    green, *_, overripe = real_photos(shared, "banana", 12)
    items = run_belt(edgesort, tmp_path, "banana", ["4_overripe"], [on_belt(green), on_belt(overripe)])
    assert [(item["label"], item["ejector"]) for item in items] == [("1_green", None), ("4_overripe", "reject")]
