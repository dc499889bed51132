import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from edge_tools.evaluate.metrics import Results
from edge_tools.evaluate.picture import FULL_RGB, confusion_png

from tests.cli.colours import write_colour_pack, write_patches


def test_figures_match_a_worked_example():
    scores = [[0.9, 0.1, 0], [0.4, 0.3, 0], [0.2, 0.8, 0], [0.1, 0.9, 0], [0, 0, 0]]
    results = Results(["good", "bad", "rare"], np.array([0, 0, 0, 1, 1]), np.array(scores, np.float32), 0.5)
    summary = results.summary(("good",))
    assert summary["confusion"] == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert (summary["accuracy"], summary["unsure"], summary["no_item"]) == (0.6, 0.4, 1)
    assert (summary["kept"], summary["caught"], summary["sorted"]) == pytest.approx((1 / 3, 1, 0.6))
    good, bad, rare = (list(figures.values()) for figures in summary["classes"].values())
    assert good == pytest.approx([3, 1, 2 / 3, 1, 0.8])
    assert bad == pytest.approx([2, 0.5, 0.5, 2 / 3, 0.5])
    assert rare == [0, None, None, 1, None]


@pytest.mark.parametrize("labels", [["$a_{", "[/b]"], ["完好", "霉变"]])
def test_the_picture_shades_the_diagonal_whatever_the_names(labels):
    png = confusion_png(Results(labels, np.array([0, 1]), np.eye(2, dtype=np.float32), 0.5))
    full = cv2.inRange(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR), FULL_RGB[::-1], FULL_RGB[::-1])
    first, second = (box for box in cv2.connectedComponentsWithStats(full)[2][1:] if box[4] > 1000)
    assert (second[:2] > first[:2]).all()


def test_eval_scores_the_val_folder_without_torch(tmp_path):
    pack = write_colour_pack(tmp_path / "colours")
    write_patches(tmp_path / "data/train/red/a.png", "blue")
    for name, colour in [("red/a", "red"), ("red/b", "green"), ("blue/a", "blue"), ("blue/b", "blue")]:
        write_patches(tmp_path / f"data/val/{name}.png", colour)
    script = "import sys; sys.modules.update(torch=None, matplotlib=None); from edge.cli import main; main()"
    command = [sys.executable, "-c", script, "eval", pack, "data", "--keep", "red"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Accuracy 75.0% on 4 photos" in printed
    assert "kept 50.0%, the rest caught 100.0%" in printed
    assert json.loads((tmp_path / "eval-colours/metrics.json").read_text())["confusion"][2] == [0, 1, 1]
    assert cv2.imread(str(tmp_path / "eval-colours/confusion.png")) is not None


def test_labels_that_the_pack_lacks_are_refused(tmp_path, edgesort):
    pack = write_colour_pack(tmp_path / "colours")
    write_patches(tmp_path / "data/redd/a.png", "red")
    assert "no label 'redd'; did you mean 'red'?" in edgesort("eval", pack, tmp_path / "data").output
    assert "--keep: the pack has no label" in edgesort("eval", pack, tmp_path / "data", "--keep", "x").output


@pytest.mark.parametrize(("right", "error"), [(9, 0), (6, 0.3)])
def test_calibration_compares_scores_with_the_share_right(right, error):
    truth = np.array([0] * right + [1] * (10 - right))
    figures = Results(["a", "b"], truth, np.float32([[0.9, 0.1]] * 10), 0.5).summary()["calibration"]
    assert figures == pytest.approx({"error": error, "right_near_0.9": right / 10}, abs=1e-6)
