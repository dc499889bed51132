"""From takes of a drawn belt with holes and shadows to a line that sorts on it."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from edge_tools.teach.doubts import find_doubts
from edge_tools.teach.lesson import Lesson
from edge_tools.train.cutouts import CUTOUT

from edge.control.fingerprint import pack_sha256
from edge.control.line_unit import LineUnit
from edge.errors import EdgesortError
from edge.packs.pack import load_pack
from edge.simulator.kernels import BELT_BGR, draw_kernel, paste
from edge.simulator.outcome import match
from edge.vision.fit import fit_photo
from tests.line.rig import Changed, faults, sort
from tests.teach.belts import FPS, belt_of, camera_of, write_rig, write_take

LABEL = "<nut>"


@pytest.fixture(scope="module")
def taught(tmp_path_factory, edgesort):
    """One class, and no take of the empty belt."""
    folder = tmp_path_factory.mktemp("taught")
    take = write_take(folder / "nuts", belt_of(60, 1, holes=True), "right")
    options = ["--class", f"{LABEL}={take}", "--belt-steps", 240, "--steps", 30]
    result = edgesort("teach", write_rig(folder, travel="right"), "--out", folder / "pack", *options)
    assert result.exit_code == 0, result.output
    return folder / "pack"


def run_on(belt, pack, change=lambda picture: picture):
    product = {"pack": str(pack), "reject": "reject"}
    return sort([Changed(camera_of(belt), change, 0.3)], camera={"fps": FPS}, product=product, ejector={"takes": []})


def test_a_learnt_belt_gives_each_item_once_and_no_fault(taught):
    run = run_on(belt := belt_of(100, 2, holes=True), taught)
    assert not faults(run)
    assert sum(map(bool, match(belt.kernels, run.items, 4))) >= len(belt.kernels) - 2
    assert len(run.items) <= len(belt.kernels) + 1


def test_a_stain_over_the_holes_is_not_counted_again_and_again(taught):
    belt = belt_of(100, 2, holes=True)
    run = run_on(belt, taught, lambda picture: cv2.circle(picture, (190, 180), 18, (45, 70, 130), -1))
    assert not faults(run) and len(run.items) <= len(belt.kernels) + 3
    assert "stain" in [alarm["code"] for alarm in run.alarms]


def test_another_belt_is_a_fault(taught):
    run = run_on(belt_of(100, 2), taught)
    [(code, cause)] = faults(run)
    assert code == "belt_unreadable" and "edgesort teach" in cause and run.fault_s < 1.5
    assert all(item["unsure"] for item in run.items)


def test_the_finder_is_part_of_the_pack(taught):
    pack = load_pack(taught)
    assert pack.manifest.format == 2 and "belt.onnx" in pack.manifest.graph_files and pack_sha256(pack)
    assert "belt.onnx" in (taught / "build.md").read_text()


def test_the_report_has_pictures_and_keeps_labels_as_text(taught):
    report = Path(f"{taught}.samples/report.html").read_text()
    assert report.count("data:image/jpeg") > 5 and "&lt;nut&gt;" in report and LABEL not in report


def test_what_was_corrected_on_the_line_is_learnt_by_the_next_teaching(tmp_path, edgesort, monkeypatch):
    def add_unit(line):
        units.append(LineUnit(line, tmp_path))
        units[0].start()

    def stop_at_training(train, *args, held_out, **options):
        lessons.append((Counter(each.label for each in train), len(held_out)))
        raise EdgesortError("far enough")

    units, lessons = [], []
    monkeypatch.setattr("edge_tools.teach.lesson.train_classifier", stop_at_training)
    monkeypatch.setattr("edge_tools.teach.lesson.MIN_IMAGES", 0)
    take = write_take(tmp_path / "nuts", belt_of(20, 1))
    (line := write_rig(tmp_path)).write_text('unit = "demo"\n' + line.read_text())
    command = "teach", line, "--out", tmp_path / "demo", "--class", f"broken={take}"
    edgesort(*command)
    sort([camera_of(belt_of(10, 2))], before=add_unit, camera={"fps": FPS}, web={"port": 0})
    crops, _ = units[0].gallery.recent(lambda record: not record["unsure"], None)
    for crop, label in zip(crops, ["broken", "broken", "intact"], strict=False):
        units[0].gallery.correct(crop.record["id"], label, None)
    assert "far enough" in edgesort(*command).output
    (before, held), after = lessons
    assert after == (before + Counter(broken=2), held)


def test_strays_in_a_class_are_found():
    rng, kinds = np.random.default_rng(0), ["intact", "broken"] * 40

    def cutout(kind):
        photo = np.full((150, 150, 3), BELT_BGR, np.uint8)
        paste(photo, draw_kernel(kind, rng), 30, 30)
        return fit_photo(photo, CUTOUT)

    given = [
        {"intact": "broken", "broken": "intact"}[kind] if i in (10, 33, 61) else kind for i, kind in enumerate(kinds)
    ]
    doubts = find_doubts(np.stack([cutout(kind) for kind in kinds]), given, 80)
    assert {i: doubt for i, doubt in enumerate(doubts) if doubt} == {i: kinds[i] for i in (10, 33, 61)}


@pytest.mark.parametrize(
    ("doubted", "learnt"),
    [("keep", {0: "a", 1: "a", 2: "b"}), ("drop", {0: "a", 2: "b"}), ("move", {0: "a", 1: "b", 2: "b"})],
)
def test_doubted_items_are_kept_dropped_or_moved_but_never_a_whole_class(doubted, learnt):
    assert Lesson("auto", doubted, 1, 1)._labelled({0: ("a", None), 1: ("a", "b"), 2: ("b", "a")}) == learnt
