"""The real recording, and the referee's composite belts."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

from edge.images import list_images, read_image
from tests.line.rig import faults, sort


def items_of(edgesort, line, tmp_path):
    result = edgesort(
        "run",
        line,
        "--fast",
        "--items",
        tmp_path / "items",
        "--pulses",
        tmp_path / "pulses",
        "--alarms",
        tmp_path / "alarms",
    )
    assert (tmp_path / "alarms").read_text() == ""
    assert "0 late" in result.stdout
    assert "unseen belt: 0 mm" in result.stdout
    return [{**json.loads(text), "id": 0, "time": 0} for text in (tmp_path / "items").read_text().splitlines()]


def test_the_real_belt_gives_the_same_items_in_strips_of_another_height(edgesort, shared, tmp_path):
    line = shared / "data/peanut-line-scan.toml"
    whole = np.concatenate([read_image(path) for path in list_images(shared / "data/peanut-line-scan")])
    (tmp_path / "peanut-line-scan").mkdir()
    for top in range(0, len(whole), 333):
        cv2.imwrite(str(tmp_path / f"peanut-line-scan/{top}.bmp"), whole[top : top + 333])
    (tmp_path / "line.toml").write_text(line.read_text())
    items = items_of(edgesort, line, tmp_path)
    assert 850 < len(items) < 1050
    assert max(item["length_mm"] for item in items) < 60  # the scratch is no item
    assert sum(item["score"] < 0.03 for item in items) <= 8  # nor is the glare where the belt is spliced
    assert items_of(edgesort, tmp_path / "line.toml", tmp_path) == items


@pytest.mark.parametrize(
    ("product", "options", "floors", "ceilings"),
    [
        (
            "peanut",
            "--seconds 2 --travel right",
            {"found": 0.99, "aimed_hit": 0.98},
            {"extra": 0.005, "kept_blown": 0.02},
        ),
        ("shellfish", "--seconds 8 --travel left", {"found": 0.97, "removed": 0.92}, {"extra": 0.03}),
        (
            "shellfish",
            "--seconds 8 --kind line-scan --distance 600 --pack shellfish-fast",
            {"found": 0.97},
            {"extra": 0.03},
        ),
    ],
)
def test_the_referee_agrees(edgesort, shared, tmp_path, product, options, floors, ceilings):
    belt, referee = tmp_path / "belt", shared / "referee"
    make = [
        sys.executable,
        referee / "make_belt.py",
        product,
        shared / "data" / product / "val",
        belt,
        *options.split(),
    ]
    subprocess.run(make, check=True)
    items_of(edgesort, belt / "line.toml", tmp_path)
    score = json.loads(
        subprocess.check_output([sys.executable, referee / "score.py", belt, "items", "pulses"], cwd=tmp_path)
    )
    assert all(score[name] >= floor for name, floor in floors.items()), score
    assert all(score[name] <= ceiling for name, ceiling in ceilings.items()), score


@pytest.mark.parametrize(
    ("source", "pack", "code", "by_s"),
    [
        ("eggs.mp4", "peanut", "belt_unreadable", 2),
        ("eggs.mp4", "shellfish-fast", "unknown_product", 5),  # the first egg is whole after 3 s
        ("pistachio", "peanut", "belt_speed", 2),
    ],
)
def test_other_peoples_conveyors_are_not_sorted_in_silence(shared, source, pack, code, by_s):
    camera = {"source": str(shared / "data" / source), "travel": "right", "mm_per_px": 0.65, "fps": 30}

    def stop_in_time(line):
        line.reporter.listeners[-1].on_stats = lambda stats: stats["running_s"] >= by_s and line.stop()

    run = sort(
        before=stop_in_time, camera=camera, belt={"speed_mm_s": 85}, product={"pack": pack}, ejector=[], gpio=None
    )
    assert faults(run)[0][0] == code
