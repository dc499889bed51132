import json

import cv2
import pytest
from edge_tools.evaluate.detector import evaluate_detector

from edge.errors import EdgesortError
from edge.packs.pack import Pack
from tests.labels.files import voc, write
from tests.packs.spots import MANIFEST, SpotRunner, spotted

LEFT, RIGHT = (20, 20, 60, 60), (120, 20, 160, 60)


def add(path, spots, items):
    write(path.with_suffix(".xml"), voc(items))
    cv2.imwrite(str(path.with_suffix(".png")), spotted(200, 100, *spots))


def evaluated(folder):
    evaluate_detector(Pack(folder, MANIFEST), SpotRunner(), folder / "data", folder / "out")
    return json.loads((folder / "out/metrics.json").read_text())


def test_figures_with_known_answers(tmp_path, capsys):
    val = tmp_path / "data/val"
    add(tmp_path / "data/train/unused", [], [("blue", LEFT)])
    add(val / "good_1", [(0, LEFT)], [("blue", LEFT)])
    add(val / "good_2", [(1, LEFT)], [("green", (20, 20, 60, 75))])  # IoU 0.73 passes five of the ten thresholds
    add(val / "poor_1", [(2, RIGHT)], [("blue", LEFT)])

    figures = evaluated(tmp_path)

    blue, green, red = figures["classes"].values()
    assert (blue["ap50"], blue["missed"], blue["false"]) == (pytest.approx(51 / 101), 1, 0)
    assert (green["ap50"], green["ap50_95"]) == pytest.approx((1, 0.5))
    assert (red["ap50"], red["false"]) == (None, 1)
    assert figures["all"]["ap50"] == pytest.approx((1 + 51 / 101) / 2)
    assert {name: row["ap50"] for name, row in figures["groups"].items()} == pytest.approx({"good_*": 1, "poor_*": 0})
    assert list(figures["worst"].values()) == [str(val / f"{name}.png") for name in ("poor_1", "good_2", "good_1")]
    assert cv2.imread(str(tmp_path / "out/worst-1.jpg")).shape == (500, 1000, 3)
    assert "| [red] " in capsys.readouterr().out


def test_a_second_guess_counts_only_in_the_papers_figure(tmp_path):
    class InTwoMinds(SpotRunner):
        def run(self, images):
            outputs = super().run(images)
            outputs["scores"][..., 1] = 0.5 * outputs["scores"][..., 0]
            return outputs

    add(tmp_path / "data/a", [(0, LEFT)], [("green", LEFT)])
    evaluate_detector(Pack(tmp_path, MANIFEST), InTwoMinds(), tmp_path / "data", tmp_path)
    figures = json.loads((tmp_path / "metrics.json").read_text())
    assert (figures["all"]["ap50"], figures["ap50_every_label"]) == pytest.approx((0, 1))


def test_finding_nothing_scores_zero(tmp_path):
    add(tmp_path / "data/a", [], [("blue", LEFT)])
    assert evaluated(tmp_path)["all"]["ap50"] == 0


def test_labels_that_the_pack_lacks_are_named(tmp_path, caplog):
    add(tmp_path / "data/a", [], [("Blue", LEFT)])
    with pytest.raises(EdgesortError, match="no label 'Blue'; did you mean 'blue'"):
        evaluated(tmp_path)
    add(tmp_path / "data/b", [(1, LEFT)], [("green", LEFT)])
    assert evaluated(tmp_path)["all"]["items"] == 1
    assert "no label 'Blue'" in caplog.text
